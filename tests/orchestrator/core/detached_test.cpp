#include "tests/orchestrator/core/cluster.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

const std::string kChain = R"(
inputs: [x]
outputs: [c]
tasks:
  - {id: a, kind: effect, time: 1s, after: x, node: far}
  - {id: b, kind: learned, time: 5s, after: [a, x], node: far}
  - {id: c, kind: effect, time: 1s, after: [a, b]})";

void restart(Cluster& cluster, const std::string& node, Duration down) {
  cluster.kill(node);
  cluster.advance(down);
  cluster.start(node);
}

TEST(Detached, ResumesWithoutRepeatingWhatHadFinished) {
  Cluster cluster(kSite);
  const std::string input(30'000, 'x');
  const RunId run = cluster.detach("cam", kChain, {{"x", Value(input)}}).value();
  cluster.advance(3s);
  // The only copy of a's output is then the journal's, and the node that b needs is not back at once.
  cluster.kill("far");
  restart(cluster, "cam", 10s);
  cluster.advance(20s);
  cluster.start("far");

  const RunReport report = cluster.attach("cam", run);
  ASSERT_EQ(outcome(report), "ok");
  EXPECT_EQ(report.outputs.at(0).value.text(), input + input + input);
  EXPECT_THAT(attempts_of(report), ElementsAre(1, 2, 1));
  EXPECT_EQ(cluster.starts.size(), 4U);
  EXPECT_GT(report.latency, 39s);
  EXPECT_THAT(cluster.log("cam", run), Contains("resumed  : cam restarted, with 1 of 3 tasks finished"));

  restart(cluster, "cam", 1s);
  EXPECT_EQ(cluster.attach("cam", run).outputs.at(0).value.size(), 3 * input.size());
  EXPECT_EQ(cluster.log("cam", run).back(), "ended  : ok");
  EXPECT_GT(cluster.run("cam", spin("1ms", "")).run, run);
}

TEST(Detached, WhenEverTheOwnerDiesNothingStartsTwiceThatMayNot) {
  int finished = 0;
  for (Duration death = 0s; death < 400ms; death += 7ms) {
    SCOPED_TRACE(format_duration(death));
    Cluster cluster(kSite, {}, {.seed = static_cast<std::uint64_t>(death.count()), .sync_time = 50ms});
    const RunId run =
        cluster
            .detach("cam", R"(tasks: [{id: a, kind: effect, time: 20ms, output: 30kB, node: near},
                                                    {id: b, kind: spin, time: 90ms, after: a},
                                                    {id: c, kind: spin, time: 20ms, after: b, retry: never}])")
            .value();
    cluster.advance(death);
    restart(cluster, "cam", 100ms);
    const RunReport report = cluster.attach("cam", run);
    finished += report.outcome == Outcome::ok ? 1 : 0;
    if (report.outcome != Outcome::ok) {
      EXPECT_THAT(outcome(report),
                  testing::MatchesRegex("failed: cam restarted, and task '[ac]' may not start twice"));
    }
    EXPECT_LE(cluster.starts_of("a").size(), 1U);
    EXPECT_LE(cluster.starts_of("c").size(), 1U);
  }
  EXPECT_GT(finished, 10);
  EXPECT_LT(finished, 55);
}

TEST(Detached, TheDeadlineCountsFromTheSubmissionAcrossARestart) {
  for (const auto& [down, ending, starts] :
       {std::tuple(2s, "ok", 3U), {9s, "late: cam restarted; then given up", 2U}}) {
    Cluster cluster(alone(kOneCpu));
    const RunId run = cluster
                          .detach("cam", R"({deadline: 8s, tasks: [{id: a, kind: spin, time: 1s},
                                                                   {id: b, kind: spin, time: 2s, after: a}]})")
                          .value();
    cluster.advance(2s);
    restart(cluster, "cam", down);
    EXPECT_THAT(outcome(cluster.attach("cam", run)), StartsWith(ending));
    EXPECT_EQ(cluster.starts.size(), starts);
  }
}

TEST(Detached, ARunThatItsOwnerKeepsDyingWithWaitsAndCanBeCancelled) {
  for (const bool is_cancelled : {false, true}) {
    Cluster cluster(alone(kOneCpu));
    const RunId run = cluster.detach("cam", spin("5s", "")).value();
    for (int death = 0; death < 4; ++death) {
      cluster.advance(200ms);
      restart(cluster, "cam", 1s);
    }
    cluster.advance(25s);
    EXPECT_EQ(cluster.starts.size(), 4U);
    EXPECT_THAT(cluster.log("cam", run).back(), HasSubstr("resumed 3 times and finished no task"));
    EXPECT_EQ(cluster.attach("cam", run, is_cancelled).outcome,
              is_cancelled ? Outcome::cancelled : Outcome::ok);
    cluster.advance(10s);
    EXPECT_EQ(cluster.starts.size(), is_cancelled ? 4U : 5U);
  }
}

