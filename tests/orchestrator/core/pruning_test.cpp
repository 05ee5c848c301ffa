#include "tests/orchestrator/core/trees.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::string learned(const std::string& deadline, const std::string& more = "") {
  return fmt::format("{{{}tasks: [{{id: t, kind: learned, {}}}]}}",
                     deadline.empty() ? "" : "deadline: " + deadline + ", ", more);
}

TEST(Pruning, AnOfferGoesStraightToTheOneCapableNode) {
  Cluster cluster(racks(), [](CoreConfig& config) {
    if (config.name == "box-3-3") {
      config.memory *= 4;
    } else {
      std::erase_if(config.kinds, [](const KindDescriptor& kind) { return kind.name == "learned"; });
    }
  });
  Count<Offer> offers(cluster);
  for (const auto& [graph, node] : std::map<std::string, std::string>{
           {spin("5ms", "50ms", "needs: {pu: gpu}"), "gpu"},
           {"{deadline: 50ms, tasks: [{id: t, kind: spin, time: {cpu: 60ms, gpu: 5ms}}]}", "gpu"},
           {learned("50ms"), "box-3-3"},
           {spin("5ms", "50ms", "needs: {memory: 2GB}"), "box-3-3"},
           {spin("5ms", "50ms", "node: box-3-2"), "box-3-2"},
           {spin("5ms", "50ms", "within: rack-3"), "box-3-0"}}) {
    EXPECT_THAT(nodes_of(cluster.run("box-0-0", graph)), ElementsAre(node)) << graph;
    EXPECT_EQ(offers.take(), 4) << graph;
  }
}

TEST(Pruning, ThePlainSearchAsksEveryoneOnItsWay) {
  Cluster cluster(racks(), {}, {.plain_search = true});
  Count<Offer> offers(cluster);
  EXPECT_THAT(nodes_of(cluster.run("box-0-0", spin("5ms", "50ms", "needs: {pu: gpu}"))), ElementsAre("gpu"));
  EXPECT_EQ(offers.take(), 16);
}

TEST(Pruning, WhatNoNodeCanRunIsRefusedWithoutAMessage) {
  Cluster cluster(racks());
  Count<Offer> offers(cluster);
  for (const auto& [needs, reason] :
       std::map<std::string, std::string>{{"pu: dla", "rack-0 has no dla"},
                                          {"pu: cpu, cores: 2", "more than 1 of the 2 cores"},
                                          {"memory: 2GB", "more than 1GB of the 2GB of memory"}}) {
    for (const char* deadline : {"50ms", ""}) {
      EXPECT_THAT(outcome(cluster.run("box-0-0", spin("5ms", deadline, "needs: {" + needs + "}"))),
                  AllOf(HasSubstr("refused"), HasSubstr(reason)));
    }
  }
  EXPECT_EQ(offers.take(), 0);
}

TEST(Pruning, AnExplanationSaysWhyASubtreeWasSkipped) {
  Cluster cluster(racks());
  cluster.run("root", spin("5ms", "50ms", "needs: {pu: gpu}"));
  EXPECT_THAT(explanation(cluster, "root"),
              AllOf(HasSubstr("rack-0 has no gpu"), HasSubstr("gpu/gpu0 was chosen")));
  cluster.run("root", spin("60ms", "50ms"));
  EXPECT_THAT(explanation(cluster, "root"),
              HasSubstr("rack-3 would end at 62ms, past the deadline of 50ms (at best, there or beyond it)"));
}

TEST(Pruning, ABusySubtreeIsNotAskedUntilItIsFree) {
  Cluster cluster(racks());
  for (int box = 0; box < 4; ++box) occupy(cluster, fmt::format("box-0-{}", box));
  cluster.advance(450ms);
  Count<Offer> offers(cluster);
  EXPECT_THAT(nodes_of(cluster.run("root", spin("5ms", "50ms"))), ElementsAre("box-1-0"));
  EXPECT_EQ(offers.take(), 2);
  EXPECT_THAT(nodes_of(cluster.run("root", spin("5ms", "2s"))), ElementsAre("box-0-0"));
}

TEST(Pruning, AnUrgentTaskStillPassesALongQueue) {
  Cluster cluster(racks());
  for (int run = 0; run < 50; ++run) cluster.submit("root", spin("20ms", "5s", "needs: {pu: gpu}"));
  cluster.advance(300ms);
  EXPECT_EQ(outcome(cluster.run("root", spin("5ms", "50ms", "needs: {pu: gpu}"))), "ok");
}

