// What runs again after a fault, and how often.
#include "tests/orchestrator/core/cluster.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

// The tasks go to `near` for as long as it lives, and then to `far`.
const std::string kHub = fmt::format(R"(
nodes:
  - {{name: hub, hardware: none}}
  - {{name: near, parent: hub, {0}, link: {{latency: 1ms, bandwidth: 80Mbit/s}}}}
  - {{name: far, parent: hub, {0}, link: {{latency: 20ms, bandwidth: 80Mbit/s}}}}
  - {{name: aside, parent: hub, {0}, link: {{latency: 40ms, bandwidth: 80Mbit/s}}}}
)",
                                     kOneCpu);

void crash_every_start(Cluster& cluster) {
  cluster.amend_plan = [](const Task&, sim::JobPlan& plan) { plan.status = Finished::Status::crashed; };
}

TEST(Lineage, OnlyWhatWasLostIsComputedAgain) {
  for (const std::string deadline : {"", "deadline: 1min\n"}) {
    SCOPED_TRACE(deadline);
    Cluster cluster(kHub);
    const auto run = cluster.submit("hub", deadline + R"(
outputs: [end]
tasks:
  - {id: safe, kind: effect, time: 1s, output: 50kB, node: aside}
  - {id: first, kind: spin, time: 1s, output: 50kB}
  - {id: second, kind: spin, time: 1s, output: 50kB, after: first}
  - {id: third, kind: spin, time: 5s, output: 50kB, after: second}
  - {id: end, kind: learned, time: 1s, after: [safe, third], node: far})");
    cluster.advance(4s);
    ASSERT_THAT(cluster.starts_of("third"), ElementsAre("near"));
    cluster.kill("near");
    const RunReport report = cluster.wait(run);
    ASSERT_EQ(outcome(report), "ok");
    EXPECT_EQ(report.outputs.at(0).value.size(), 100'000U);
    EXPECT_THAT(attempts_of(report), ElementsAre(1, 2, 2, 2, 1));
    EXPECT_THAT(cluster.log("hub", report.run),
                Contains("retried first near: its output is needed again: lost touch with near"));
  }
}

TEST(Lineage, ASmallOutputIsSafeWithTheOwner) {
  Cluster cluster(kHub);
  const auto run = cluster.submit("hub", R"(tasks: [{id: a, kind: effect, time: 1s, output: 1kB},
                                                    {id: b, kind: spin, time: 5s, after: a}])");
  cluster.advance(2s);
  cluster.kill("near");
  EXPECT_THAT(attempts_of(cluster.wait(run)), ElementsAre(1, 2));
}

TEST(Lineage, ALostOutputOfATaskWithEffectsEndsTheRun) {
  Cluster cluster(kHub);
  const auto run = cluster.submit("hub", R"(tasks: [{id: a, kind: effect, time: 1s, output: 1MB},
                                                    {id: b, kind: spin, time: 5s, after: a}])");
  cluster.advance(2s);
  cluster.kill("near");
  EXPECT_EQ(outcome(cluster.wait(run)), "failed: lost touch with near, and task 'a' may not start twice");
}

TEST(Lineage, ATaskThatWaitsForALostInputGivesUpItsPuAndStillStartsOnce) {
  Cluster cluster(kHub);
  const auto run = cluster.submit("hub", R"(tasks: [{id: a, kind: spin, time: 1s, output: 20MB},
                                                    {id: b, kind: effect, time: 1s, after: a, node: far}])");
  cluster.advance(2s);
  cluster.kill("near");
  const RunReport report = cluster.wait(run);
  EXPECT_EQ(outcome(report), "ok");
  EXPECT_THAT(attempts_of(report), ElementsAre(2, 1));
  EXPECT_THAT(cluster.starts_of("b"), ElementsAre("far"));
}

TEST(Retries, ARetryMustFitWhatIsLeftOfTheDeadline) {
  for (const auto& [deadline, ending] :
       {std::pair("350ms", "ok"), {"150ms", "failed: task 't' crashed on cam"}}) {
    Cluster cluster(alone(kOneCpu));
    cluster.amend_plan = [&](const Task&, sim::JobPlan& plan) {
      if (cluster.starts.size() == 1) plan.status = Finished::Status::crashed;
    };
    const RunReport report = cluster.run("cam", spin("100ms", deadline));
    EXPECT_THAT(outcome(report), StartsWith(ending));
    EXPECT_EQ(cluster.starts.size(), report.outcome == Outcome::ok ? 2U : 1U);
  }
}

TEST(Retries, TheGraphOverridesTheNodeAndTheNodeTheDefault) {
  for (const auto& [of_node, of_graph, starts] :
       {std::tuple("{}", "{}", 3U), {"{crash: 0}", "{loss: 9}", 1U}, {"{crash: 0}", "{crash: 4}", 5U}}) {
    Cluster cluster(alone(fmt::format("{}, retries: {}", kOneCpu, of_node)));
    crash_every_start(cluster);
    const RunReport report =
        cluster.run("cam", fmt::format("retries: {}\ntasks: [{{id: t, kind: noop}}]", of_graph));
    EXPECT_THAT(outcome(report), StartsWith("failed: task 't' crashed on cam: as simulated"));
    EXPECT_EQ(report.tasks[0].attempts, starts);
    EXPECT_EQ(cluster.starts.size(), starts);
  }
}

