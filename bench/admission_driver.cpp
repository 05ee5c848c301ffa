// Times the core alone, on virtual time and modelled PUs: admissions among running tasks, or whole runs.

#include <queue>

#include "bench/program.h"
#include "bench/timing.h"
#include "orchestrator/core/limiting.h"
#include "orchestrator/sim/random.h"
#include "orchestrator/sim/site.h"
#include "predictors/node_predictor.h"
#include "tasks/graph_builder.h"

namespace canopy::bench {
namespace {

using namespace literals;
using SharedGraph = std::shared_ptr<const Graph>;

sim::Site site_with(int pus) {
  std::string components = "{name: dram, kind: memory, bandwidth: 100GB/s}";
  std::string links;
  for (int pu = 0; pu < pus; ++pu) {
    components += fmt::format(", {{name: cpu{}, kind: cpu}}", pu);
    links += fmt::format("[cpu{}, dram], ", pu);
  }
  const std::string text =
      fmt::format("nodes: [{{name: n, hardware: {{components: [{}], links: [{}]}}}}]", components, links);
  return sim::model_site(read_topology(Yaml::parse(text, "site").value()).value()).value();
}

// A node whose jobs take their declared time.
class ModelledNode {
 public:
  explicit ModelledNode(const CoreConfig& config)
      : predictor_({config.name}, config.hardware, "", {}), core_(config, predictor_, now_) {}

  std::size_t open_runs() const { return open_runs_; }

  // Returns how long the core took.
  double submit(const SharedGraph& graph) {
    ++open_runs_;
    const double seconds = seconds_of([&] {
      core_.step(now_, Received{kOwnProgram, PeerRole::client, {Submit{++tag_, graph, {}, now_}}}, effects_);
    });
    apply_effects();
    return seconds;
  }

  void end_next_job() {
    const Running job = running_.top();
    running_.pop();
    now_ = job.end;
    core_.step(now_, Finished{.job = job.id, .executor = job.executor, .elapsed = job.time}, effects_);
    apply_effects();
  }

 private:
  struct Running {
    Instant end;
    Duration time;
    JobId id;
    ExecutorId executor;
    bool operator<(const Running& other) const { return end > other.end; }
  };

  void apply_effects() {
    for (const Effect& effect : effects_) {
      if (const auto* launch = std::get_if<Launch>(&effect)) {
        const Duration time = launch->graph->tasks[launch->task].time.value_or(0ns) + 100ns;
        running_.push({now_ + time, time, launch->job, launch->executor});
      } else if (const auto* ended = std::get_if<Report>(&std::get<Send>(effect).envelope.message)) {
        expect_ok(ended->report);
        --open_runs_;
      }
    }
    effects_.clear();
  }

  Instant now_;
  NodePredictor predictor_;
  Core core_;
  std::vector<Effect> effects_;
  std::priority_queue<Running> running_;
  std::uint64_t tag_ = 0;
  std::size_t open_runs_ = 0;
};

// Each admission finds 100 tasks on 64 PUs. Prints the median and the 99th percentile.
void time_admissions(bool mixed_deadlines, bool sharing_memory) {
  constexpr std::size_t kAdmitted = 100, kSamples = 20'000;
  const sim::Site site = site_with(64);
  sim::Random random(1);
  std::vector<SharedGraph> graphs(200);
  std::ranges::generate(graphs, [&] {
    GraphBuilder builder;
    builder.deadline(mixed_deadlines ? from_seconds(0.2 + 0.8 * random.fraction()) : 200ms);
    TaskBuilder& task = builder.task("t", "spin").time(from_seconds(0.005 + 0.01 * random.fraction()));
    if (sharing_memory) task.uses_memory({1e9 + 2e9 * random.fraction()});
    return std::make_shared<const Graph>(builder.build(site.kinds).value());
  });

  ModelledNode node(site.nodes[0].config);
  std::vector<double> times;
  for (std::size_t run = 0; times.size() < kSamples; ++run) {
    while (node.open_runs() > kAdmitted) node.end_next_job();
    const double seconds = node.submit(graphs[run % graphs.size()]);
    if (run > kSamples / 10) times.push_back(seconds);
  }
  std::ranges::sort(times);
  fmt::print("{} {}\n", times[kSamples / 2], times[kSamples * 99 / 100]);
}

// Prints the time a task, from submit to report, of a chain of empty tasks.
void time_runs(int tasks) {
  const sim::Site site = site_with(2);
  GraphBuilder builder;
  builder.deadline(10s).task("0", "noop");
  for (int i = 1; i < tasks; ++i) builder.task(std::to_string(i), "noop").after(std::to_string(i - 1));
  const auto graph = std::make_shared<const Graph>(builder.build(site.kinds).value());
  ModelledNode node(site.nodes[0].config);
  const int runs = std::max(200 / tasks, 1);
  const double seconds = median_seconds(500'000 / tasks / runs, [&] {
    for (int i = 0; i < runs; ++i) {
      node.submit(graph);
      while (node.open_runs() > 0) node.end_next_job();
    }
  });
  fmt::print("{}\n", seconds / runs / tasks);
}

void run(const std::vector<std::string>& words) {
  if (words.size() == 2 && words[0] == "runs") return time_runs(std::stoi(words[1]));
  const auto has = [&](const char* word) { return std::ranges::count(words, word) > 0; };
  time_admissions(has("mixed"), has("sharing"));
}

}  // namespace
}  // namespace canopy::bench

int main(int argc, char** argv) { return canopy::bench::exit_status_of(canopy::bench::run, argc, argv); }
