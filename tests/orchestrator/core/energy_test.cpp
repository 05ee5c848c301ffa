#include "tests/orchestrator/core/cluster.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::string child(const std::string& name, const std::string& power) {
  return fmt::format(
      "  - {{name: {}, parent: hub, {}, power: {}, link: {{latency: 1ms, bandwidth: 1MB/s}}}}\n", name,
      kOneCpu, power);
}

std::string hub(const std::string& policy) {
  return fmt::format("nodes:\n  - {{name: hub, hardware: none, policy: {}}}\n", policy);
}

std::string two_children(const std::string& policy) {
  return hub(policy) + child("hungry", "[50W, 150W]") + child("thrifty", "[5W, 10W]");
}

NodeStatus status_of(Cluster& cluster, const std::string& asked, const std::string& node) {
  cluster.request(asked, StatusRequest{1});
  cluster.advance(100ms);
  const std::vector<NodeStatus>& nodes = std::get<StatusReply>(cluster.replies.back()).nodes;
  return nodes.at(std::ranges::find(nodes, node, &NodeStatus::name) - nodes.begin());
}

TEST(Energy, FollowsTheCurveAndIsSharedAmongTasks) {
  Cluster cluster(alone(kTwoCpus + ", power: [10W, 30W, 40W]"));
  const Joules before = *status_of(cluster, "cam", "cam").energy;
  const auto longer = cluster.submit("cam", spin("3s", "1min"));
  const auto shorter = cluster.submit("cam", spin("1s", "1min"));
  EXPECT_EQ(status_of(cluster, "cam", "cam").power, 40);
  EXPECT_NEAR(cluster.wait(shorter).energy.value(), 15, 0.01);
  EXPECT_NEAR(cluster.wait(longer).energy.value(), 15 + 2 * 20, 0.01);
  EXPECT_NEAR(*status_of(cluster, "cam", "cam").energy - before, 70 + 3.1 * 10, 0.1);
  EXPECT_FALSE(Cluster(alone(kOneCpu)).run("cam", spin("1s", "")).energy);
}

TEST(Energy, TheObjectiveTradesTimeForItWithinTheDeadline) {
  Cluster cluster(R"(
nodes:
  - {name: cam, hardware: {components: [{name: cpu0, kind: cpu}]}, power: [10W, 110W]}
  - name: board
    parent: cam
    link: {latency: 1ms}
    hardware: {components: [{name: gpu0, kind: gpu, power: 80W}, {name: dla0, kind: dla, power: 5W}]}
)");
  const auto place = [&](const std::string& more, const std::string& on_dla) {
    const RunReport report = cluster.run(
        "cam", fmt::format("{{{} tasks: [{{id: t, kind: spin, time: {{cpu: 1s, gpu: 1100ms, dla: {}}}}}]}}",
                           more, on_dla));
    EXPECT_EQ(outcome(report), "ok");
    cluster.advance(5s);
    return report.tasks[0].pu;
  };
  EXPECT_EQ(place("", "2s"), "cpu0");
  EXPECT_EQ(place("objective: energy,", "2s"), "dla0");
  EXPECT_EQ(place("objective: energy,", "10s"), "gpu0");
  EXPECT_EQ(place("objective: energy, deadline: 5s,", "2s"), "dla0");
  EXPECT_EQ(place("objective: energy, deadline: 1500ms,", "2s"), "gpu0");
}

TEST(Policy, PlacesLongTasksAndLeavesTheRestToTheSearch) {
  Cluster cluster(two_children("default"));
  EXPECT_THAT(nodes_of(cluster.run("hub", spin("5s", ""))), ElementsAre("thrifty"));
  EXPECT_THAT(nodes_of(cluster.run("hub", spin("5s", "", "node: hungry"))), ElementsAre("hungry"));
  EXPECT_THAT(outcome(cluster.run("hub", spin("5s", "", "needs: {memory: 2GB}"))), HasSubstr("refused"));
  std::vector<std::uint64_t> tags(100);
  for (std::uint64_t& tag : tags) tag = cluster.submit("hub", spin("1s", ""));
  const Duration began = cluster.now();
  for (const std::uint64_t tag : tags) EXPECT_EQ(outcome(cluster.wait(tag)), "ok");
  EXPECT_LT(cluster.now() - began, 52s);
  cluster.advance(1s);
  EXPECT_TRUE(cluster.idle());
}

TEST(Policy, MigratesATaskWithoutRepeatingItsWork) {
  Cluster cluster(two_children("{interval: 1s}"));
  cluster.submit("hub", spin("4s", "", "node: thrifty"));
  cluster.advance(500ms);
  const RunReport report = cluster.run("hub", spin("20s", ""));
  EXPECT_EQ(outcome(report), "ok");
  EXPECT_EQ(report.tasks[0].node, "thrifty");
  EXPECT_EQ(report.tasks[0].migrations, 1);
  EXPECT_EQ(report.tasks[0].attempts, 1);
  EXPECT_NEAR(to_seconds(report.latency), 20, 0.05);
  const double on_hungry = to_seconds(cluster.starts.back().at - cluster.starts[1].at);
  EXPECT_NEAR(report.energy.value(), 100 * on_hungry + 5 * (20 - on_hungry), 2);
}

