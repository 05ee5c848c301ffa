#include <algorithm>

#include "tests/orchestrator/core/cluster.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

constexpr std::uint64_t kObserver = 7;

std::map<std::string, NodeActivity> observe(Cluster& cluster, const std::string& node,
                                            std::uint64_t observer = kObserver) {
  cluster.replies.clear();
  cluster.request(node, StatusRequest{0, true, observer, true});
  cluster.advance(50ms);
  std::map<std::string, NodeActivity> activities;
  for (const Message& message : cluster.replies) {
    if (const auto* reply = std::get_if<StatusReply>(&message)) {
      for (const NodeActivity& activity : reply->activities) activities[activity.node] = activity;
    }
  }
  return activities;
}

double milliseconds(Duration time) { return 1000 * to_seconds(time); }

TEST(Timings, AreOnlyInReportsThatAskForThem) {
  Cluster cluster(alone(kOneCpu));
  EXPECT_THAT(cluster.run("cam", spin("5ms", "1s")).timings, IsEmpty());
}

TEST(Timings, OfRemoteTasksAreTrueThoughClocksDifferByHours) {
  Cluster cluster(kSite, {}, {.timed = true});
  const Duration release = cluster.now();
  const RunReport report = cluster.run("cam", R"(
deadline: 1s
tasks:
  - {id: last, kind: spin, time: 3ms, after: first, node: near}
  - {id: first, kind: spin, time: 20ms, node: cloud}
)");
  ASSERT_THAT(report.timings, SizeIs(2));
  for (std::size_t index = 0; index < 2; ++index) {
    const TaskTiming& timing = report.timings[index];
    EXPECT_EQ(report.tasks[timing.task].id, cluster.starts[index].task);
    EXPECT_NEAR(milliseconds(timing.start), milliseconds(cluster.starts[index].at - release), 0.1);
    EXPECT_NEAR(milliseconds(timing.end - timing.start), index == 0 ? 20 : 3, 0.01);
    EXPECT_EQ(timing.predicted_alone, index == 0 ? 20ms : 3ms);
  }
  EXPECT_NEAR(milliseconds(*report.timings[0].predicted_end), milliseconds(report.timings[0].end), 1);
}

TEST(Timings, ShowAWaitAndAnOverrun) {
  Cluster cluster(alone(kOneCpu), {}, {.timed = true});
  cluster.duration_of = [](const std::string&, const Task&) { return 30ms; };
  cluster.submit("cam", spin("10ms", "1s"));
  const TaskTiming second = cluster.run("cam", spin("10ms", "1s")).timings.at(0);
  EXPECT_EQ(second.start - second.ready, 30ms);
  EXPECT_EQ(second.end, 60ms);
  EXPECT_EQ(second.predicted_end, 20ms);
}

TEST(Activity, HasTotalsFromTheStartButRecordsOnlyWhileObserved) {
  Cluster cluster(alone(kOneCpu));
  cluster.run("cam", spin("4ms", "1s"));
  const NodeActivity first = observe(cluster, "cam").at("cam");
  EXPECT_THAT(first.outcomes, ElementsAre(1, 0, 0, 0, 0));
  EXPECT_EQ(first.latencies.at(5), 1);  // up to 5ms
  EXPECT_EQ(first.pus.at(0).busy, 4ms);
  EXPECT_EQ(first.pus.at(0).tasks_ended, 1);
  EXPECT_THAT(first.hardware, HasSubstr("cpu0"));
  EXPECT_THAT(first.tasks, IsEmpty());

  cluster.run("cam", spin("4ms", "1s"));
  EXPECT_THAT(observe(cluster, "cam").at("cam").tasks, SizeIs(1));
  EXPECT_THAT(observe(cluster, "cam").at("cam").tasks, IsEmpty());

  cluster.advance(11s);
  EXPECT_THAT(observe(cluster, "cam", 0).at("cam").tasks, IsEmpty());
  cluster.run("cam", spin("4ms", "1s"));
  const NodeActivity later = observe(cluster, "cam").at("cam");
  EXPECT_THAT(later.tasks, IsEmpty());
  EXPECT_EQ(later.outcomes[0], 3);
}

TEST(Activity, TellsEachObserverEverythingOnce) {
  Cluster cluster(alone(kOneCpu));
  observe(cluster, "cam", 1);
  observe(cluster, "cam", 2);
  cluster.run("cam", spin("1ms", "1s"));
  EXPECT_THAT(observe(cluster, "cam", 1).at("cam").runs, SizeIs(1));
  cluster.run("cam", spin("1ms", "1s"));
  EXPECT_THAT(observe(cluster, "cam", 2).at("cam").runs, SizeIs(2));
  EXPECT_THAT(observe(cluster, "cam", 1).at("cam").runs, SizeIs(1));
}

TEST(Activity, JoinsARemoteTaskToItsOwnersRun) {
  Cluster cluster(kSite);
  observe(cluster, "cloud");
  const RunReport report = cluster.run("cam", spin("5ms", "1s", "node: far"));
  cluster.submit("near", spin("1s", ""));
  const auto nodes = observe(cluster, "cloud");
  const TaskRecord& task = nodes.at("far").tasks.at(0);
  EXPECT_EQ(std::pair(task.owner, task.run), std::pair(nodes.at("cam").incarnation, report.run));
  EXPECT_EQ(nodes.at("cam").runs.at(0).explanation.candidates.back().node, "far");
  EXPECT_EQ(nodes.at("far").parent_round_trip, 8ms);
  EXPECT_EQ(nodes.at("near").open_runs, 1);
  EXPECT_TRUE(nodes.at("near").tasks.at(0).running);
}

TEST(Activity, KeepsAnEarlierMissThroughAFloodAndCountsWhatItDrops) {
  Cluster cluster(alone(kOneCpu));
  EXPECT_EQ(cluster.run("cam", spin("50ms", "10ms")).outcome, Outcome::refused);
  EXPECT_THAT(observe(cluster, "cam").at("cam").runs, SizeIs(1));
  constexpr std::size_t kFlood = 3000;
  for (std::size_t run = 0; run < kFlood; ++run) cluster.run("cam", spin("1us", "1s"));
  const NodeActivity flooded = observe(cluster, "cam").at("cam");
  EXPECT_GT(flooded.omitted, 0);
  EXPECT_EQ(flooded.tasks.size() + flooded.runs.size() + flooded.omitted, 2 * kFlood);
  EXPECT_EQ(observe(cluster, "cam", 99).at("cam").runs.at(0).explanation.outcome, Outcome::refused);
}

TEST(Activity, OfAPrivateSubtreeShowsOnlyFromWithin) {
  Cluster cluster(kSite, [](CoreConfig& config) { config.is_private = config.name == "site"; });
  const auto from_above = observe(cluster, "cloud");
  ASSERT_THAT(from_above, SizeIs(1));
  EXPECT_TRUE(from_above.contains("cloud"));
  EXPECT_THAT(observe(cluster, "site"), SizeIs(4));
}

}  // namespace
}  // namespace canopy::test
