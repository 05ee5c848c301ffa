#include <set>

#include "tests/orchestrator/core/trees.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

const std::string kClinic = fmt::format(R"(
nodes:
  - {{name: cloud, hardware: none}}
  - {{name: clinic, parent: cloud, private: true, hardware: none, link: {{latency: 1ms}}}}
  - {{name: secret-ward, parent: clinic, hardware: none}}
  - name: secret-box
    parent: secret-ward
    count: 2
    hardware: {{components: [{{name: secret-pu, kind: cpu}}]}}
  - {{name: other, parent: cloud, {}, link: {{latency: 5ms}}}}
)",
                                        kOneGpu);

TEST(Privacy, ASubtreeWorksForThoseAboveAsOneNode) {
  Cluster cluster(kClinic);
  const RunReport report = cluster.run("cloud", R"({deadline: 160ms, tasks: [
      {id: a, kind: spin, time: 100ms, needs: {pu: cpu}, output: 100kB},
      {id: b, kind: spin, time: 100ms, needs: {pu: cpu}, output: 100kB},
      {id: c, kind: spin, time: 1ms, after: [a, b]}]})");
  EXPECT_EQ(outcome(report), "ok");
  EXPECT_THAT(nodes_of(report), Each("clinic"));
  for (const TaskReport& task : report.tasks) EXPECT_EQ(task.pu, "");
  EXPECT_THAT(explanation(cluster, "cloud"), AllOf(HasSubstr("clinic was chosen"), Not(HasSubstr("secret"))));
  EXPECT_THAT(nodes_of(cluster.run("cloud", spin("100ms", "", "within: clinic"))), ElementsAre("clinic"));
  EXPECT_THAT(nodes_of(cluster.run("clinic", spin("1ms", "1s"))), ElementsAre(HasSubstr("secret-box")));
}

TEST(Privacy, RoutesShowNoDepthAndStillCarryData) {
  // Every chain crosses the boundary both ways, and passes between two nodes inside.
  for (const char* owner : {"cloud", "other", "clinic", "secret-ward", "secret-box-0"}) {
    Cluster cluster(kClinic, [](CoreConfig& config) {
      const char* lacks = config.name == "secret-box-0" ? "learned" : "spin";
      if (config.name.starts_with("secret"))
        std::erase_if(config.kinds, [&](auto& kind) { return kind.name == lacks; });
    });
    std::size_t longest = 0;
    cluster.sees = [&](const std::string& from, const std::string& to, const Envelope& envelope) {
      if (from != "clinic" || to != "cloud") return;
      longest = std::max(longest, envelope.trace.size());
      if (const auto* offer = std::get_if<Offer>(&envelope.message))
        longest = std::max(longest, offer->way_back.size());
      if (const auto* answer = std::get_if<Answer>(&envelope.message); answer != nullptr && answer->placement)
        longest = std::max(longest, answer->placement->route.size());
      // Less the two hops from `other` to `clinic`.
      if (const auto* deliver = std::get_if<Deliver>(&envelope.message);
          deliver != nullptr && deliver->route.size() > 2)
        longest = std::max(longest, deliver->route.size() - 2);
    };
    const std::string text(50'000, 'x');
    for (const std::string deadline : {"deadline: 2s,", ""}) {
      const RunReport report = cluster.run(owner, "{" + deadline + R"( inputs: [in], outputs: [e], tasks: [
          {id: a, kind: spin, time: 50ms, after: [in], needs: {pu: gpu}},
          {id: b, kind: spin, time: 50ms, after: [a], needs: {pu: cpu}},
          {id: c, kind: learned, time: 50ms, after: [b]},
          {id: d, kind: spin, time: 50ms, after: [c], needs: {pu: gpu}},
          {id: e, kind: learned, time: 50ms, after: [d]}]})",
                                           {{"in", Value(text)}});
      ASSERT_EQ(outcome(report), "ok") << owner;
      EXPECT_LT(report.latency, 900ms) << "nothing had to be asked for again";
      EXPECT_TRUE(report.outputs.at(0).value.text() == text);
    }
    EXPECT_EQ(longest, 1) << owner;
  }
}

TEST(Privacy, ReasonsAndStatusNameNothingInside) {
  Cluster cluster(kClinic);
  EXPECT_THAT(outcome(cluster.run("cloud", spin("1ms", "1s", "needs: {cores: 2, pu: cpu}"))),
              AllOf(HasSubstr("clinic cannot run it"), Not(HasSubstr("secret"))));
  cluster.duration_of = [](const std::string&, const Task& task) { return task.id == "a" ? 200ms : 1ms; };
  EXPECT_THAT(outcome(cluster.run("cloud", R"({deadline: 100ms, tasks: [{id: a, kind: learned, time: 1ms},
                                                {id: b, kind: learned, time: 1ms, after: [a]}]})")),
              HasSubstr("had not started on clinic"));
  cluster.kill("secret-ward");
  cluster.advance(4s);
  EXPECT_THAT(status(cluster, "cloud"), ElementsAre("cloud<:up", "clinic<cloud:up", "other<cloud:up"));
  EXPECT_THAT(status(cluster, "clinic"), ElementsAre("clinic<cloud:up", "secret-ward<clinic:lost"));
}

TEST(Privacy, APinFromAboveCannotTellANameInsideFromNoName) {
  // The plain search asks the private node whatever its summary says.
  for (const bool plain : {false, true}) {
    Cluster cluster(kClinic, {}, {.plain_search = plain});
    for (const std::string pin : {"node: secret-box-0", "within: secret-ward", "pu: secret-pu"}) {
      std::string real = outcome(cluster.run("cloud", spin("1ms", "1s", pin)));
      const std::string made_up = std::string(pin).replace(pin.find("secret"), 6, "absent");
      for (std::size_t at = 0; (at = real.find("secret")) != std::string::npos;)
        real.replace(at, 6, "absent");
      EXPECT_EQ(real, outcome(cluster.run("cloud", spin("1ms", "1s", made_up))));
      EXPECT_THAT(real, HasSubstr("refused"));
    }
  }
}

TEST(Privacy, APinToANodeInsideNeverLeaves) {
  Cluster cluster(kClinic);
  Count<Offer> offers(cluster);
  EXPECT_EQ(cluster.run("clinic", spin("2s", "1s", "node: secret-box-1")).outcome, Outcome::refused);
  EXPECT_EQ(offers.take(), 2);
}

TEST(Privacy, FramesAreReportedAsThePrivateNodes) {
  Cluster cluster(kClinic, [](CoreConfig& config) {
    if (config.name != "secret-box-0") return;
    config.streams.push_back({"fits", 5, 0, Cluster::graph(spin("1ms", "10ms"))});
    config.streams.push_back({"too-slow", 5, 0, Cluster::graph(spin("20ms", "10ms"))});
  });
  cluster.request("cloud", Watch{});
  cluster.advance(2s);
  std::set<Outcome> outcomes;
  for (const Message& reply : cluster.replies) {
    if (std::holds_alternative<Welcome>(reply)) continue;
    const auto& frame = std::get<FrameReport>(reply);
    outcomes.insert(frame.report.outcome);
    const TaskReport& task = frame.report.tasks.at(0);
    EXPECT_EQ(frame.node, "clinic");
    EXPECT_THAT(frame.report.reason + task.node + task.pu, Not(HasSubstr("secret")));
  }
  EXPECT_THAT(outcomes, ElementsAre(Outcome::ok, Outcome::refused));
}

}  // namespace
}  // namespace canopy::test
