// Random graphs on a tree that suffers random faults and then heals. CANOPY_SEEDS sets how many seeds are
// tried, and CANOPY_FIRST_SEED where they begin.
#include <map>
#include <set>

#include "orchestrator/sim/random.h"
#include "orchestrator/sim/simulator.h"
#include "tests/support/support.h"

namespace canopy::sim {
namespace {

using namespace std::chrono_literals;

constexpr Duration kStorm = 12s;
constexpr int kRuns = 60;
constexpr double kMostDrift = 200e-6;
// Two clocks drift apart for as long as the heartbeats that relate them can be old.
constexpr Duration kClockBound = from_seconds(2 * kMostDrift * 10);
constexpr ByteCount kLargestOutput = 120'000;

constexpr const char* kTopology = R"(
nodes:
  - name: cloud
    commands: &commands {act: [act]}
    hardware:
      components:
        - {name: cpu0, kind: cpu}
        - {name: gpu0, kind: gpu, slots: 2}
        - {name: dram, kind: memory, bandwidth: 10GB/s}
      links: [[cpu0, dram], [gpu0, dram]]
  - {name: site, parent: cloud, hardware: none, link: {latency: 10ms, bandwidth: 80Mbit/s}}
  - &box
    name: box
    count: 2
    parent: site
    commands: *commands
    hardware: {components: [{name: cpu0, kind: cpu}]}
    link: {latency: 1ms, bandwidth: 100Mbit/s}
  - {<<: *box, name: cam, count: 1, link: {latency: 3ms, bandwidth: 20Mbit/s}}
  - {<<: *box, name: beside, count: 1, parent: cloud, link: {}}
)";

// One seed's story. A broken promise is thrown.
class Trial : Observer {
 public:
  Trial(const Site& site, std::uint64_t seed)
      : site_(site), random_(~seed), simulator_(site, {seed, seed % 2 == 0 ? 0 : 0.2}, *this) {}

  void play(std::map<Outcome, std::uint64_t>& outcomes) {
    simulator_.advance(site_.settling_time);
    for (std::uint64_t left = 1 + random_.below(10); left > 0; --left) simulator_.inject(random_fault());
    impair_every_link();
    plan_runs();
    simulator_.advance(kStorm);

    wait_until(2min, "a run never ended", [&] { return ended_ == runs_.size(); });
    wait_until(30s, "something was leaked", [&] { return simulator_.idle(); });
    for (const Run& run : runs_) ++outcomes[*run.outcome];
    simulator_.advance(1s);
    check_that_every_pu_is_free();
  }

 private:
  struct Run {
    std::shared_ptr<const Graph> graph;
    Duration release;
    std::vector<int> starts;
    std::optional<Outcome> outcome;
    std::string reason;
  };

  NodeId random_node() { return static_cast<NodeId>(random_.below(site_.nodes.size())); }

  Fault random_fault() {
    Fault fault{static_cast<Fault::Kind>(random_.below(7)), random_node(), random_.up_to(kStorm / 2)};
    fault.lasts = random_.up_to(random_.chance(0.3) ? 500ms : kStorm / 2);
    fault.amount = random_.fraction() * 0.6;
    fault.delay = random_.up_to(random_.chance(0.7) ? 100ms : 2s);
    fault.direction = static_cast<Fault::Direction>(random_.below(3));
    if (fault.kind == Fault::Kind::drift) {
      // Only the first counts on each node, so that drifts do not add up.
      fault.amount = drifting_.insert(fault.node).second ? (2 * random_.fraction() - 1) * kMostDrift : 0;
    }
    return fault;
  }

  // Faults that must meet on one link would otherwise seldom do so.
  void impair_every_link() {
    for (const Fault::Kind kind : {Fault::Kind::loss, Fault::Kind::duplication, Fault::Kind::delay}) {
      if (!random_.chance(0.35)) continue;
      Fault fault{kind,
                  0,
                  0s,
                  kStorm,
                  random_.fraction() * (kind == Fault::Kind::loss ? 0.1 : 0.6),
                  random_.up_to(60ms)};
      for (; fault.node < site_.nodes.size(); ++fault.node) simulator_.inject(fault);
    }
  }

