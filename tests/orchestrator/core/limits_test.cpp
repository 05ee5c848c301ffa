#include <algorithm>

#include "tests/orchestrator/core/cluster.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

// server - {cam, box}. The cam has no PUs, so its work goes up.
std::string site_with(const std::string& server_limits) {
  return fmt::format(
      "nodes: [{{name: server, {0}, limits: {{{1}}}}}, {{name: cam, parent: server, hardware: none}}, "
      "{{name: box, parent: server, {0}}}]",
      kOneCpu, server_limits);
}

std::string error_in(const std::string& limits) {
  return error_of(
      read_topology(Yaml::parse("nodes:\n- name: n\n  limits: {" + limits + "}", "site").value()));
}

std::map<std::string, int> outcomes_of_burst(Cluster& cluster, const std::string& node,
                                             const std::string& graph, int count) {
  std::vector<std::uint64_t> runs(count);
  for (std::uint64_t& run : runs) run = cluster.submit(node, graph);
  std::map<std::string, int> outcomes;
  for (const std::uint64_t run : runs) ++outcomes[outcome(cluster.wait(run))];
  return outcomes;
}

TEST(Limits, AreReadFromTheTopology) {
  const Yaml map =
      Yaml::parse(
          "{runs: 1, tasks: 2, inputs: 3kB, cache: 4kB, children: 5, graph_tasks: 6, payload: 7kB, nesting: "
          "8, "
          "client_rate: 9Hz, peer_rate: 10, results: 11kB, detached: 12, kept_runs: 13, kept_results: 14kB, "
          "patience: 15s}",
          "limits")
          .value();
  const Limits read = read_limits(map);
  EXPECT_THAT(
      (std::vector<std::uint64_t>{read.runs, read.tasks, read.input_bytes, read.cache_bytes, read.children,
                                  read.graph_tasks, read.payload, read.nesting, read.result_bytes,
                                  read.detached_runs, read.kept_runs, read.kept_bytes}),
      ElementsAre(1, 2, 3000, 4000, 5, 6, 7000, 8, 11'000, 12, 13, 14'000));
  EXPECT_EQ(std::tuple(read.client_rate, read.peer_rate, read.patience),
            std::tuple(9.0, 10.0, Duration(15s)));
  EXPECT_EQ(Limits().graph_tasks, kMostTasks);
  EXPECT_EQ(Limits().payload, kLargestValue);
}

TEST(Limits, TooLowOrTooHighIsAnErrorInTheFile) {
  EXPECT_EQ(error_in("payload: 10B"), "site:3:21: 'payload' must be from 1kB to 1GiB");
  EXPECT_THAT(error_in("payload: 3GB"), HasSubstr("from 1kB to 1GiB"));
  EXPECT_THAT(error_in("client_rate: 0"), HasSubstr("at least 1Hz"));
  EXPECT_THAT(error_in("graph_tasks: 1000001"), HasSubstr("1000000"));
  EXPECT_THAT(error_in("runs: 0"), HasSubstr("site:3:18: "));
  EXPECT_THAT(error_in("nestng: 3"), HasSubstr("did you mean 'nesting'"));
}

TEST(Limits, AGraphPastItsSizeIsRefusedAndAPeersGoesElsewhere) {
  Cluster cluster(site_with("graph_tasks: 2"));
  const std::string two = "{deadline: 1s, tasks: [{id: a, kind: noop}, {id: b, kind: noop}";
  const std::string three = two + ", {id: c, kind: noop}]}";
  EXPECT_EQ(outcome(cluster.run("server", two + "]}")), "ok");
  EXPECT_EQ(outcome(cluster.run("server", three)),
            "refused: server has a limit of 2 tasks in a graph, and this one has 3");
  EXPECT_THAT(nodes_of(cluster.run("cam", three)), ElementsAre("box", "box", "box"));
}