TEST(Detached, ARunThatGetsOnBetweenRestartsNeverWaits) {
  Cluster cluster(alone(kOneCpu));
  std::string chain = "tasks:\n  - {id: t0, kind: spin, time: 1500ms}\n";
  for (int task = 1; task < 7; ++task)
    chain += fmt::format("  - {{id: t{}, kind: spin, time: 1500ms, after: t{}}}\n", task, task - 1);
  const RunId run = cluster.detach("cam", chain).value();
  for (int death = 0; death < 5; ++death) {
    cluster.advance(2800ms);
    restart(cluster, "cam", 1s);
  }
  EXPECT_LT(cluster.attach("cam", run).latency, 25s);
  EXPECT_THAT(cluster.log("cam", run), Not(Contains(StartsWith("warning"))));
}

TEST(Detached, ANodeThatDoesNotComeBackIsWaitedForOnlySoLong) {
  Cluster cluster(kSite, [](CoreConfig& config) { config.limits.patience = 20s; });
  const RunId run = cluster.detach("cam", spin("5s", "", "node: far")).value();
  cluster.advance(1s);
  cluster.kill("far");
  const RunReport report = cluster.attach("cam", run);
  EXPECT_THAT(outcome(report), StartsWith("failed: lost touch with far; then no PU can take task 't'"));
  EXPECT_GT(report.latency, 20s);
  EXPECT_LT(report.latency, 30s);
}

TEST(Detached, AFullDiskRefusesNewRunsAndHoldsBackOnlyWhatMayNotStartTwice) {
  Cluster cluster(alone(kOneCpu));
  const RunId run =
      cluster
          .detach("cam", R"(tasks: [{id: a, kind: spin, time: 1s}, {id: b, kind: spin, time: 1s, after: a},
                                                  {id: c, kind: effect, after: b}])")
          .value();
  cluster.set_disk_full("cam", true);
  EXPECT_STREQ(cluster.detach("cam", spin("1ms", "")).error().what(),
               "refused: cam cannot journal the run: the disk is full");
  cluster.advance(10s);
  EXPECT_EQ(cluster.starts.size(), 2U);
  EXPECT_EQ(outcome(cluster.run("cam", spin("1ms", "10ms"))), "ok");
  cluster.set_disk_full("cam", false);
  EXPECT_EQ(outcome(cluster.attach("cam", run)), "ok");
  EXPECT_THAT(cluster.log("cam", run), Contains(HasSubstr("could not be journalled")));
}

TEST(Detached, AnEndThatFindsTheDiskFullIsToldAndStoredLater) {
  Cluster cluster(alone(kOneCpu));
  const RunId run = cluster.detach("cam", spin("1s", "")).value();
  cluster.set_disk_full("cam", true);
  EXPECT_EQ(outcome(cluster.attach("cam", run)), "ok");
  EXPECT_EQ(outcome(cluster.attach("cam", run)), "ok");
  cluster.set_disk_full("cam", false);
  cluster.advance(2s);
  restart(cluster, "cam", 1s);
  EXPECT_EQ(outcome(cluster.attach("cam", run)), "ok");
  EXPECT_EQ(cluster.starts.size(), 1U);
}

TEST(Detached, ASlowDiskHoldsUpNoOtherRun) {
  Cluster cluster(alone(kTwoCpus), {}, {.sync_time = 20s});
  ASSERT_TRUE(cluster.detach("cam", "tasks: [{id: a, kind: effect}]"));
  EXPECT_EQ(cluster.run("cam", spin("5ms", "10ms")).latency, 5ms);
  EXPECT_EQ(cluster.run("cam", spin("5ms", "")).latency, 5ms);
}

TEST(Detached, ACancelledRunStaysCancelled) {
  Cluster cluster(kSite);
  const RunId run = cluster.detach("cam", spin("1h", "", "node: far")).value();
  cluster.advance(1s);
  EXPECT_EQ(outcome(cluster.attach("cam", run, true)), "cancelled: cancelled on request");
  restart(cluster, "cam", 1s);
  cluster.advance(5s);
  EXPECT_TRUE(cluster.idle());
  EXPECT_EQ(cluster.attach("cam", run).outcome, Outcome::cancelled);
}

TEST(Detached, OnlySoManyAreTakenAndKept) {
  Cluster cluster(alone(kOneCpu), [](CoreConfig& config) {
    config.limits.detached_runs = 3;
    config.limits.kept_runs = 2;
  });
  for (int run = 0; run < 3; ++run) ASSERT_TRUE(cluster.detach("cam", spin("1s", "")));
  EXPECT_THAT(cluster.detach("cam", spin("1s", "")).error().what(), HasSubstr("as many detached runs (3)"));
  cluster.advance(5s);
  restart(cluster, "cam", 1s);
  cluster.request("cam", ListRequest{});
  std::vector<RunId> kept;
  for (const DetachedRun& run : std::get<ListReply>(cluster.replies.back()).runs) kept.push_back(run.run);
  EXPECT_THAT(kept, ElementsAre(2, 3));
  cluster.request("cam", Attach{1, 1});
  EXPECT_EQ(std::get<RequestError>(cluster.replies.back()).cause, "cam no longer remembers run 1");
}