void let_learned_resume(CoreConfig& config) {
  for (KindDescriptor& kind : config.kinds) kind.resumable = kind.name == "learned";
}

TEST(Policy, CountsTheCostOfALargeCheckpoint) {
  Cluster cluster(two_children("{interval: 1s}"), let_learned_resume);
  const auto run = [&](const std::string& task) {
    cluster.submit("hub", spin("2s", "", "node: thrifty"));
    cluster.advance(500ms);
    return cluster.run("hub", "tasks: [{id: t, time: 30s, " + task + "}]");
  };
  EXPECT_EQ(run("kind: learned, output: 50MB").tasks[0].node, "hungry");
  EXPECT_EQ(run("kind: effect").tasks[0].node, "hungry");

  int losses = 2;
  cluster.loses = [&](const Message& message) {
    return std::holds_alternative<Suspend>(message) && losses-- > 0;
  };
  const RunReport moved = run("kind: learned, output: 1MB");
  EXPECT_EQ(moved.tasks[0].migrations, 1);
  EXPECT_NEAR(to_seconds(moved.latency), 32, 0.3);
  EXPECT_EQ(cluster.starts.back().launch.checkpoint.value().size(), 1'000'000);
  EXPECT_THAT(cluster.starts.back().launch.inputs, testing::IsEmpty());
}

TEST(Policy, GoesOnFromTheCheckpointWhenAChildComesAndGoes) {
  Cluster cluster(two_children("{interval: 1s}"));
  cluster.kill("thrifty");
  cluster.advance(5s);
  const auto tag = cluster.submit("hub", spin("30s", ""));
  cluster.advance(20s);
  cluster.start("thrifty");
  cluster.advance(4s);
  EXPECT_EQ(cluster.starts.back().node, "thrifty");
  cluster.kill("thrifty");
  const RunReport report = cluster.wait(tag);
  EXPECT_EQ(outcome(report), "ok");
  EXPECT_EQ(report.tasks[0].attempts, 2);
  EXPECT_LT(report.latency, 38s);
}

TEST(Policy, EveryRunEndsThoughTasksMoveAtRandomOverBadLinks) {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    Cluster cluster(two_children("{name: random, interval: 200ms}") + child("third", "[5W, 10W]"),
                    let_learned_resume, {.seed = seed});
    cluster.inject("hungry", {.kind = sim::Fault::Kind::loss, .amount = 0.05});
    cluster.inject("third", {.kind = sim::Fault::Kind::duplication, .amount = 0.3});
    cluster.inject("thrifty", {.at = 1s + seed * 300ms, .lasts = 2s});
    const RunReport report = cluster.run("hub", R"(
outputs: [c]
tasks: [{id: a, kind: learned, time: 3s, output: 50kB}, {id: b, kind: learned, time: 3s, after: [a], output: 30kB},
        {id: c, kind: learned, time: 3s, after: [a, b]}])");
    ASSERT_EQ(outcome(report), "ok") << seed;
    EXPECT_EQ(report.outputs.at(0).value.size(), 80'000) << seed;
    cluster.advance(15s);
    EXPECT_TRUE(cluster.idle()) << seed;
  }
}

TEST(Policy, PutsIdleChildrenToSleepAndWakesThemForWork) {
  const std::string sleepy = "{curve: [50W, 100W], sleep: 5W, wake: 3s}";
  Cluster cluster(hub("{interval: 1s, sleep: {rack: {sleep: a, wake: b}}}") + child("rack", sleepy) +
                  child("other", sleepy));
  cluster.advance(3s);
  EXPECT_EQ(status_of(cluster, "hub", "rack").state, PeerState::asleep);
  EXPECT_EQ(status_of(cluster, "hub", "rack").power, 5);
  EXPECT_EQ(status_of(cluster, "hub", "other").state, PeerState::up);
  EXPECT_THAT(outcome(cluster.run("hub", spin("1ms", "1s", "node: rack"))), HasSubstr("is asleep"));

  const auto first = cluster.submit("hub", spin("20s", ""));
  const RunReport second = cluster.run("hub", spin("20s", ""));
  EXPECT_EQ(cluster.wait(first).tasks[0].node, "other");
  EXPECT_EQ(cluster.starts.at(1).node, "rack");
  EXPECT_NEAR(to_seconds(second.latency), 23.5, 0.5);

  cluster.advance(4s);
  EXPECT_EQ(status_of(cluster, "hub", "rack").state, PeerState::asleep);
  EXPECT_EQ(outcome(cluster.run("hub", spin("1ms", "", "node: rack"))), "ok");
}

}  // namespace
}  // namespace canopy::test
