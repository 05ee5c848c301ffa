#include "tests/orchestrator/core/trees.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using Kind = sim::Fault::Kind;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

TEST(Draining, WhatRunsEndsAndNewWorkGoesElsewhereUntilItResumes) {
  Cluster cluster(kSite);
  const std::uint64_t running = cluster.submit("site", spin("300ms", "1s"));
  cluster.advance(10ms);
  EXPECT_EQ(ask<DrainReply>(cluster, "cam", Drain{1, Drain::Step::begin}).state.work_left, 1);
  EXPECT_THAT(status(cluster, "cloud"), testing::Contains("cam<site:draining"));
  EXPECT_THAT(nodes_of(cluster.run("cam", spin("1ms", "1s"))), ElementsAre("near"));
  EXPECT_THAT(outcome(cluster.run("site", spin("1ms", "1s", "node: cam"))), HasSubstr("cam is draining"));
  const std::uint64_t waiting = cluster.submit("site", spin("1ms", "", "node: cam"));
  EXPECT_EQ(outcome(cluster.wait(running)), "ok");
  cluster.advance(1s);
  EXPECT_EQ(ask<DrainReply>(cluster, "cam", Drain{2}).state.work_left, 0);
  EXPECT_FALSE(cluster.reports.contains(waiting));
  EXPECT_FALSE(ask<DrainReply>(cluster, "cam", Drain{3, Drain::Step::resume}).state.draining);
  EXPECT_EQ(outcome(cluster.wait(waiting)), "ok");
}

TEST(Draining, BackgroundWorkWaitsForADrainedNodeAmongManyThatCannotRunIt) {
  Cluster cluster(racks(fmt::format("  - {{name: cam, parent: rack-2, count: 40, {}}}", kOneCpu)));
  cluster.inject("gpu", {.kind = Kind::drain, .lasts = 1s});
  EXPECT_EQ(outcome(cluster.run("cam-0", spin("1ms", "", "needs: {pu: gpu}"))), "ok");
}

TEST(Draining, OnePuLeavesTheOthersInService) {
  Cluster cluster(alone(kTwoCpus));
  EXPECT_THAT(ask<RequestError>(cluster, "cam", Drain{1, Drain::Step::begin, {"cpu2"}}).cause,
              HasSubstr("no PU named 'cpu2'"));
  EXPECT_TRUE(ask<DrainReply>(cluster, "cam", Drain{1, Drain::Step::begin, {"cpu0"}}).state.draining);
  EXPECT_EQ(cluster.run("cam", spin("1ms", "1s")).tasks.at(0).pu, "cpu1");
  EXPECT_THAT(outcome(cluster.run("cam", spin("1ms", "1s", "needs: {cores: 2}"))), HasSubstr("drained"));
  EXPECT_THAT(status(cluster, "cam"), ElementsAre("cam<:up"));
}

TEST(Changes, APuThatIsTakenAwayFinishesItsTaskAndComesBack) {
  Cluster cluster(racks());
  const std::string wants_gpu = spin("100ms", "1s", "needs: {pu: gpu}");
  const std::uint64_t running = cluster.submit("root", wants_gpu);
  cluster.advance(10ms);
  cluster.inject("gpu", {.kind = Kind::pu_off, .lasts = 1s});
  EXPECT_EQ(outcome(cluster.wait(running)), "ok");
  EXPECT_THAT(outcome(cluster.run("root", wants_gpu)), HasSubstr("has no gpu"));
  cluster.advance(1s);
  EXPECT_EQ(outcome(cluster.run("root", wants_gpu)), "ok");
}

TEST(Changes, ALinksNewSpeedChangesWhereWorkGoes) {
  Cluster cluster(kSite);
  cluster.inject("cam", {.kind = Kind::speed, .lasts = 1s, .link = {.latency = 30ms}});
  cluster.advance(100ms);
  EXPECT_THAT(nodes_of(cluster.run("site", spin("1ms", "1s"))), ElementsAre("near"));
  EXPECT_GE(cluster.run("site", spin("1ms", "1s", "node: cam")).latency, 60ms);
  cluster.advance(1s);
  EXPECT_THAT(nodes_of(cluster.run("site", spin("1ms", "1s"))), ElementsAre("cam"));
}

TEST(Changes, ANodeThatLeavesIsAvoidedAtOnceAndUsedWhenItIsBack) {
  Cluster cluster(kSite);
  const std::uint64_t running = cluster.submit("site", spin("100ms", "1s"));
  cluster.advance(10ms);
  cluster.inject("cam", {.kind = Kind::leave, .lasts = 1s});
  const RunReport moved = cluster.wait(running);
  EXPECT_THAT(nodes_of(moved), ElementsAre("near"));
  EXPECT_LT(moved.latency, 150ms);
  cluster.advance(1s);
  EXPECT_THAT(nodes_of(cluster.run("site", spin("1ms", "1s"))), ElementsAre("cam"));
}

TEST(Silence, ARunMovesOnFromASilentNodeWithinItsDeadline) {
  for (const Kind fault : {Kind::crash, Kind::pause, Kind::partition}) {
    Cluster cluster(kSite);
    cluster.inject("cam", {.kind = fault, .lasts = 10s});
    const RunReport first = cluster.run("cloud", spin("10ms", "150ms", "within: site"));
    EXPECT_EQ(outcome(first), "ok");
    EXPECT_THAT(nodes_of(first), ElementsAre("near"));
    // The next does not even wait.
    EXPECT_LT(cluster.run("site", spin("10ms", "150ms")).latency, 15ms);
  }
}