TEST(Limits, APayloadPastItsSizeIsRefusedOrFailsItsTask) {
  Cluster cluster(site_with("payload: 100kB"));
  const std::string graph =
      "{deadline: 9s, inputs: [x], tasks: [{id: t, kind: spin, time: 1ms, output: 1B, after: x}]}";
  const auto input = [](std::size_t size) {
    return std::vector<NamedValue>{{"x", Value(std::string(size, 'p'))}};
  };
  EXPECT_EQ(outcome(cluster.run("server", graph, input(100'000))), "ok");
  EXPECT_EQ(outcome(cluster.run("server", graph, input(200'000))),
            "refused: server has a payload limit of 100kB, and an input has 200kB");
  EXPECT_THAT(nodes_of(cluster.run("cam", graph, input(200'000))), ElementsAre("box"));
  EXPECT_THAT(outcome(cluster.run("server", spin("1ms", "1s", "output: 200kB, node: server"))),
              HasSubstr("larger than the limit of 100kB"));
}

TEST(Limits, AClientPastItsRateIsRefusedButMayStillCancel) {
  Cluster cluster(site_with("client_rate: 10Hz"));
  const auto lasting = cluster.submit("server", spin("1h", ""));
  const std::string refusal = "server has a rate limit of 10 requests a second from one client";
  EXPECT_EQ(outcomes_of_burst(cluster, "server", spin("1us", "1s"), 30),
            (std::map<std::string, int>{{"ok", 9}, {"refused: " + refusal, 21}}));
  cluster.request("server", StatusRequest{77});
  cluster.request("server", Cancel{lasting});
  EXPECT_EQ(cluster.wait(lasting).outcome, Outcome::cancelled);
  EXPECT_EQ(std::get<RequestError>(cluster.replies.back()).cause, refusal);
  cluster.advance(500ms);
  EXPECT_EQ(outcomes_of_burst(cluster, "server", spin("1us", "1s"), 30)["ok"], 5);
}

TEST(Limits, APeerPastItsRateIsRefusedAndTheOthersAreServed) {
  Cluster cluster(site_with("peer_rate: 10Hz"));
  const std::string graph = spin("1us", "1s", "node: server");
  std::map<std::string, int> outcomes = outcomes_of_burst(cluster, "cam", graph, 30);
  EXPECT_EQ(outcomes["ok"], 10);
  outcomes.erase("ok");
  for (const auto& [refusal, count] : outcomes)
    EXPECT_THAT(refusal, HasSubstr("rate limit of 10 offers a second"));
  EXPECT_EQ(outcome(cluster.run("box", graph)), "ok");
}

TEST(Limits, BackgroundWorkWaitsOutAPeersRate) {
  Cluster cluster(site_with("peer_rate: 10Hz"));
  EXPECT_EQ(outcomes_of_burst(cluster, "cam", spin("1ms", "", "node: server"), 30),
            (std::map<std::string, int>{{"ok", 30}}));
}

TEST(Limits, EachFrameOfAnOverloadedStreamIsAccountedFor) {
  constexpr std::uint64_t kFrames = 500;
  Cluster cluster(alone(kOneCpu), [&](CoreConfig& config) {
    config.streams.push_back({"s", 100, 0, Cluster::graph(spin("100ms", "250ms")), kFrames});
  });
  cluster.request("cam", Watch{});
  cluster.advance(10s);
  std::map<std::uint64_t, Outcome> frames;
  for (const Message& reply : cluster.replies) {
    const auto* frame = std::get_if<FrameReport>(&reply);
    if (frame == nullptr) continue;
    EXPECT_TRUE(frames.emplace(frame->frame, frame->report.outcome).second) << frame->frame;
    EXPECT_EQ(frame->report.reason.empty(), frame->report.outcome == Outcome::ok) << frame->frame;
  }
  // The watch begins when the node has settled.
  for (std::uint64_t frame = 200; frame < kFrames; ++frame) EXPECT_TRUE(frames.contains(frame)) << frame;
  EXPECT_GT(std::ranges::count_if(frames, [](const auto& entry) { return entry.second == Outcome::ok; }), 25);
}

}  // namespace
}  // namespace canopy::test
