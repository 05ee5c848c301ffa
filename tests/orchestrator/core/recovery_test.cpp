#include <random>

#include "tests/orchestrator/core/cluster.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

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

TEST(Faults, ARunIsNotRefusedWhileAnOfferMayHaveStartedATask) {
  Cluster cluster(kSite);
  cluster.kill("near");
  cluster.advance(2s);
  cluster.loses = [&](const Message& message) {
    const auto* answer = std::get_if<Answer>(&message);
    return answer != nullptr && answer->placement && !cluster.starts.empty();
  };
  const RunReport report =
      cluster.run("cam", "tasks: [{id: a, kind: noop, node: far}, {id: b, kind: noop, node: near}]");
  EXPECT_EQ(cluster.starts.size(), 1U);
  EXPECT_THAT(outcome(report), HasSubstr("failed: no PU can take task 'b'"));
}

TEST(Faults, ARepeatedOfferOrAnswerChangesNothing) {
  Cluster cluster(kSite);
  for (const std::string node : {"cam", "near", "far"})
    cluster.inject(node, {.kind = sim::Fault::Kind::duplication, .amount = 1});
  occupy(cluster, "cam");
  const RunReport report = cluster.run("cam", spin("50ms", "100ms"));
  EXPECT_EQ(outcome(report), "ok");
  EXPECT_THAT(nodes_of(report), ElementsAre("near"));
  EXPECT_EQ(cluster.starts.size(), 2U);
}

TEST(Faults, ChildrenRejoinWithoutAWordToEachOther) {
  Cluster cluster(
      fmt::format("nodes: [{{name: hub, {0}}}, {{name: cam, parent: hub, count: 100, {0}}}]", kOneCpu));
  cluster.kill("hub");
  cluster.start("hub");
  int messages = 0;
  cluster.loses = [&](const Message&) { return ++messages < 0; };
  cluster.advance(300ms);
  EXPECT_LT(messages, 100 * 25);
  EXPECT_EQ(outcome(cluster.run("cam-0", spin("1ms", "10ms", "node: cam-99"))), "ok");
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
