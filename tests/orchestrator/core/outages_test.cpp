// Faults that users of other runtimes have met.
#include <algorithm>

#include "tests/orchestrator/core/cluster.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using Kind = sim::Fault::Kind;
using testing::ElementsAre;
using testing::IsEmpty;

TEST(Waiting, AnExplanationSaysWhyATaskHasNotStarted) {
  Cluster cluster(kSite);
  for (const char* node : {"cam", "near", "far", "cloud"})
    cluster.submit(node, spin("1h", "", fmt::format("node: {}", node)));
  cluster.advance(100ms);
  cluster.submit("cam", spin("1s", ""));
  cluster.advance(1s);
  ASSERT_EQ(cluster.starts.size(), 4U);
  cluster.request("cam", ExplainRequest{});
  const Explanation explanation = std::get<ExplainReply>(cluster.replies.back()).explanation;
  EXPECT_EQ(explanation.outcome, std::nullopt);
  EXPECT_THAT(explanation.candidates, testing::Contains(testing::Field(&Candidate::node, "cam")));
  for (const Candidate& candidate : explanation.candidates) EXPECT_NE(candidate.verdict, Verdict::chosen);
}

TEST(Joining, AChildThatStopsHalfwayHindersNoSibling) {
  for (Duration lived = 0ms; lived < 30ms; lived += 1ms) {
    SCOPED_TRACE(format_duration(lived));
    Cluster cluster(kSite);
    cluster.kill("near");
    cluster.advance(4s);
    cluster.start("near");
    cluster.advance(lived);
    cluster.kill("near");
    EXPECT_EQ(outcome(cluster.run("cam", spin("1ms", "50ms", "node: far"))), "ok");
    // One that had just finished joining holds an offer up until it is suspect.
    EXPECT_THAT(nodes_of(cluster.run("site", "{deadline: 9s, tasks: [{id: t, kind: noop, node: far}]}")),
                ElementsAre("far"));
    occupy(cluster, "cam");
    EXPECT_EQ(outcome(cluster.run("cam", spin("400ms", "1250ms"))), "ok");
  }
}

TEST(Joining, AChildThatRestartsAgainAndAgainTakesWorkEachTime) {
  Cluster cluster(kSite);
  for (int restart = 0; restart < 20; ++restart) {
    cluster.kill("near");
    cluster.start("near");
    cluster.advance(1200ms);
    EXPECT_EQ(outcome(cluster.run("cam", spin("1ms", "50ms", "node: near"))), "ok") << restart;
  }
}

TEST(Outage, AShortOneRestartsNothingAndTheResultArrives) {
  for (const char* deadline : {"", "20s"}) {
    Cluster cluster(kSite);
    const auto run = cluster.submit("cam", spin("1s", deadline, "node: far"));
    cluster.inject("far", {.kind = Kind::partition, .at = 500ms, .lasts = 2s});
    const RunReport report = cluster.wait(run);
    EXPECT_EQ(outcome(report), "ok");
    EXPECT_EQ(report.tasks[0].attempts, 1U);
    EXPECT_EQ(cluster.starts.size(), 1U);
  }
}

// The cluster throws on a second outcome.
TEST(Outage, ALateResultThatRacesItsRetryGivesOneOutcome) {
  int retried = 0;
  for (Duration pause = 2500ms; pause < 4500ms; pause += 50ms) {
    Cluster cluster(kSite);
    cluster.submit("cam", spin("15s", "16s", "node: cam"));
    const auto run = cluster.submit("cam", spin("500ms", "10s"));
    cluster.advance(490ms);
    cluster.inject(cluster.starts.back().node, {.kind = Kind::pause, .lasts = pause});
    const RunReport report = cluster.wait(run);
    EXPECT_EQ(outcome(report), "ok") << format_duration(pause);
    retried += report.tasks[0].attempts > 1 ? 1 : 0;
    cluster.advance(30s);
    EXPECT_TRUE(cluster.idle());
  }
  EXPECT_GT(retried, 0);
  EXPECT_LT(retried, 40);
}

TEST(Outage, WhatExpiredDuringItNeverRuns) {
  Cluster cluster(kSite);
  cluster.inject("far", {.kind = Kind::pause, .lasts = 600ms});
  std::vector<std::uint64_t> runs(10);
  for (std::uint64_t& run : runs) run = cluster.submit("cam", spin("1ms", "200ms", "node: far"));
  for (const std::uint64_t run : runs) EXPECT_NE(cluster.wait(run).outcome, Outcome::ok);
  cluster.advance(5s);
  EXPECT_THAT(cluster.starts, IsEmpty());
}

// Every step of the run's life is some message, or follows one.
TEST(Outage, ADeathAtAnyStepEndsTheRunAndFreesEverything) {
  const std::string tasks = R"(inputs: [x], outputs: [b], tasks: [
      {id: a, kind: spin, time: 10ms, after: x, node: far}, {id: b, kind: spin, time: 10ms, after: a, node: cloud}]})";
  for (const char* victim : {"far", "site", "cloud", "cam"}) {
    for (const char* opening : {"{", "{deadline: 1s, "}) {
      int step = 0;
      for (bool had_ended = false; !had_ended;) {
        ++step;
        SCOPED_TRACE(fmt::format("{} dies at step {} of {}", victim, step, opening));
        Cluster cluster(kSite);
        int sent = 0;
        cluster.loses = [&](const Message& message) {
          sent += std::holds_alternative<Heartbeat>(message) ? 0 : 1;
          return false;
        };
        const auto run = cluster.submit("cam", opening + tasks, {{"x", Value(std::string(20'000, 'p'))}});
        while (sent < step && !cluster.reports.contains(run)) cluster.advance(100us);
        had_ended = cluster.reports.contains(run);
        cluster.loses = nullptr;
        cluster.kill(victim);
        const RunReport report = cluster.wait(run);
        EXPECT_EQ(report.reason.empty(), report.outcome == Outcome::ok);
        cluster.advance(40s);
        EXPECT_TRUE(cluster.idle());
      }
      EXPECT_GT(step, 15);
    }
  }
}

TEST(Saturation, ATransferOfManyTimeoutsBesideBusyPusLosesNoNode) {
  Cluster cluster(kSite);
  for (const char* node : {"cam", "near"})
    cluster.submit(node, spin("1h", "", fmt::format("node: {}", node)));
  const auto run = cluster.submit("cam",
                                  "{deadline: 1min, inputs: [x], tasks: [{id: t, kind: spin, time: 1ms, "
                                  "output: 1B, after: x, node: near}]}",
                                  {{"x", Value(std::string(16'000'000, 'p'))}});
  while (!cluster.reports.contains(run)) {
    cluster.replies.clear();
    cluster.request("site", StatusRequest{});
    cluster.advance(200ms);
    for (const NodeStatus& node : std::get<StatusReply>(cluster.replies.at(0)).nodes)
      ASSERT_EQ(node.state, PeerState::up) << node.name;
  }
  EXPECT_EQ(outcome(cluster.wait(run)), "ok");
  EXPECT_GT(cluster.wait(run).latency, 15s);
}

}  // namespace
}  // namespace canopy::test