  Task random_task(std::uint32_t index, bool has_input, bool is_urgent) {
    Task task{.kind = "spin", .time = random_.up_to(!is_urgent && random_.chance(0.2) ? 2s : 60ms)};
    if (random_.chance(0.15)) {
      task.kind = "command";
      task.params = R"({"name":"act"})";
    } else if (random_.chance(0.15)) {
      task.retry = Retry::never;
    }
    for (std::uint32_t parent = 0; parent < index; ++parent) {
      if (random_.chance(0.4)) task.after.push_back({Source::From::task, parent});
    }
    if (has_input && random_.chance(0.5)) task.after.push_back({Source::From::input, 0});
    task.output = random_.chance(0.3) ? 0 : random_.below(random_.chance(0.7) ? 2'000 : kLargestOutput);
    if (const Site::Node& node = site_.nodes[random_node()]; random_.chance(0.4) && !node.pu_classes.empty())
      task.node = node.config.name;
    if (random_.chance(0.1)) task.memory_bandwidth = 7e9;
    if (random_.chance(0.05)) task.needs.pu_class = "gpu";
    if (random_.chance(0.05)) task.deadline = 50ms + random_.up_to(500ms);
    return task;
  }

  Graph random_graph() {
    Graph graph;
    if (random_.chance(0.65)) graph.deadline = 20ms + random_.up_to(random_.chance(0.7) ? 300ms : 3s);
    if (random_.chance(0.3)) graph.inputs = {{"in"}};
    for (std::uint32_t index = 0, count = 1 + random_.below(5); index < count; ++index) {
      graph.tasks.push_back(random_task(index, !graph.inputs.empty(), graph.deadline.has_value()));
      if (random_.chance(0.3)) graph.outputs.push_back(index);
    }
    return graph;
  }

  // In bursts, so that runs meet on PUs.
  void plan_runs() {
    Duration time{};
    for (int run = 0; run < kRuns; ++run) {
      if (random_.chance(0.3)) time = random_.up_to(kStorm * 3 / 4);
      simulator_.at(simulator_.now() + time + random_.up_to(30ms), [this] {
        const NodeId owner = random_node();
        const std::uint64_t tag = submit(owner, random_graph());
        if (!random_.chance(0.05)) return;
        simulator_.at(simulator_.now() + random_.up_to(200ms),
                      [=, this] { simulator_.request(owner, Cancel{tag}); });
      });
    }
  }

  // Tags count from 1. A task's id is its run's index and its own, so that any host's launch can be traced.
  std::uint64_t submit(NodeId owner, Graph graph) {
    for (std::size_t task = 0; task < graph.tasks.size(); ++task)
      graph.tasks[task].id = fmt::format("{}.{}", runs_.size(), task);
    std::vector<Value> inputs;
    if (!graph.inputs.empty()) inputs.push_back(input_of(runs_.size()));
    const std::size_t tasks = graph.tasks.size();
    runs_.push_back(
        {std::make_shared<const Graph>(std::move(graph)), simulator_.now(), std::vector<int>(tasks)});
    return simulator_.submit(owner, runs_.back().graph, std::move(inputs));
  }

  // Each value is its own stretch of random bytes.
  static Value bytes(std::size_t offset, std::size_t size) {
    static const Value all = [] {
      Random random(0);
      std::string text(2 * kLargestOutput, '\0');
      for (char& letter : text) letter = static_cast<char>(random.bits());
      return Value(std::move(text));
    }();
    return all.slice(offset, size);
  }
  static Value input_of(std::size_t run) { return bytes(run % 7, run % 7 * 9'000); }
  Value output_of(std::size_t run, std::size_t task) const {
    return bytes(10 * (run + 1) + task, runs_[run].graph->tasks[task].output);
  }

  void on_launch(NodeId, const Launch& launch, JobPlan& plan) override {
    const std::string& id = launch.graph->tasks[launch.task].id;
    const std::size_t index = std::stoul(id);
    const std::size_t position = id.back() - '0';
    Run& run = runs_[index];
    const Task& task = run.graph->tasks[position];
    if (++run.starts[position] > 1 && (task.kind == "command" || task.retry == Retry::never))
      throw Error("task {} started twice", id);
    if (run.outcome == Outcome::refused)
      throw Error("task {} started after its run was refused: {}", id, run.reason);
    const Duration past = simulator_.now() - run.release - run.graph->deadline.value_or(kForever);
    if (past > kClockBound) throw Error("task {} started {} after its deadline", id, format_duration(past));
    for (std::size_t slot = 0; slot < task.after.size(); ++slot) {
      const Source& source = task.after[slot];
      const Value expected = source.is_task() ? output_of(index, source.index) : input_of(index);
      if (launch.inputs.at(slot).text() != expected.text()) throw Error("task {} got a wrong input", id);
    }
    plan.output = output_of(index, position);
  }

  void on_reply(NodeId, Message&& message) override {
    if (const auto* error = std::get_if<RequestError>(&message)) throw Error(error->cause);
    const auto* reply = std::get_if<Report>(&message);
    if (reply == nullptr) return;
    const std::size_t index = reply->tag - 1;
    const RunReport& report = reply->report;
    Run& run = runs_.at(index);
    if (std::exchange(run.outcome, report.outcome)) throw Error("run {} had two outcomes", index);
    ++ended_;
    run.reason = report.reason;
    if (report.reason.empty() != (report.outcome == Outcome::ok))
      throw Error("run {} has a wrong reason", index);
    const auto unstarted = std::ranges::count(run.starts, 0);
    if (report.outcome == Outcome::refused && unstarted < std::ssize(run.starts))
      throw Error("run {} was refused after a task had started: {}", index, report.reason);
    if (report.outcome != Outcome::ok) return;

    if (unstarted > 0) throw Error("run {} is ok though a task never started", index);
    if (simulator_.now() - run.release > run.graph->deadline.value_or(kForever) + kClockBound)
      throw Error("run {} is ok after its deadline", index);
    for (std::size_t slot = 0; slot < run.graph->outputs.size(); ++slot) {
      if (report.outputs.at(slot).value.text() != output_of(index, run.graph->outputs[slot]).text())
        throw Error("run {} has a wrong output", index);
    }
  }

  template <class Condition>
  void wait_until(Duration patience, const char* otherwise, Condition&& holds) {
    for (const Duration limit = simulator_.now() + patience; !holds(); simulator_.advance(100ms)) {
      if (simulator_.now() < limit) continue;
      std::string left;
      for (NodeId node = 0; node < site_.nodes.size(); ++node)
        left += simulator_.idle(node) ? "" : " " + site_.nodes[node].config.name;
      for (const Run& run : runs_) left += run.outcome ? "" : fmt::format(" run {}", &run - runs_.data());
      throw Error("{}; not done:{}", otherwise, left);
    }
  }

  // A reservation that is left, or a link that has not come back, would refuse or hold up one of these.
  void check_that_every_pu_is_free() {
    for (const Site::Node& node : site_.nodes) {
      const HwGraph& hardware = node.config.hardware;
      for (const ComponentId pu : hardware.pus()) {
        Graph graph{1s};
        graph.tasks = {{.kind = "noop", .node = node.config.name, .pu = hardware.component(pu).name}};
        submit(random_node(), std::move(graph));
        wait_until(5s, "a run on the healed tree never ended", [&] { return ended_ == runs_.size(); });
        if (runs_.back().outcome != Outcome::ok) throw Error("on the healed tree: {}", runs_.back().reason);
      }
    }
  }

  const Site& site_;
  Random random_;
  Simulator simulator_;
  std::vector<Run> runs_;
  std::size_t ended_ = 0;
  std::set<NodeId> drifting_;
};

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoull(text);
}

TEST(SeededFaults, EveryPromiseIsKeptAndTheTreeHeals) {
  constexpr int kMostFailuresShown = 20;
  const Site site = model_site(read_topology(Yaml::parse(kTopology, "topology").value()).value()).value();
  const std::uint64_t first = setting("CANOPY_FIRST_SEED", 0);
  const std::uint64_t seeds = setting("CANOPY_SEEDS", 200);
  std::map<Outcome, std::uint64_t> outcomes;
  int failures = 0;
  for (std::uint64_t seed = first; seed < first + seeds; ++seed) {
    const Result<> played = attempt([&] { Trial(site, seed).play(outcomes); });
    if (played) continue;
    ADD_FAILURE() << "seed " << seed << ": " << played.error().what();
    ASSERT_LT(++failures, kMostFailuresShown);
  }
  for (const auto& [outcome, count] : outcomes) fmt::print("{} {}\n", count, to_string(outcome));
  // A tree that refuses everything keeps every promise, and faults that never bite test nothing.
  if (seeds < 100) return;
  EXPECT_GT(outcomes[Outcome::ok], seeds * kRuns / 3);
  EXPECT_EQ(outcomes.size(), 5U);
}

}  // namespace
}  // namespace canopy::sim