TEST(Silence, WithNowhereElseToGoARunWaitsUntilItsDeadlineAndNoLonger) {
  Cluster cluster(racks());
  const std::string wants_gpu = spin("5ms", "200ms", "needs: {pu: gpu}");
  cluster.inject("gpu", {.kind = Kind::pause, .lasts = 120ms});
  EXPECT_EQ(outcome(cluster.run("box-0-0", wants_gpu)), "ok");
  cluster.kill("gpu");
  const RunReport report = cluster.run("box-0-0", wants_gpu);
  EXPECT_NE(report.outcome, Outcome::ok);
  EXPECT_LE(report.latency, 205ms);
}

TEST(Silence, NewWorkAvoidsANodeThatIsDeadOrDeafWithinASecond) {
  using enum sim::Fault::Direction;
  for (const auto direction : {both, up, down}) {
    Cluster cluster(kSite);
    cluster.inject("cam", {.kind = Kind::partition, .lasts = 10s, .direction = direction});
    cluster.advance(1s);
    const RunReport report = cluster.run("site", spin("10ms", ""));
    EXPECT_THAT(nodes_of(report), ElementsAre("near"));
    EXPECT_LT(report.latency, 50ms);
  }
}

const std::string kGateways = fmt::format(R"(
nodes:
  - {{name: root, {0}}}
  - {{name: gate, parent: root, count: 3, hardware: none, link: {{latency: 1ms}}}}
  - {{name: site, parent: gate-0, standby: [gate-1, gate-2], hardware: none, link: {{latency: 1ms}}}}
  - {{name: cam, parent: site, {1}}}
)",
                                          kOneCpu, kOneGpu);

TEST(Standby, AChildTakesItsSubtreeToTheNextParentAndStaysThere) {
  Cluster cluster(kGateways);
  cluster.kill("gate-0");
  cluster.advance(3200ms);
  EXPECT_EQ(outcome(cluster.run("root", spin("1ms", "50ms", "node: cam"))), "ok");
  EXPECT_EQ(outcome(cluster.run("cam", spin("1ms", "50ms", "node: root"))), "ok");
  EXPECT_EQ(outcome(cluster.run("root", spin("1ms", "50ms", "within: gate-1"))), "ok");
  cluster.start("gate-0");
  cluster.advance(30s);
  EXPECT_THAT(status(cluster, "root"),
              testing::IsSupersetOf({"gate-0<root:up", "site<gate-1:up", "cam<site:up"}));
}

TEST(Standby, ItPassesOverADeadStandbyAndComesRoundToTheFirstParent) {
  Cluster cluster(kGateways);
  cluster.kill("gate-1");
  cluster.inject("site", {.kind = Kind::partition, .lasts = 5s});
  cluster.advance(7s);
  const std::vector<std::string> lines = status(cluster, "root");
  EXPECT_THAT(lines, testing::Contains("site<gate-2:up"));
  EXPECT_THAT(lines, Not(testing::Contains("site<gate-0:lost")));
  cluster.inject("gate-2", {.kind = Kind::leave});
  cluster.advance(200ms);
  EXPECT_THAT(status(cluster, "root"), testing::Contains("site<gate-0:up"));
}

TEST(Standby, NodesThatTurnToEachOtherEndUpAsOneTree) {
  for (const int size : {2, 3, 5}) {
    std::string topology = "nodes:\n  - {name: root, hardware: none}\n";
    for (int node = 0; node < size; ++node) {
      topology += fmt::format("  - {{name: n{}, parent: root, standby: [n{}], link: {{latency: 1ms}}, {}}}\n",
                              node, (node + 1) % size, kOneCpu);
    }
    Cluster cluster(topology);
    cluster.kill("root");
    cluster.advance(20s);
    for (int node = 1; node < size; ++node) {
      EXPECT_EQ(outcome(cluster.run("n0", spin("1ms", "50ms", fmt::format("node: n{}", node)))), "ok")
          << size;
    }
    cluster.start("root");
    cluster.advance(5s);
    EXPECT_THAT(status(cluster, "root"), AllOf(testing::SizeIs(size + 1), Each(HasSubstr(":up"))));
  }
}

TEST(Standby, ATopologyWhoseStandbyCannotWorkIsRefused) {
  const auto error_with = [](const std::string& more) {
    const std::string text = "nodes: [{name: a}, {name: b, parent: a, private: true}, {name: c, parent: b" +
                             more + "}, {name: d, parent: c}, {name: e, parent: b}]";
    const Result<Topology> topology = read_topology(Yaml::parse(text, "site.yaml").value());
    return topology ? "" : std::string(topology.error().what());
  };
  EXPECT_EQ(error_with(", standby: e"), "");
  EXPECT_THAT(error_with(", standby: [x]"), AllOf(HasSubstr("site.yaml:1:"), HasSubstr("unknown standby")));
  EXPECT_THAT(error_with(", standby: [d]"), HasSubstr("would close a loop"));
  EXPECT_THAT(error_with(", standby: [c]"), HasSubstr("would close a loop"));
  EXPECT_THAT(error_with(", standby: [b]"), HasSubstr("parent of 'c' already"));
  EXPECT_THAT(error_with(", standby: [e, e]"), HasSubstr("listed twice"));
  EXPECT_THAT(error_with(", standby: [a]"), HasSubstr("outside the private subtree of 'b'"));
}

}  // namespace
}  // namespace canopy::test