TEST(Pruning, WorkThatEndsEarlyIsToldAtOnce) {
  for (const bool news_is_lost : {false, true}) {
    Cluster cluster(racks());
    const std::string wants_gpu = spin("5ms", "50ms", "needs: {pu: gpu}");
    const std::uint64_t hog = cluster.submit("gpu", spin("50s", "100s"));
    cluster.advance(500ms);
    EXPECT_THAT(outcome(cluster.run("root", wants_gpu)), HasSubstr("at best"));
    cluster.loses = [&](const Message& message) {
      return news_is_lost && std::holds_alternative<Load>(message);
    };
    cluster.request("gpu", Cancel{hog});
    cluster.advance(news_is_lost ? 4500ms : 25ms);
    EXPECT_EQ(outcome(cluster.run("root", wants_gpu)), "ok");
  }
}

TEST(Pruning, NodesThatProvedTooSlowAreSeldomAskedButNotForgotten) {
  Cluster cluster(racks());
  Duration time = 200ms;
  cluster.duration_of = [&](const std::string&, const Task&) { return time; };
  for (int box = 0; box < 16; ++box) {
    for (int run = 0; run < 5; ++run) cluster.run(fmt::format("box-{}-{}", box / 4, box % 4), learned("10s"));
  }
  time = 5ms;
  Count<Offer> offers(cluster);
  for (int run = 0; run < 100; ++run) {
    EXPECT_EQ(cluster.run("root", learned("50ms")).outcome, Outcome::refused);
    cluster.advance(1ms);
  }
  EXPECT_LT(offers.take(), 100 * 20 / 5);
  const Duration limit = cluster.now() + 40s;
  while (cluster.now() < limit && cluster.run("root", learned("50ms")).outcome != Outcome::ok)
    cluster.advance(20ms);
  EXPECT_LT(cluster.now(), limit);
}

TEST(Pruning, BidsGoOnlyWhereTheyCouldWin) {
  Cluster cluster(racks());
  Count<Offer> offers(cluster);
  const RunReport report =
      cluster.run("box-0-0", "{tasks: [{id: t, kind: spin, time: {cpu: 1s, gpu: 100ms}}]}");
  EXPECT_THAT(nodes_of(report), ElementsAre("gpu"));
  EXPECT_EQ(offers.take(), 4 + 4);
}

TEST(Pruning, ASurveyOfALargeTreeIsBoundedButFindsAFreeNode) {
  Cluster cluster(fmt::format(
      "nodes: [{{name: hub, hardware: none}}, {{name: box, parent: hub, count: 100, {}}}]", kOneCpu));
  cluster.duration_of = [](const std::string&, const Task&) { return 2s; };
  Count<Offer> offers(cluster);
  std::vector<std::uint64_t> runs = {cluster.submit("hub", learned(""))};
  cluster.advance(10ms);
  EXPECT_LE(offers.take(), 66);
  while (runs.size() < 100) runs.push_back(cluster.submit("hub", learned("")));
  for (const std::uint64_t run : runs) EXPECT_LT(cluster.wait(run).latency, 3s);
}

TEST(Summaries, OneThatIsLostIsSentAgainAndAnIdleTreeSendsNone) {
  Cluster cluster(racks());
  cluster.kill("gpu");
  cluster.advance(4s);
  cluster.loses = [](const Message& message) { return std::holds_alternative<Summary>(message); };
  cluster.start("gpu");
  cluster.advance(1s);
  const std::string wants_gpu = spin("5ms", "50ms", "needs: {pu: gpu}");
  EXPECT_EQ(cluster.run("box-0-0", wants_gpu).outcome, Outcome::refused);
  Count<Summary> summaries(cluster);
  cluster.advance(500ms);
  EXPECT_EQ(outcome(cluster.run("box-0-0", wants_gpu)), "ok");
  summaries.take();
  cluster.advance(5s);
  EXPECT_EQ(summaries.take(), 0);
}

TEST(Summaries, TheirRateIsBounded) {
  Cluster cluster(
      fmt::format("nodes: [{{name: hub, hardware: none}}, {{name: cam, parent: hub, {}}}]", kOneCpu));
  Count<Summary> summaries(cluster);
  for (int change = 0; change < 999; ++change) {
    cluster.request("cam", Drain{0, change % 2 == 0 ? Drain::Step::begin : Drain::Step::resume});
    cluster.advance(1ms);
  }
  EXPECT_THAT(summaries.take(), AllOf(testing::Gt(0), testing::Le(100)));
  cluster.advance(20ms);
  EXPECT_THAT(outcome(cluster.run("hub", spin("1ms", "50ms"))), HasSubstr("not draining"));
}

TEST(Summaries, KindsPastTheLimitAreStillFound) {
  Cluster cluster(racks(), [](CoreConfig& config) {
    if (config.name != "box-3-3") {
      std::erase_if(config.kinds, [](const KindDescriptor& kind) { return kind.name == "learned"; });
      return;
    }
    for (std::size_t kind = 0; kind < kMostAbilities; ++kind)
      config.kinds.emplace_back().name = fmt::format("a{}", kind);
  });
  EXPECT_THAT(nodes_of(cluster.run("box-0-0", learned("100ms"))), ElementsAre("box-3-3"));
}

}  // namespace
}  // namespace canopy::test
