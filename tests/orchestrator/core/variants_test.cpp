// Variants, and the cost of operators that fall back, on the simulator.

#include "tasks/builtin.h"
#include "tests/orchestrator/core/cluster.h"
#include "traverser/prediction.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kLargeAndSmall = "variants: [{name: large, time: 20ms}, {name: small, time: 5ms}]";

std::string graph_of(const std::string& deadline, const std::string& keys = kLargeAndSmall) {
  return fmt::format("{{deadline: {}, tasks: [{{id: t, kind: learned, {}}}]}}", deadline, keys);
}

// "VARIANT on NODE" of the last task, or the outcome.
std::string served(const RunReport& report) {
  if (report.outcome != Outcome::ok) return outcome(report);
  return report.tasks.back().variant + " on " + report.tasks.back().node;
}

std::vector<std::string> explain(Cluster& cluster) {
  cluster.request("cam", ExplainRequest{});
  cluster.advance(1ms);
  std::vector<std::string> lines;
  for (const Candidate& candidate : std::get<ExplainReply>(cluster.replies.back()).explanation.candidates)
    lines.push_back(candidate.variant + ": " + describe(candidate));
  return lines;
}

using Counts = std::map<std::string, int>;

// Runs on time by their variant, and others by their outcome.
void count(const RunReport& report, Counts& counts) {
  ++counts[report.outcome == Outcome::ok ? report.tasks.back().variant
                                         : std::string(to_string(report.outcome))];
}

Counts offer(Cluster& cluster, const std::string& graph, int rounds, Duration period, int at_once = 1) {
  const auto parsed = std::make_shared<const Graph>(Cluster::graph(graph));
  cluster.keeps_starts = false;
  std::vector<std::uint64_t> tags;
  for (int round = 0; round < rounds; ++round, cluster.advance(period)) {
    for (int i = 0; i < at_once; ++i) tags.push_back(cluster.submit("cam", parsed));
  }
  Counts counts;
  for (const std::uint64_t tag : tags) count(cluster.wait(tag), counts);
  return counts;
}

std::string camera_and_server(const std::string& latency) {
  return fmt::format(
      "nodes: [{{name: server, {0}}}, {{name: cam, parent: server, {0}, link: {{latency: {1}}}}}]", kOneCpu,
      latency);
}

TEST(Variants, TheMostAccurateThatIsInTimeRuns) {
  Cluster cluster(alone(kOneCpu));
  EXPECT_EQ(served(cluster.run("cam", graph_of("100ms"))), "large on cam");
  EXPECT_EQ(served(cluster.run("cam", graph_of("10ms"))), "small on cam");
  EXPECT_THAT(explain(cluster), ElementsAre(HasSubstr("large: cam/cpu0 would end at"),
                                            HasSubstr("small: cam/cpu0 was chosen")));
  EXPECT_THAT(served(cluster.run("cam", graph_of("2ms"))),
              AllOf(HasSubstr("refused"), HasSubstr("even as 'small'")));
  EXPECT_EQ(cluster.starts.size(), 2U);
  cluster.advance(1s);
  EXPECT_TRUE(cluster.idle());
}

TEST(Variants, ALargeOneFarAwayComesBeforeASmallOneNearby) {
  Cluster cluster(camera_and_server("2ms"));
  cluster.submit("cam", spin("85ms", "90ms", "node: cam"));
  EXPECT_EQ(served(cluster.run("cam", graph_of("100ms"))), "large on server");
}

TEST(Variants, BackgroundWorkTakesTheFirstThatSomePuCanRun) {
  Cluster cluster(camera_and_server("2ms"));
  const std::string graph =
      "tasks: [{id: t, kind: learned, time: 1ms, variants: [{name: large, needs: {pu: gpu}}, {name: "
      "small}]}]";
  EXPECT_THAT(served(cluster.run("cam", graph)), HasSubstr("small on"));
}

TEST(Variants, TasksStepDownInTurn) {
  const auto taken = [](const std::string& deadline) {
    Cluster cluster(alone(kOneCpu));
    const RunReport report = cluster.run("cam", fmt::format(R"(
      deadline: {}
      tasks:
        - {{id: a, kind: spin, variants: [{{name: a1, time: 40ms}}, {{name: a2, time: 20ms}}, {{name: a3, time: 1ms}}]}}
        - {{id: b, kind: spin, after: a, variants: [{{name: b1, time: 40ms}}, {{name: b2, time: 20ms}}]}})",
                                                            deadline));
    return report.tasks[0].variant + report.tasks[1].variant + outcome(report);
  };
  EXPECT_EQ(taken("90ms"), "a1b1ok");
  EXPECT_EQ(taken("70ms"), "a2b1ok");
  EXPECT_EQ(taken("50ms"), "a2b2ok");
  EXPECT_EQ(taken("30ms"), "a3b2ok");
}

