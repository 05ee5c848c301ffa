#include <random>

#include "tests/orchestrator/core/cluster.h"
#include "tests/support/support.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

const std::string kOneCpu = "hardware: {components: [{name: cpu0, kind: cpu}]}";
const std::string kTwoCpus =
    "hardware: {components: [{name: cpu0, kind: cpu}, {name: cpu1, kind: cpu}, "
    "{name: dram, kind: memory, bandwidth: 10GB/s}], links: [[cpu0, dram], [cpu1, dram]]}";

std::string alone(const std::string& hardware) { return fmt::format("nodes: [{{name: cam, {}}}]", hardware); }

// cloud - site (no PUs) - {cam, near, far}
const std::string kSite = fmt::format(R"(
nodes:
  - {{name: cloud, {0}}}
  - {{name: site, parent: cloud, hardware: none, link: {{latency: 10ms, bandwidth: 80Mbit/s}}}}
  - {{name: cam, parent: site, {0}, link: {{latency: 1ms, bandwidth: 80Mbit/s}}}}
  - {{name: far, parent: site, {0}, link: {{latency: 4ms, bandwidth: 800Mbit/s}}}}
  - {{name: near, parent: site, {0}, link: {{latency: 2ms, bandwidth: 8Mbit/s}}}}
)",
                                      kOneCpu);

std::string spin(const std::string& time, const std::string& deadline, const std::string& more = "") {
  return fmt::format("{{{}tasks: [{{id: t, kind: spin, time: {}, {}}}]}}",
                     deadline.empty() ? "" : "deadline: " + deadline + ", ", time, more);
}

std::string outcome(const RunReport& report) {
  return report.outcome == Outcome::ok ? "ok"
                                       : fmt::format("{}: {}", to_string(report.outcome), report.reason);
}

std::vector<std::string> nodes_of(const RunReport& report) {
  std::vector<std::string> nodes;
  nodes.reserve(report.tasks.size());
  for (const TaskReport& task : report.tasks) nodes.push_back(task.node);
  return nodes;
}

void occupy(Cluster& cluster, const std::string& node) {
  cluster.submit(node, spin("900ms", "1s", "node: " + node));
}

TEST(Search, GoesToTheNearestNodeThatIsFree) {
  Cluster cluster(kSite);
  for (const std::string node : {"cam", "near", "far", "cloud"}) {
    const RunReport report = cluster.run("cam", spin("30ms", "100ms"));
    EXPECT_EQ(outcome(report), "ok");
    EXPECT_THAT(nodes_of(report), ElementsAre(node));
    EXPECT_NEAR(to_seconds(*report.predicted), to_seconds(report.latency), 0.001);
    occupy(cluster, node);
  }
  const std::size_t started = cluster.starts.size();
  const RunReport refused = cluster.run("cam", spin("30ms", "100ms"));
  EXPECT_THAT(outcome(refused), HasSubstr("refused: no PU can take task 't': cam/cpu0 would end at"));
  EXPECT_LT(refused.latency, 50ms);
  cluster.advance(2s);
  EXPECT_EQ(cluster.starts.size(), started);
  EXPECT_TRUE(cluster.idle());
}

TEST(Search, CountsTheWayThereAndBackOnceDespiteTheClocks) {
  Cluster cluster(kSite);
  EXPECT_EQ(outcome(cluster.run("cam", spin("10ms", "34ms", "node: cloud"))), "ok");
  EXPECT_EQ(cluster.run("cam", spin("10ms", "32ms", "node: cloud")).outcome, Outcome::refused);
}

