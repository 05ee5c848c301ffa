#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "orchestrator/core/peers.h"
#include "orchestrator/core/schedule.h"
#include "orchestrator/core/slowness.h"
#include "orchestrator/core/waits.h"
#include "predictors/sample_window.h"
#include "tasks/operator_mix.h"

namespace canopy {

// The deadline and background lanes have separate workers, and only the second can be starved.
constexpr std::uint64_t profile_key(std::uint64_t work, bool background) {
  return combine(work, background ? 1 : 0);
}

// How much faster than its estimate a promising PU is taken to be, until it has been timed.
inline constexpr double kHopedSpeed = 20;

// A PU that could run a job.
struct Option {
  std::uint32_t pu = 0;
  TaskShape shape;
  std::optional<Estimate> estimate;
  bool cold = false;  // a worker or a model would have to be loaded first
  std::optional<Duration> load_time;
  double slowness = 1;  // of the PU, as counted in the estimate
  // A GPU on which a heavy kind has yet to load. Unless it is hoped to be fast, it is never tried.
  bool promising = false;

  double hoped_speed() const { return promising && (!estimate || estimate->samples == 0) ? kHopedSpeed : 1; }
  bool uncertain() const { return cold || !estimate; }
};

// Whether two jobs of one part would get the same options, but for TaskShape::task. It may err towards no.
bool have_same_options(const Job& first, const Job& second);

// Which of this node's PUs can run a task, and what it costs there alone. Learns from every job.
class Estimator {
 public:
  Estimator(Context& context, const Peers& peers, Schedule& schedule, Predictor& predictor)
      : context_(context), peers_(peers), schedule_(schedule), predictor_(predictor) {}

  const KindDescriptor* find_kind(std::string_view name) const;
  // Whether the task's pins allow this node.
  bool may_run_here(const Task& task, bool from_peer) const;
  // Why this node could never run the task, worded to follow its name.
  std::optional<std::string> obstacle(const Task& task, bool from_peer) const;
  // Whether the PUs that it needs are drained. It must have no obstacle.
  bool is_drained_for(const Task& task) const;

  // Fills in what each job of a new part needs.
  void describe(Part& part) const;
  // With `doubting`, what was learned is set aside. The result is valid until the next call.
  std::span<const Option> options(const Job& job, bool doubting);

  // Says in the candidates of this node what each PU would leave to the CPU.
  void note_fallbacks(const Part& part, std::vector<Candidate>& candidates);

  // The first PU that the last options() left out for being cold.
  std::optional<std::uint32_t> passed_over() const { return passed_over_; }

  // By how much a task with an `evolution` is expected to raise its model's accuracy.
  double gain_of(const Job& job) const;

  // How long an executor that has gone to sleep takes to start a job and report its end.
  Duration wake_time(std::uint32_t pu) const;
  Waits& waits() { return waits_; }

  void learn(const Job& job, const Finished& finished);
  // Counts a refusal that the estimates alone caused, and says whether it is time to test them.
  bool time_to_doubt(const Part& part, bool test_may_be_late);
  // The part was admitted on its estimates, or in spite of them.
  void admitted(const Part& part, bool doubting);

 private:
  struct Refusals {
    Instant since;
    Duration patience;
    std::uint32_t count = 0;
    bool testing = false;  // the next admission proves nothing
  };

  ByteCount memory_of(const Task& task, const KindDescriptor& kind) const;
  Option estimate_on(std::uint32_t index, const Job& job, bool doubting);
  bool is_passed_by(const PuQueue& gpu, const Job& job) const;
  bool stretch_is_stale(const TaskShape& shape) const;
  bool is_asleep(std::uint32_t pu, Instant when) const;
  void learn_overheads(const Job& job, const Finished& finished);

  Context& context_;
  const Peers& peers_;
  Schedule& schedule_;
  Predictor& predictor_;
  Slowness slowness_{context_, schedule_};
  Waits waits_{context_};
  FallbackCosts fallbacks_;
  SampleWindow wake_times_;
  std::vector<Option> options_;
  std::optional<std::uint32_t> passed_over_;
  std::unordered_map<std::uint64_t, ByteCount> output_sizes_;
  std::unordered_map<std::uint64_t, Instant> stretch_seen_;
  std::unordered_map<std::uint64_t, Instant> failed_to_load_on_gpu_;
  std::unordered_map<std::uint64_t, Refusals> refusals_;
};

}  // namespace canopy