TEST(Variants, ATaskThatCannotRunStepsDownAlone) {
  Cluster cluster(alone(kOneCpu));
  const RunReport report = cluster.run("cam", R"(
    deadline: 1s
    tasks:
      - {id: a, kind: noop, variants: [{name: a1}, {name: a2}]}
      - {id: b, kind: noop, variants: [{name: b1, needs: {pu: gpu}}, {name: b2}]})");
  EXPECT_EQ(report.tasks[0].variant + report.tasks[1].variant + outcome(report), "a1b2ok");
}

TEST(Variants, ADetachedRunKeepsItsVariantOverARestart) {
  Cluster cluster(alone(kOneCpu));
  const RunId run = cluster
                        .detach("cam",
                                "tasks: [{id: t, kind: spin, time: 5s, variants: [{name: large, needs: {pu: "
                                "gpu}}, {name: small}]}]")
                        .value();
  cluster.advance(2s);
  cluster.kill("cam");
  cluster.start("cam");
  EXPECT_EQ(served(cluster.attach("cam", run)), "small on cam");
}

TEST(Variants, AtTwiceTheCapacityServeFarMoreThanTheLargeAloneAndStepUpAfterwards) {
  Cluster without(alone(kOneCpu), {}, {.noise = 0.05});
  Counts large_alone = offer(without, graph_of("100ms", "time: 20ms"), 1000, 10ms);
  Cluster with(alone(kOneCpu), {}, {.noise = 0.05});
  Counts mixed = offer(with, graph_of("100ms"), 1000, 10ms);
  fmt::print("on time: {} alone; with variants, {} large and {} small\n", large_alone[""], mixed["large"],
             mixed["small"]);
  EXPECT_NEAR(large_alone[""], 500, 15);
  EXPECT_GE(mixed["large"] + mixed["small"], 1.9 * large_alone[""]);
  // The PU has time for a third of them to be large.
  EXPECT_GE(mixed["large"], 300);
  with.advance(200ms);
  EXPECT_EQ(offer(with, graph_of("100ms"), 50, 40ms), (Counts{{"large", 50}}));
}

TEST(Variants, StartLowerWhileLargeOnesWouldCrowdOutABurst) {
  Cluster cluster(alone(kOneCpu));
  Counts counts = offer(cluster, graph_of("100ms"), 200, 100ms, 12);
  EXPECT_GE(counts["large"] + counts["small"], 2200) << "of 2400";
  fmt::print("in bursts: {} large and {} small\n", counts["large"], counts["small"]);
  cluster.advance(3s);
  EXPECT_EQ(served(cluster.run("cam", graph_of("100ms"))), "large on cam");
}

TEST(Variants, AHopelessRunMakesNoOtherStepDown) {
  Cluster cluster(alone(kOneCpu));
  for (int round = 0; round < 20; ++round) {
    EXPECT_EQ(served(cluster.run("cam", graph_of("100ms"))), "large on cam");
    EXPECT_EQ(cluster.run("cam", graph_of("2ms")).outcome, Outcome::refused);
  }
}

TEST(Variants, ATaskWhoseNodeIsLostStepsDownAndItsParentStaysDone) {
  Cluster cluster("nodes: [{name: cam, " + kOneCpu +
                  "}, {name: box, parent: cam, hardware: {components: [{name: gpu0, kind: gpu}]}}]");
  const std::uint64_t tag = cluster.submit("cam", R"(
    deadline: 20s
    tasks:
      - {id: read, kind: spin, time: 1ms, node: cam}
      - {id: t, kind: spin, after: read, time: 1s, variants: [{name: large, needs: {pu: gpu}}, {name: small}]})");
  cluster.advance(100ms);
  cluster.kill("box");
  EXPECT_EQ(served(cluster.wait(tag)), "small on cam");
  EXPECT_THAT(cluster.starts_of("t"), ElementsAre("box", "cam"));
  EXPECT_THAT(cluster.starts_of("read"), ElementsAre("cam"));
}

TEST(Variants, KeepTheirTasksConfinement) {
  Cluster cluster(camera_and_server("1ms"));
  occupy(cluster, "cam");
  const RunReport report = cluster.run("cam", fmt::format(R"(
    deadline: 100ms
    tasks: [{{id: read, kind: noop, within: cam}}, {{id: t, kind: learned, after: read, {}}}])",
                                                          kLargeAndSmall));
  EXPECT_EQ(report.outcome, Outcome::refused);
}

// Each variant reads a model of its own, as a detect task's do.
Graph with_models(Graph graph) {
  const auto add_model = [&](Task& task, char letter) {
    task.after.push_back({Source::From::input, static_cast<std::uint32_t>(graph.inputs.size())});
    graph.inputs.push_back(
        {task.variant, Value(std::string(letter == 'l' ? 900'000 : 50'000, letter)), true});
  };
  add_model(graph.tasks[0], 'l');
  add_model(graph.variants[0].instead, 's');
  return graph;
}