TEST(Search, PassesOverANearNodeBehindANarrowLink) {
  Cluster cluster(kSite);
  occupy(cluster, "cam");
  const std::string graph =
      "{deadline: 100ms, inputs: [x], outputs: [t], tasks: [{id: t, kind: spin, time: 5ms, after: x, output: "
      "10B}]}";
  const RunReport report = cluster.run("cam", graph, {{"x", Value(std::string(300'000, 'a'))}});
  EXPECT_EQ(outcome(report), "ok");
  EXPECT_THAT(nodes_of(report), ElementsAre("far"));
  EXPECT_EQ(cluster.bytes_sent["site>near"], 0U);

  // The second time it is in the cache.
  EXPECT_LT(cluster.run("cam", graph, {{"x", Value(std::string(300'000, 'a'))}}).latency, 25ms);
  EXPECT_EQ(cluster.bytes_sent["cam>site"], 300'000U);
}

TEST(Search, NamesWhatIsMissing) {
  Cluster cluster(kSite);
  for (const std::string deadline : {"100ms", ""}) {
    EXPECT_THAT(outcome(cluster.run("cam", spin("1ms", deadline, "needs: {pu: gpu}"))),
                HasSubstr("refused: no PU can take task 't': cam has no gpu"));
    EXPECT_THAT(outcome(cluster.run("cam", spin("1ms", deadline, "node: moon"))),
                HasSubstr("no node named 'moon'"));
    EXPECT_THAT(outcome(cluster.run("cam", spin("1ms", deadline, "needs: {memory: 2GB}"))),
                HasSubstr("of the 2GB of memory"));
    EXPECT_THAT(outcome(cluster.run("cam", spin("1ms", deadline, "needs: {cores: 2}"))),
                HasSubstr("1 of the 2 cores"));
  }
  EXPECT_TRUE(cluster.starts.empty());
}

TEST(Search, KeepsWithinASubtree) {
  Cluster cluster(kSite);
  for (const std::string node : {"cam", "near", "far"}) occupy(cluster, node);
  EXPECT_EQ(cluster.run("cam", spin("1ms", "100ms", "within: site")).outcome, Outcome::refused);
  EXPECT_THAT(nodes_of(cluster.run("cloud", spin("1ms", "2s", "within: site"))), ElementsAre("cam"));
}

TEST(Search, GivesOneSlotToOneOfTwoRivals) {
  Cluster cluster(kSite);
  const auto first = cluster.submit("cam", spin("60ms", "100ms", "node: cloud"));
  const auto second = cluster.submit("near", spin("60ms", "100ms", "node: cloud"));
  EXPECT_EQ(outcome(cluster.wait(first)), "ok");
  EXPECT_EQ(cluster.wait(second).outcome, Outcome::refused);
}

TEST(Admission, RunsEarliestDeadlineFirstAndProtectsTheAdmitted) {
  Cluster cluster(alone(kOneCpu));
  cluster.submit("cam", spin("20ms", "1s"));
  const auto queued =
      cluster.submit("cam", "{deadline: 100ms, tasks: [{id: queued, kind: spin, time: 60ms}]}");
  EXPECT_THAT(outcome(cluster.run("cam", spin("30ms", "60ms"))),
              HasSubstr("would make the admitted task 'queued' late"));
  EXPECT_EQ(cluster.run("cam", spin("10ms", "60ms")).latency, 30ms);
  EXPECT_EQ(cluster.wait(queued).latency, 90ms);
}

TEST(Admission, CountsBlockingByALongTaskWithALaterDeadline) {
  Cluster cluster(alone(kTwoCpus));
  const auto chain = cluster.submit("cam",
                                    "{deadline: 50ms, tasks: [{id: a, kind: spin, time: 20ms, pu: cpu0},"
                                    "{id: b, kind: spin, time: 20ms, pu: cpu1, after: a}]}");
  EXPECT_THAT(outcome(cluster.run("cam", spin("200ms", "1s", "pu: cpu1"))),
              HasSubstr("admitted task 'b' late"));
  EXPECT_EQ(cluster.run("cam", spin("200ms", "1s")).tasks[0].pu, "cpu0");
  EXPECT_EQ(outcome(cluster.wait(chain)), "ok");
}

TEST(Admission, ProtectsThroughSharedMemory) {
  Cluster cluster(alone(kTwoCpus));
  cluster.submit("cam", spin("80ms", "100ms", "uses: {memory: 8GB/s}, pu: cpu0"));
  EXPECT_THAT(outcome(cluster.run("cam", spin("80ms", "1s", "uses: {memory: 8GB/s}, pu: cpu1"))),
              HasSubstr("cam/cpu1 would make"));
  const auto background = cluster.submit("cam", spin("80ms", "", "uses: {memory: 8GB/s}, pu: cpu1"));
  EXPECT_EQ(cluster.starts.size(), 1U);
  EXPECT_EQ(cluster.run("cam", spin("10ms", "1s", "uses: {memory: 2GB/s}")).tasks[0].pu, "cpu1");
  EXPECT_EQ(outcome(cluster.wait(background)), "ok");
}

TEST(Admission, GivesATaskItsCoresAndMemory) {
  Cluster cluster(alone(kTwoCpus));
  cluster.submit("cam", spin("20ms", "1s", "needs: {memory: 600MB}"));
  EXPECT_EQ(cluster.run("cam", spin("10ms", "1s", "needs: {cores: 2}")).latency, 30ms);
  EXPECT_EQ(cluster.starts.back().launch.further_pus.size(), 1U);

  cluster.submit("cam", spin("20ms", "1s", "needs: {memory: 600MB}, pu: cpu0"));
  EXPECT_THAT(outcome(cluster.run("cam", spin("1ms", "1s", "needs: {memory: 600MB}, pu: cpu1"))),
              HasSubstr("too little free memory"));
}

TEST(Admission, UnderOverloadEveryAdmittedRunIsOnTime) {
  Cluster cluster(alone(kTwoCpus));
  const std::string frame =
      "{deadline: 100ms, tasks: [{id: a, kind: spin, time: 1ms}, {id: b, kind: spin, time: 1ms}, {id: c, "
      "kind: spin, time: 1ms}]}";
  for (int i = 0; i < 1000; ++i) {
    cluster.submit("cam", frame);
    cluster.advance(500us);
  }
  cluster.advance(1s);
  std::map<Outcome, std::size_t> counts;
  for (const auto& [tag, report] : cluster.reports) ++counts[report.outcome];
  EXPECT_EQ(counts[Outcome::ok] + counts[Outcome::refused], 1000U);
  EXPECT_GT(counts[Outcome::ok], 380U);  // of the 400 that fit in 600 ms
  EXPECT_EQ(cluster.starts.size(), 3 * counts[Outcome::ok]);
}

TEST(Admission, CalibratesAnUnknownKindAndTestsABoundThatRefusesEverything) {
  Cluster cluster(alone(kOneCpu));
  Duration truth = 150ms;
  cluster.duration_of = [&](auto&&...) { return truth; };
  const std::string graph = "{deadline: 100ms, tasks: [{id: t, kind: learned}]}";
  const auto first = cluster.submit("cam", graph);
  EXPECT_THAT(outcome(cluster.run("cam", graph)), HasSubstr("no estimate yet"));
  EXPECT_EQ(cluster.wait(first).outcome, Outcome::late);
  EXPECT_FALSE(cluster.wait(first).predicted);
  EXPECT_EQ(cluster.run("cam", graph).outcome, Outcome::refused);

  truth = 10ms;
  for (int i = 0; i < 15; ++i) {
    cluster.run("cam", graph);
    cluster.advance(100ms);
  }
  const RunReport relearned = cluster.run("cam", graph);
  EXPECT_EQ(outcome(relearned), "ok");
  EXPECT_NEAR(to_seconds(*relearned.predicted), 0.010, 0.001);
}

TEST(Deadlines, ATaskCanHaveItsOwn) {
  Cluster cluster(alone(kOneCpu));
  const std::string graph =
      "tasks: [{id: slow, kind: spin, time: 300ms, after: quick}, {id: quick, kind: spin, time: 10ms, "
      "deadline: 20ms}]";
  EXPECT_EQ(outcome(cluster.run("cam", graph)), "ok");
  EXPECT_FALSE(cluster.starts[0].launch.executor.background);
  EXPECT_TRUE(cluster.starts[1].launch.executor.background);
  cluster.duration_of = [](auto&&...) { return 30ms; };
  EXPECT_THAT(outcome(cluster.run("cam", graph)), HasSubstr("late: task 'quick' ended at 30ms"));
}

TEST(Deadlines, NothingStartsAfterThemAndAHungTaskIsGivenUp) {
  Cluster cluster(alone(kOneCpu));
  cluster.duration_of = [](auto&&...) { return 1h; };
  const auto hung = cluster.submit("cam", spin("10ms", "100ms"));
  const RunReport behind = cluster.run("cam", spin("10ms", "100ms"));
  EXPECT_THAT(outcome(behind), HasSubstr("late: task 't' had not started"));
  EXPECT_EQ(behind.latency, 100ms);
  EXPECT_THAT(outcome(cluster.wait(hung)), HasSubstr("late: given up after 1.1s"));
  cluster.advance(1ms);
  EXPECT_EQ(cluster.starts.size(), 1U);
  EXPECT_TRUE(cluster.idle());
}

TEST(Split, SendsDataStraightFromProducerToConsumer) {
  Cluster cluster(kSite);
  const RunReport report = cluster.run("cloud", R"({deadline: 500ms, outputs: [b], tasks: [
      {id: a, kind: spin, time: 10ms, output: 500kB, node: cam},
      {id: b, kind: spin, time: 10ms, output: 100kB, node: far, after: a}]})");
  EXPECT_EQ(outcome(report), "ok");
  EXPECT_EQ(report.outputs.at(0).value.size(), 100'000U);
  EXPECT_EQ(cluster.starts.at(1).launch.inputs.at(0).size(), 500'000U);
  EXPECT_TRUE(cluster.starts.at(0).launch.output_leaves_node);
  EXPECT_EQ(cluster.bytes_sent["site>cloud"], 100'000U);
  cluster.advance(100ms);
  EXPECT_TRUE(cluster.idle());
}

TEST(Split, LeavesATransferTheTimeThatItNeeds) {
  Cluster cluster(kSite);
  const auto graph = [](const char* deadline) {
    return fmt::format(
        "{{deadline: {}, tasks: [{{id: a, kind: spin, time: 10ms, output: 600kB, node: cam}},"
        "{{id: b, kind: spin, time: 10ms, node: far, after: a}}]}}",
        deadline);
  };
  EXPECT_EQ(cluster.run("cam", graph("95ms")).outcome, Outcome::refused);
  EXPECT_TRUE(cluster.starts.empty());
  const RunReport report = cluster.run("cam", graph("120ms"));
  EXPECT_EQ(outcome(report), "ok");
  EXPECT_NEAR(to_seconds(*report.predicted), to_seconds(report.latency), 0.002);
  cluster.advance(100ms);
  EXPECT_TRUE(cluster.idle());
}

TEST(Split, AFirstTaskOvertakesAFullQueueSoThatTheNextCanSpill) {
  Cluster cluster(kSite);
  for (int i = 0; i < 9; ++i) cluster.submit("cam", spin("10ms", "99ms", "node: cam"));
  const RunReport report = cluster.run("cam",
                                       "{deadline: 100ms, tasks: [{id: a, kind: spin, time: 1ms, node: cam},"
                                       "{id: b, kind: spin, time: 50ms, after: a}]}");
  EXPECT_EQ(outcome(report), "ok");
  EXPECT_THAT(nodes_of(report), ElementsAre("cam", "near"));
}

TEST(Split, SpreadsWhatNoOneNodeCanFinish) {
  Cluster cluster(kSite);
  const RunReport report = cluster.run(
      "cam",
      "{deadline: 180ms, tasks: [{id: a, kind: spin, time: 100ms}, {id: b, kind: spin, time: 100ms}]}");
  EXPECT_EQ(outcome(report), "ok");
  EXPECT_THAT(nodes_of(report), ElementsAre("cam", "near"));
}

TEST(Data, ALargeTransferHoldsUpNoControlMessage) {
  Cluster cluster(kSite);
  const std::string payload(3'000'000, 'p');
  const auto bulk = cluster.submit(
      "cam", "{inputs: [x], outputs: [t], tasks: [{id: t, kind: learned, after: x, node: near}]}",
      {{"x", Value(payload)}});
  cluster.advance(1s);
  EXPECT_LT(cluster.run("cam", spin("1ms", "100ms", "node: near")).latency, 25ms);
  const RunReport report = cluster.wait(bulk);
  EXPECT_EQ(report.outputs.at(0).value.text(), payload);
  EXPECT_LT(report.latency, 6300ms);  // 3 s each way
}

TEST(Data, LostChunksAreSentAgain) {
  Cluster cluster(kSite);
  int chunks = 0;
  cluster.loses = [&](const Message& message) {
    return std::holds_alternative<Chunk>(message) && ++chunks % 40 == 0;
  };
  std::string payload;
  for (int i = 0; payload.size() < 400'000; ++i) payload += std::to_string(i);
  const RunReport report =
      cluster.run("cam", "{inputs: [x], outputs: [t], tasks: [{id: t, kind: learned, after: x, node: far}]}",
                  {{"x", Value(payload)}});
  EXPECT_GT(chunks, 40);
  EXPECT_EQ(report.outputs.at(0).value.text(), payload);
}

TEST(Background, FillsEveryNodeAndDelaysNoDeadline) {
  Cluster cluster(kSite);
  std::string graph = "tasks:\n";
  for (int i = 0; i < 16; ++i) graph += fmt::format("  - {{id: t{}, kind: spin, time: 1s}}\n", i);
  const auto batch = cluster.submit("cam", graph);
  cluster.advance(500ms);
  EXPECT_EQ(cluster.run("cam", spin("10ms", "20ms")).latency, 10ms);
  EXPECT_LT(cluster.wait(batch).latency, 4500ms);
}

TEST(Background, GoesWhereDeadlineWorkLeavesItMostTime) {
  Cluster cluster(kSite);
  EXPECT_THAT(nodes_of(cluster.run("cam", spin("1s", ""))), ElementsAre("cam"));
  for (int i = 0; i < 20; ++i) {
    cluster.submit("cam", spin("50ms", "100ms"));
    cluster.advance(100ms);
  }
  EXPECT_THAT(nodes_of(cluster.run("cam", spin("10s", ""))), ElementsAre("near"));
}

TEST(Background, IsRefusedBeforeAnythingRuns) {
  Cluster cluster(kSite);
  EXPECT_EQ(
      cluster.run("cam", "tasks: [{id: a, kind: noop}, {id: b, kind: noop, after: a, needs: {pu: gpu}}]")
          .outcome,
      Outcome::refused);
  EXPECT_TRUE(cluster.starts.empty());
}

TEST(Faults, APureTaskRunsAgainAndAnotherDoesNot) {
  for (const std::string kind : {"learned", "effect"}) {
    Cluster cluster(kSite);
    occupy(cluster, "cam");
    cluster.advance(800ms);
    const auto run = cluster.submit("cam", fmt::format("tasks: [{{id: t, kind: {}, time: 20s}}]", kind));
    cluster.advance(1s);
    cluster.kill(cluster.starts.back().node);
    const RunReport report = cluster.wait(run);
    EXPECT_EQ(outcome(report),
              kind == "learned" ? "ok" : "failed: lost touch with near, and task 't' may not start twice");
    EXPECT_EQ(report.tasks[0].attempts, kind == "learned" ? 2U : 1U);
  }
}

TEST(Faults, ASilentNodeIsSuspectThenLostThenBack) {
  Cluster cluster(kSite);
  const auto state_of_near = [&] {
    cluster.replies.clear();
    cluster.request("cloud", StatusRequest{});
    cluster.advance(100ms);
    return to_string(std::get<StatusReply>(cluster.replies.at(0)).nodes.at(4).state);
  };
  cluster.kill("near");
  cluster.advance(1s);
  EXPECT_EQ(state_of_near(), "suspect");
  occupy(cluster, "cam");
  EXPECT_THAT(nodes_of(cluster.run("cam", spin("1ms", "100ms"))), ElementsAre("far"));
  cluster.advance(3s);
  EXPECT_EQ(state_of_near(), "lost");
  cluster.start("near");
  cluster.advance(100ms);
  EXPECT_EQ(state_of_near(), "up");
}

TEST(Faults, AHostDropsTheWorkOfAnOwnerThatDied) {
  Cluster cluster(kSite);
  cluster.submit("cam", spin("1h", "", "node: far"));
  cluster.advance(1min);
  EXPECT_FALSE(cluster.idle());
  cluster.kill("cam");
  cluster.advance(15s);
  EXPECT_TRUE(cluster.idle());
}

TEST(Faults, NoSingleLostMessageHangsARun) {
  const std::string graph = R"({inputs: [x], outputs: [b], tasks: [
      {id: a, kind: effect, time: 10ms, after: x, node: far}, {id: b, kind: learned, time: 10ms, after: a, node: cloud}]})";
  const std::string payload(40'000, 'p');
  for (int victim = 1, sent = 1; victim <= sent; ++victim) {
    SCOPED_TRACE(victim);
    Cluster cluster(kSite);
    sent = 0;
    cluster.loses = [&](const Message& message) {
      return !std::holds_alternative<Heartbeat>(message) && ++sent == victim;
    };
    const RunReport report = cluster.run("cam", graph, {{"x", Value(payload)}});
    ASSERT_EQ(outcome(report), "ok");
    EXPECT_EQ(report.outputs.at(0).value.text(), payload);
    EXPECT_EQ(std::ranges::count(cluster.starts, "a", &Cluster::Start::task), 1);
  }
}

TEST(Faults, AnOwnerThatWasThoughtLostStillGetsItsOutcome) {
  Cluster cluster(kSite);
  const auto run = cluster.submit("cam", spin("8s", "", "node: far"));
  cluster.advance(1s);
  cluster.reconnect("cam");
  EXPECT_EQ(outcome(cluster.wait(run)), "ok");
}

TEST(Split, AHoldIsNotBlockedWhileItsCommitIsAwaited) {
  Cluster cluster(kSite);
  const auto held = cluster.submit("cam",
                                   "{deadline: 200ms, tasks: [{id: x, kind: spin, time: 10ms, node: near},"
                                   "{id: y, kind: spin, time: 10ms, node: cloud}]}");
  cluster.advance(15ms);
  EXPECT_THAT(outcome(cluster.run("near", spin("500ms", "9s", "node: near"))),
              HasSubstr("admitted task 'x' late"));
  EXPECT_EQ(outcome(cluster.wait(held)), "ok");
}

TEST(Background, ServesTheOldestRunFirstWhateverItNeeds) {
  const std::array<std::string, 3> needs = {"", "needs: {pu: cpu}", "needs: {cores: 2}"};
  for (const std::string& older : needs) {
    for (const std::string& younger : needs) {
      Cluster cluster(alone(kTwoCpus));
      cluster.submit("cam", spin("50ms", ""));
      cluster.submit("cam", spin("70ms", ""));
      const auto first = cluster.submit("cam", spin("100ms", "", older));
      for (int i = 0; i < 10; ++i) cluster.submit("cam", spin("100ms", "", younger));
      EXPECT_LE(cluster.wait(first).latency, 170ms) << older << " before " << younger;
    }
  }
}

TEST(Admission, ALearnedOutputSizeRefusesNothingForEver) {
  Cluster cluster(kSite);
  const auto graph = [](const char* deadline, const char* output) {
    return fmt::format(
        "{{deadline: {}, outputs: [t], tasks: [{{id: t, kind: learned, time: 1ms, node: near, {}}}]}}",
        deadline, output);
  };
  ASSERT_EQ(outcome(cluster.run("cam", graph("10s", "output: 1MB"))), "ok");
  EXPECT_EQ(cluster.run("cam", graph("100ms", "")).outcome, Outcome::refused);
  for (int i = 0; i < 15; ++i) {
    cluster.run("cam", graph("100ms", ""));
    cluster.advance(100ms);
  }
  EXPECT_EQ(outcome(cluster.run("cam", graph("100ms", ""))), "ok");
}

TEST(Faults, AJoinThatWouldCloseALoopIsRefused) {
  Cluster cluster(kSite, [](CoreConfig& config) {
    if (config.name == "far") config.name = "cloud";
  });
  cluster.request("site", StatusRequest{});
  cluster.advance(100ms);
  for (const NodeStatus& node : std::get<StatusReply>(cluster.replies.at(0)).nodes) {
    EXPECT_EQ(node.state == PeerState::up, node.name != "cloud") << node.name;
  }
}

TEST(Runs, CanBeCancelledAndExplained) {
  Cluster cluster(kSite);
  occupy(cluster, "cam");
  const auto run = cluster.submit("cam", spin("500ms", "600ms"));
  cluster.advance(100ms);
  cluster.request("cam", Cancel{run});
  EXPECT_EQ(cluster.wait(run).outcome, Outcome::cancelled);
  cluster.request("cam", ExplainRequest{});
  std::vector<std::string> verdicts;
  for (const Candidate& candidate : std::get<ExplainReply>(cluster.replies.back()).explanation.candidates) {
    verdicts.push_back(fmt::format("{} {}", candidate.node, to_string(candidate.verdict)));
  }
  EXPECT_THAT(verdicts, ElementsAre("cam too_late", "site unable", "near chosen"));
  cluster.advance(10ms);
  EXPECT_EQ(outcome(cluster.run("near", spin("10ms", "20ms"))), "ok");
}

TEST(Runs, PastTheLimitAreRefused) {
  Cluster cluster(alone(kOneCpu), [](CoreConfig& config) { config.limits.runs = 2; });
  cluster.submit("cam", spin("1s", ""));
  cluster.submit("cam", spin("1s", ""));
  EXPECT_EQ(outcome(cluster.run("cam", spin("1s", ""))), "refused: cam holds as many runs (2) as it can");
}

TEST(Streams, AStatefulTaskSeesFramesInOrderAndIsToldOfGaps) {
  Cluster cluster(alone(kTwoCpus), [](CoreConfig& config) {
    config.streams.push_back({"s", 50, 0,
                              Cluster::graph("{deadline: 100ms, tasks: [{id: d, kind: spin, time: 15ms},"
                                             "{id: track, kind: tracker, time: 1ms, after: d}]}")});
  });
  int detections = 0;
  cluster.duration_of = [&](const std::string&, const Task& task) {
    return task.id == "d" && ++detections % 5 == 0 ? 45ms : *task.time;
  };
  cluster.advance(500ms);
  cluster.submit("cam", spin("300ms", "1s", "needs: {cores: 2}"));
  cluster.advance(2s);

  std::uint64_t expected = 0;
  std::uint64_t missed = 0;
  std::set<std::uint32_t> pus;
  for (const Cluster::Start& start : cluster.starts) {
    if (start.task != "track") continue;
    EXPECT_EQ(start.launch.frame->number, expected + start.launch.frame->missed);
    expected = start.launch.frame->number + 1;
    missed += start.launch.frame->missed;
    pus.insert(start.launch.executor.pu);
  }
  EXPECT_GT(expected, 170U);
  EXPECT_GT(missed, 5U);
  EXPECT_EQ(pus.size(), 1U);
}

TEST(Streams, ARetrainedModelIsSwappedInBetweenFramesAndSeenFromAbove) {
  Cluster cluster(kSite, [](CoreConfig& config) {
    if (config.name != "cam") return;
    Stream stream{"s", 10, 0,
                  Cluster::graph("{deadline: 100ms, inputs: [model], outputs: [d], tasks: [{id: d, kind: "
                                 "learned, time: 50ms, after: model}]}")};
    stream.graph.inputs[0] = {"model", Value("v"), true};
    stream.retraining = {
        Cluster::graph("{inputs: [student, more], outputs: [r], tasks: [{id: r, kind: learned, "
                       "time: 2s, after: [student, more]}]}"),
        0, 0};
    for (GraphInput& input : stream.retraining->graph.inputs) input.value = Value("v");
    config.streams.push_back(stream);
  });
  cluster.request("cloud", Watch{});
  cluster.request("cam", Retrain{99, "s"});
  EXPECT_THAT(nodes_of(cluster.wait(99)), ElementsAre("near"));
  cluster.advance(1s);

  std::map<std::uint32_t, std::set<std::string>> models;
  for (const Message& reply : cluster.replies) {
    const auto* frame = std::get_if<FrameReport>(&reply);
    if (frame == nullptr) continue;
    if (frame->report.outcome == Outcome::refused) continue;  // while the new model loads
    ASSERT_EQ(outcome(frame->report), "ok");
    models[frame->model_version].emplace(frame->report.outputs.at(0).value.text());
  }
  EXPECT_THAT(models[1], ElementsAre("v"));
  EXPECT_THAT(models[2], ElementsAre("vv"));
}

TEST(Streams, AFrameNeverWaitsForAModelToLoad) {
  Cluster cluster(kSite, [](CoreConfig& config) {
    if (config.name != "cam") return;
    Stream stream{
        "s", 20, 0,
        Cluster::graph("{deadline: 100ms, inputs: [model], tasks: [{id: d, kind: learned, after: model}]}")};
    stream.graph.inputs[0] = {"model", Value(std::string(500'000, 'm')), true};
    stream.graph.tasks[0].time = 10ms;
    config.streams.push_back(stream);
  });
  std::set<std::string> loaded = {"cam"};
  cluster.setup_of = [&](const std::string& node) { return loaded.insert(node).second ? 400ms : 0ms; };
  cluster.request("cam", Watch{});
  cluster.submit("cam", spin("3s", "10s", "node: cam"));
  cluster.advance(3s);

  std::map<std::string, int> counts;
  for (const Message& reply : cluster.replies) {
    const auto* frame = std::get_if<FrameReport>(&reply);
    if (frame != nullptr)
      ++counts[fmt::format("{} {}", to_string(frame->report.outcome), frame->report.tasks[0].node)];
  }
  EXPECT_GT(counts["ok near"], 30);
  EXPECT_GT(counts["refused "], 0);
  for (const auto& [ending, count] : counts) EXPECT_THAT(ending, testing::Not(HasSubstr("late")));
}

std::string random_graph(std::mt19937& random) {
  const auto pick = [&](unsigned count) { return random() % count; };
  const std::array<const char*, 4> nodes = {"cam", "near", "far", "cloud"};
  std::string text = pick(4) == 0 ? "" : fmt::format("deadline: {}ms\n", 20 + pick(300));
  const unsigned count = 1 + pick(5);
  text += fmt::format("outputs: [t{}]\ntasks:\n", pick(count));
  for (unsigned i = 0; i < count; ++i) {
    text += fmt::format("  - {{id: t{}, kind: {}, time: {}ms, output: {}B", i,
                        pick(8) == 0 ? "effect" : "spin", 1 + pick(30), 1 + pick(20'000));
    if (i > 0 && pick(3) > 0) text += fmt::format(", after: t{}", pick(i));
    if (pick(4) == 0) text += fmt::format(", node: {}", nodes.at(pick(4)));
    if (pick(12) == 0) text += fmt::format(", deadline: {}ms", 20 + pick(100));
    text += "}\n";
  }
  return text;
}

TEST(Seeded, EveryRunHasOneOutcomeAndNothingLeaks) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const bool faulty = seed % 2 == 1;
    Cluster cluster(kSite);
    std::vector<std::uint64_t> runs;
    for (int i = 0; i < 100; ++i) {
      runs.push_back(cluster.submit(random() % 2 == 0 ? "cam" : "cloud", random_graph(random)));
      cluster.advance(random() % 40 * 1ms);
      if (faulty && random() % 20 == 0) cluster.request("cam", Cancel{runs[random() % runs.size()]});
      if (faulty && i == 40) cluster.kill(seed % 4 == 1 ? "near" : "site");
      if (faulty && i == 70) cluster.start(seed % 4 == 1 ? "near" : "site");
    }
    std::map<Outcome, int> counts;
    for (const std::uint64_t run : runs) {
      const RunReport report = cluster.wait(run);
      ++counts[report.outcome];
      for (const TaskReport& task : report.tasks)
        EXPECT_TRUE(report.outcome != Outcome::refused || task.attempts == 0);
    }
    EXPECT_GT(counts[Outcome::ok], 30);
    // Transfers that meet on a link are not reserved, so a few may be late.
    EXPECT_TRUE(faulty || (counts[Outcome::late] <= 3 && counts[Outcome::failed] == 0))
        << counts[Outcome::late];
    cluster.advance(45s);
    EXPECT_TRUE(cluster.idle());
  }
}

}  // namespace
}  // namespace canopy::test
