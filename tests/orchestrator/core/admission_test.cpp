#include "tests/orchestrator/core/cluster.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;

std::shared_ptr<const Graph> tiny_tasks(int count, Duration deadline) {
  Graph graph{.deadline = deadline};
  graph.tasks.reserve(count);
  for (int task = 0; task < count; ++task)
    graph.tasks.push_back({.id = std::to_string(task), .kind = "spin", .time = 1us});
  return std::make_shared<const Graph>(std::move(graph));
}

std::size_t tasks_on(const std::string& pu, const RunReport& report) {
  return std::ranges::count(report.tasks, pu, &TaskReport::pu);
}

TEST(Admission, KeepsTinyTasksOnOnePuWhileTheDeadlineAllows) {
  Cluster cluster(alone(kTwoCpus));
  const RunReport easy = cluster.wait(cluster.submit("cam", tiny_tasks(2000, 1s)));
  EXPECT_EQ(outcome(easy), "ok");
  EXPECT_EQ(tasks_on(easy.tasks[0].pu, easy), 2000U);

  // Each is taken to need up to 5us.
  const RunReport tight = cluster.wait(cluster.submit("cam", tiny_tasks(2000, 7ms)));
  EXPECT_EQ(outcome(tight), "ok");
  EXPECT_NEAR(tasks_on("cpu0", tight), 1000, 10);
}

TEST(Admission, AnUrgentRunGoesWhereItMakesNoQueuedRunLate) {
  Cluster cluster(alone(kTwoCpus));
  const std::array queued = {cluster.submit("cam", spin("10ms", "100ms", "pu: cpu0")),
                             cluster.submit("cam", spin("75ms", "100ms", "pu: cpu0")),
                             cluster.submit("cam", spin("15ms", "200ms", "pu: cpu1")),
                             cluster.submit("cam", spin("75ms", "200ms", "pu: cpu1"))};
  const auto pinned = cluster.submit("cam", spin("20ms", "50ms", "pu: cpu0"));
  const RunReport free = cluster.run("cam", spin("20ms", "50ms"));
  EXPECT_EQ(cluster.wait(pinned).outcome, Outcome::refused);
  EXPECT_EQ(outcome(free), "ok");
  EXPECT_EQ(free.tasks[0].pu, "cpu1");
  for (const std::uint64_t run : queued) EXPECT_EQ(outcome(cluster.wait(run)), "ok");
}

}  // namespace
}  // namespace canopy::test