TEST(Variants, OnlyTheModelThatRunsTravels) {
  Cluster cluster(camera_and_server("1ms"), [](CoreConfig& config) {
    if (config.name != "cam") return;
    const std::string keys =
        "node: server, variants: [{name: large, needs: {pu: gpu}}, {name: small, time: 5ms}]";
    config.streams.push_back({"door", 10, 0, with_models(Cluster::graph(graph_of("100ms", keys)))});
  });
  cluster.advance(2s);
  EXPECT_GE(cluster.starts.size(), 20U);
  EXPECT_EQ(cluster.bytes_sent["cam>server"], 50'000U);
}

TEST(Variants, AStreamWarmsUpEachOnEveryPuThatItComesToNeed) {
  Cluster cluster(camera_and_server("1ms"), [](CoreConfig& config) {
    if (config.name == "cam")
      config.streams.push_back({"door", 300, 0, with_models(Cluster::graph(graph_of("100ms")))});
  });
  cluster.advance(1s);
  std::set<std::string> loaded;
  for (const Cluster::Start& start : cluster.starts) {
    const std::string model = start.launch.graph->tasks[0].variant + " on " + start.node;
    if (loaded.insert(model).second) {
      EXPECT_FALSE(start.launch.frame) << "a frame was the first to run " << model;
    }
  }
  EXPECT_THAT(loaded, ElementsAre("large on cam", "large on server", "small on cam", "small on server"));
  cluster.request("cam", Watch{});
  cluster.advance(2s);
  Counts counts;
  for (const Message& reply : cluster.replies) {
    if (const auto* frame = std::get_if<FrameReport>(&reply)) count(frame->report, counts);
  }
  EXPECT_GE(counts["large"] + counts["small"], 570);
  EXPECT_GE(counts["large"], 30);
}

TEST(Variants, AreCheckedAsTheyAreRead) {
  const auto complaint = [](const std::string& keys) {
    return error_of(attempt([&] { return Cluster::graph(graph_of("1s", keys)); }));
  };
  EXPECT_THAT(complaint("variants: []"), HasSubstr("graph:1:57: 'variants' is a list of maps"));
  EXPECT_THAT(complaint("variants: [{time: 1ms}]"), HasSubstr("'name'"));
  EXPECT_THAT(complaint("variants: [{name: a}, {name: a}]"), HasSubstr("two variants are named 'a'"));
  EXPECT_THAT(complaint("variants: [{name: a, node: cam}]"), HasSubstr("'node'"));
  EXPECT_THAT(complaint("params: {x: 1}, variants: [{name: a, params: {y: 1}}]"), HasSubstr("not merged"));
  Graph graph = Cluster::graph(graph_of("1s"));
  graph.variants[0].instead.after.push_back({.index = 0});
  EXPECT_THAT(error_of(execution_order(graph)), HasSubstr("'small' does not match its task"));
}

std::string accelerated(const std::string& profile) {
  return fmt::format(
      "nodes: [{{name: cam, times: {{learned: {{dla: 5ms, cpu: 100ms}}}}, hardware: {{components: ["
      "{{name: cpu0, kind: cpu}}, {{name: dla0, kind: dla, operators: {}}}, {{name: gpu0, kind: gpu}}]}}}}]",
      profile);
}

std::string mixed(const std::string& shares, const std::string& more = "") {
  return fmt::format(
      "tasks: [{{id: t, kind: spin, time: {{cpu: 100ms, gpu: 12ms, dla: 5ms}}, "
      "uses: {{operators: {}}}, {}}}]\ndeadline: 1s",
      shares, more);
}

TEST(Fallbacks, MoveATaskOffThePuThatLacksItsOperators) {
  Cluster cluster(accelerated("tensorrt-dla"));
  EXPECT_EQ(cluster.run("cam", mixed("{Conv: 8, Relu: 2}")).tasks[0].pu, "dla0");
  EXPECT_EQ(cluster.run("cam", mixed("{Conv: 8, ReduceMean: 2}")).tasks[0].pu, "gpu0");
  EXPECT_THAT(explain(cluster), Contains(AllOf(HasSubstr("dla0"), HasSubstr("20% of its work falls back"))));
}

TEST(Fallbacks, CostTheSameInTheSimulatorAndInAPrediction) {
  const std::string site = accelerated("{unsupported: [ReduceMean], handover: 1ms}");
  const std::string graph = mixed("{Conv: 0.8, ReduceMean: 0.2}", "pu: dla0");
  const Topology topology = read_topology(Yaml::parse(site, "site").value()).value();
  EXPECT_EQ(predict(topology, Cluster::graph(graph), builtin_kinds())->makespan, 4ms + 20ms + 1ms);
  Cluster cluster(site);
  const RunReport report = cluster.run("cam", graph);
  EXPECT_NEAR(to_seconds(report.latency), 0.025, 1e-4);
  EXPECT_NEAR(to_seconds(report.predicted.value()), 0.025, 1e-4);

  const std::string learned = graph_of("1s", "uses: {operators: {Conv: 0.8, ReduceMean: 0.2}}");
  for (int run = 0; run < 3; ++run)
    EXPECT_NEAR(to_seconds(cluster.run("cam", learned).predicted.value()), 0.025, 1e-4) << "counted once";
}

}  // namespace
}  // namespace canopy::test