TEST(Retries, CrashesAndLostNodesAreCountedApart) {
  for (const int losses : {0, 1}) {
    Cluster cluster(kHub);
    cluster.amend_plan = [&](const Task&, sim::JobPlan& plan) {
      if (cluster.starts.size() == 1) plan = {.status = Finished::Status::crashed};
    };
    const auto run = cluster.submit(
        "hub",
        fmt::format("retries: {{crash: 1, loss: {}}}\ntasks: [{{id: t, kind: spin, time: 9s}}]", losses));
    cluster.advance(1s);
    cluster.kill("near");
    const RunReport report = cluster.wait(run);
    EXPECT_EQ(outcome(report), losses == 0 ? "failed: lost touch with near" : "ok");
    EXPECT_EQ(report.tasks[0].attempts, 2U + losses);
  }
}

TEST(Retries, ATaskWithEffectsThatCrashesIsNotStartedAgain) {
  Cluster cluster(alone(kOneCpu));
  crash_every_start(cluster);
  EXPECT_THAT(outcome(cluster.run("cam", "tasks: [{id: t, kind: effect}]")),
              HasSubstr("may not start twice"));
  EXPECT_EQ(cluster.starts.size(), 1U);
}

TEST(Confinement, WhyAConfinedTaskFailedStaysWithItsHost) {
  Cluster cluster(kSite);
  cluster.amend_plan = [](const Task&, sim::JobPlan& plan) { plan.status = Finished::Status::failed; };
  EXPECT_EQ(outcome(cluster.run("cloud", spin("1ms", "", "within: cam"))),
            "failed: task 't' failed on cam: it has `within`, so the cause is only in its host's log");
  EXPECT_THAT(outcome(cluster.run("cam", spin("1ms", "", "within: cam"))), HasSubstr("as simulated"));
}

TEST(Confinement, DataOnItsWayToALostParentDoesNotGoToTheStandby) {
  Cluster cluster(fmt::format(R"(
nodes:
  - {{name: cloud, hardware: none}}
  - {{name: lab, parent: cloud, {0}}}
  - {{name: cam, parent: lab, standby: [cloud], {0}, link: {{latency: 1ms, bandwidth: 8Mbit/s}}}}
)",
                              kOneCpu));
  cluster.submit("cam", R"(tasks: [{id: a, kind: spin, time: 1ms, output: 9MB, node: cam, within: lab},
                                   {id: b, kind: noop, after: a, node: lab, within: lab}])");
  cluster.advance(1s);
  ASSERT_GT(cluster.bytes_sent["cam>lab"], 0U);
  cluster.inject("lab", {.kind = sim::Fault::Kind::leave});
  cluster.advance(20s);
  EXPECT_EQ(outcome(cluster.run("cloud", spin("1ms", "1s", "node: cam"))), "ok");
  EXPECT_EQ(cluster.bytes_sent["cam>cloud"], 0U);
}

TEST(Timeouts, AHungTaskEndsItsRunAndFreesItsPuEvenIfItNeverStops) {
  for (const bool stubborn : {false, true}) {
    Cluster cluster(alone(kOneCpu));
    cluster.amend_plan = [&](const Task& task, sim::JobPlan& plan) {
      if (task.timeout) plan = {.work = 100h, .ignores_cancellation = stubborn};
    };
    const RunReport report = cluster.run("cam", spin("1s", "", "timeout: 2s"));
    EXPECT_EQ(outcome(report), "failed: task 't' timed out on cam after 2s");
    EXPECT_EQ(report.latency, 2s);
    EXPECT_EQ(cluster.run("cam", spin("1s", "")).latency, stubborn ? 6s : 1s);
  }
}

TEST(Timeouts, ATaskWithADeadlineCannotHangForEver) {
  for (const auto& [graph, ending] :
       {std::pair(spin("10ms", "100ms"), "late: given up after 1.1s"),
        {spin("10ms", "", "deadline: 100ms"),
         "failed: task 't' timed out on cam after 60s, far past its deadline"}}) {
    Cluster cluster(alone(kOneCpu));
    cluster.amend_plan = [](const Task& task, sim::JobPlan& plan) {
      if (task.kind == "spin") plan = {.work = 100h, .ignores_cancellation = true};
    };
    EXPECT_THAT(outcome(cluster.run("cam", graph)), StartsWith(ending));
    cluster.advance(6s);
    EXPECT_EQ(outcome(cluster.run("cam", "{deadline: 10ms, tasks: [{id: t, kind: noop}]}")), "ok");
  }
}

}  // namespace
}  // namespace canopy::test
