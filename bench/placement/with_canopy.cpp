#include <map>

#include "base/clock.h"
#include "bench/placement/experiment.h"

namespace canopy::bench {
namespace {

class Run : sim::Observer {
 public:
  explicit Run(const Experiment& experiment)
      : experiment_(experiment), simulator_(experiment.site, experiment.options, *this) {}

  Results play() {
    simulator_.advance(experiment_.site.settling_time);
    results_ = {std::vector<FrameResult>(experiment_.frames.size())};
    start_ = simulator_.now();
    // The frames are in order, so a frame's tag is one more than its index.
    for (const Frame& frame : experiment_.frames)
      simulator_.at(start_ + frame.release, [&] { simulator_.submit(frame.node, experiment_.graph); });
    while (reports_ < experiment_.frames.size()) simulator_.run_next(Duration::max());
    return results_;
  }

 private:
  void before_step(sim::NodeId node, const Event& event) override {
    const auto* received = std::get_if<Received>(&event);
    const Message* message = received != nullptr ? &received->envelope.message : nullptr;
    if (const auto* answer = std::get_if<Answer>(message);
        answer != nullptr && answer->part.owner == simulator_.incarnation(node)) {
      if (const auto run = simulator_.run_of(node, answer->part))
        last_answers_[{node, *run}] = simulator_.now();
    }
    moves_data_ = std::get_if<Chunk>(message) != nullptr || std::get_if<Credit>(message) != nullptr;
    if (!moves_data_) step_began_ = thread_cpu_time();
  }

  Duration after_step(sim::NodeId, std::span<const Effect>, std::uint64_t effort) override {
    if (!moves_data_) results_.real_cpu_time += thread_cpu_time() - step_began_;
    results_.effort += effort;
    return {};
  }

  void on_reply(sim::NodeId node, Message&& message) override {
    const auto* reply = std::get_if<Report>(&message);
    if (reply == nullptr) return;
    ++reports_;
    const RunReport& report = reply->report;
    FrameResult& result = results_.frames.at(reply->tag - 1);
    result = {report.outcome == Outcome::ok, report.outcome == Outcome::refused, report.latency};
    if (const auto answered = last_answers_.extract({node, report.run}))
      result.search = answered.mapped() - start_ - experiment_.frames[reply->tag - 1].release;
  }

  const Experiment& experiment_;
  sim::Simulator simulator_;
  Results results_;
  Duration start_{};
  std::size_t reports_ = 0;
  std::map<std::pair<sim::NodeId, RunId>, Duration> last_answers_;
  bool moves_data_ = false;
  Duration step_began_{};
};

}  // namespace

Results place_with_canopy(const Experiment& experiment) { return Run(experiment).play(); }

}  // namespace canopy::bench