TEST(Detached, TheRunThatEndedFirstGoesFirstEvenAfterARestart) {
  Cluster cluster(alone(kTwoCpus), [](CoreConfig& config) { config.limits.kept_runs = 2; });
  const RunId slow = cluster.detach("cam", spin("9s", "")).value();
  const RunId quick = cluster.detach("cam", spin("1s", "")).value();
  cluster.advance(10s);
  restart(cluster, "cam", 1s);
  cluster.attach("cam", cluster.detach("cam", spin("1s", "")).value());
  cluster.request("cam", Attach{1, quick});
  EXPECT_THAT(std::get<RequestError>(cluster.replies.back()).cause, HasSubstr("no longer remembers"));
  EXPECT_EQ(outcome(cluster.attach("cam", slow)), "ok");
}

TEST(Detached, OutputsThatNoReportCouldHoldFailTheRunAndNoOther) {
  Cluster cluster(alone(kOneCpu));
  const RunId run =
      cluster
          .detach("cam", R"({outputs: [a, b, c], tasks: [&a {id: a, kind: spin, time: 1s, output: 800MB},
                                                                       {<<: *a, id: b}, {<<: *a, id: c}]})")
          .value();
  const RunReport report = cluster.attach("cam", run);
  EXPECT_EQ(outcome(report), "failed: its outputs of 2.4GB are larger than the limit of 2GiB");
  EXPECT_TRUE(report.outputs.empty());
  EXPECT_TRUE(cluster.detach("cam", spin("1s", "")));
}

TEST(Detached, ThoseWhoWaitTogetherShareOneRead) {
  Cluster cluster(alone(kOneCpu));
  const RunId run = cluster.detach("cam", spin("1s", "")).value();
  cluster.attach("cam", run);
  for (std::uint64_t tag = 1000; tag < 1100; ++tag) cluster.request("cam", Attach{tag, run});
  // A second read would have had to wait for the first.
  cluster.wait(1000);
  for (std::uint64_t tag = 1000; tag < 1100; ++tag) EXPECT_TRUE(cluster.reports.contains(tag));
}

TEST(Detached, ConfinedDataDoesNotComeToTheJournalOfANodeOutside) {
  Cluster cluster(kSite);
  cluster.amend_plan = [](const Task&, sim::JobPlan& plan) { plan.wrote = "a secret"; };
  const RunId run = cluster
                        .detach("cloud", R"(tasks: [{id: a, kind: spin, time: 1s, output: 1kB, within: site},
                                                    {id: b, kind: spin, time: 1s, after: a}])")
                        .value();
  EXPECT_EQ(outcome(cluster.attach("cloud", run)), "ok");
  EXPECT_EQ(cluster.bytes_sent["site>cloud"], 0U);
  EXPECT_THAT(cluster.log("cloud", run), Not(Contains(HasSubstr("secret"))));
}

TEST(Logs, TellWhatHappenedAndWhatTasksElsewhereWrote) {
  Cluster cluster(kSite);
  cluster.amend_plan = [&](const Task&, sim::JobPlan& plan) {
    plan.wrote = "hello";
    if (cluster.starts.size() == 1) plan.status = Finished::Status::crashed;
  };
  const RunId run = cluster.detach("cam", spin("1s", "", "node: far")).value();
  cluster.attach("cam", run);
  EXPECT_THAT(cluster.log("cam", run),
              ElementsAre("accepted  : ", "placed t far: cpu0", "started t far: ", "stderr t far: hello",
                          "retried t far: task 't' crashed on far: as simulated", "placed t far: cpu0",
                          "started t far: ", "stderr t far: hello", "finished t far: ", "ended  : ok"));
  EXPECT_THAT(cluster.log("cam", cluster.run("cam", spin("1ms", "1s", "node: far")).run),
              ElementsAre("accepted  : ", "stderr t far: hello", "ended  : ok"));
}

TEST(Logs, KeepTheFirstAndTheLatestWithinALimit) {
  Cluster cluster(alone(kOneCpu));
  cluster.amend_plan = [](const Task&, sim::JobPlan& plan) { plan.wrote = std::string(9000, 'w'); };
  std::string graph = "tasks:\n";
  for (int task = 0; task < 500; ++task) graph += fmt::format("  - {{id: t{}, kind: noop}}\n", task);
  const RunId run = cluster.detach("cam", graph).value();
  cluster.attach("cam", run);
  const std::vector<std::string> log = cluster.log("cam", run);
  EXPECT_EQ(log.front(), "accepted  : ");
  EXPECT_EQ(log.back(), "ended  : ok");
  std::size_t size = 0;
  for (const std::string& line : log) size += line.size();
  EXPECT_LT(size, 300'000U);
  EXPECT_EQ(std::get<LogReply>(cluster.replies.back()).log.omitted + log.size(), 4 * 500 + 2U);
}

}  // namespace
}  // namespace canopy::test
