#include <random>

#include "orchestrator/policies/evolution/packing.h"
#include "orchestrator/policies/evolution/pool_policy.h"
#include "predictors/retraining/accuracy_curve.h"
#include "predictors/retraining/nnls.h"
#include "predictors/retraining/profiler.h"
#include "predictors/retraining/terms.h"
#include "tests/orchestrator/core/cluster.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using Policy = RetrainingsSpec::Policy;

TEST(Qoe, FollowsThePapersFormulas) {
  EXPECT_NEAR(urgency_of(0.5, 0.4), 50, 1e-9);
  EXPECT_NEAR(urgency_of(0.5, 0), 12.05, 0.01);
  EXPECT_NEAR(urgency_of(0, 0.5), 100, 1e-3);
  const std::vector<LifeCycle> cycles = {{50, 0.4, 30s, 10s, 2s, 8s}, {20, 0.5, 10s, 10s, 8s, 2s}};
  EXPECT_DOUBLE_EQ(qoe_of(cycles).mean, (1500 + 500) / 2.0);
  EXPECT_DOUBLE_EQ(qoe_of(cycles).fair, 1000 - 3 - 3);
}

TEST(UrgencyGroups, AreThoseOfThePaperAndThenFollowWhatComes) {
  UrgencyGroups groups;
  EXPECT_EQ(groups.count(12), 4);
  EXPECT_EQ(groups.count(100), 4);
  EXPECT_EQ(groups.count(7), 2);
  EXPECT_EQ(groups.count(2), 1);
  EXPECT_EQ(groups.group_of(67, 4), 0);
  EXPECT_EQ(groups.group_of(65, 4), 1);
  EXPECT_EQ(groups.group_of(35, 4), 2);
  EXPECT_EQ(groups.group_of(33, 4), 3);
  for (int i = 0; i < 64; ++i) groups.observe(15 + i % 8);
  EXPECT_EQ(groups.count(12), 1);
  EXPECT_EQ(groups.group_of(22, 4), 0);
}

TEST(Knapsack, EqualsTheBestOfAllSubsets) {
  for (std::uint32_t seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    std::vector<KnapsackItem> items(8);
    for (KnapsackItem& item : items) item = {random() % 400, 1.0 + static_cast<double>(random() % 100)};
    const std::size_t most = 1 + seed % 5;
    const auto value_of = [&](unsigned subset) {
      KnapsackItem sum;
      for (std::size_t i = 0; i < items.size(); ++i) {
        if ((subset >> i & 1) != 0) sum = {sum.size + items[i].size, sum.value + items[i].value};
      }
      return sum.size <= 512 && static_cast<std::size_t>(std::popcount(subset)) <= most ? sum.value : -1;
    };
    double best = 0;
    for (unsigned subset = 0; subset < 256; ++subset) best = std::max(best, value_of(subset));
    unsigned chosen = 0;
    for (const std::size_t index : pack_knapsack(items, 512, most)) chosen |= 1U << index;
    EXPECT_EQ(value_of(chosen), best) << seed;
  }
}

// A policy with its tasks, and no clock of its own.
struct Desk {
  Desk(Policy name, const PoolSize& given) : policy(name), size(given) {}

  void arrive(double urgency, ByteCount memory, Duration work) {
    ++last;
    tasks.push_back({last, last, {urgency, 0.5, 100s}, memory, work, 1});
    policy.on_arrival(tasks);
  }
  void end(std::uint64_t id, Duration took) {
    PoolTask ended = *std::ranges::find(tasks, id, &PoolTask::id);
    ended.cycle.trained = took;
    std::erase_if(tasks, [&](const PoolTask& task) { return task.id == id; });
    policy.on_end(ended, tasks, size, {});
  }
  std::vector<std::uint32_t> decide() {
    policy.decide(tasks, size, {});
    std::vector<std::uint32_t> units(tasks.size());
    std::ranges::transform(tasks, units.begin(), &PoolTask::units);
    return units;
  }

  PoolPolicy policy;
  PoolSize size;
  std::vector<PoolTask> tasks;
  std::uint64_t last = 0;
};

TEST(PoolPolicy, EachChoosesAndSharesInItsOwnWay) {
  const auto units_under = [](Policy name) {
    Desk desk(name, {400, 8, 1, 8});
    // There are groups only once enough nodes have asked.
    for (int earlier = 0; earlier < 6; ++earlier) desk.arrive(15, 1, 1s);
    desk.tasks.clear();
    desk.arrive(15, 200, 50s);
    desk.arrive(90, 400, 30s);
    desk.arrive(15, 100, 10s);
    desk.arrive(15, 300, 12s);
    return desk.decide();
  };
  EXPECT_THAT(units_under(Policy::arrival), ElementsAre(8, 0, 0, 0));
  EXPECT_THAT(units_under(Policy::serial), ElementsAre(8, 0, 0, 0));
  EXPECT_THAT(units_under(Policy::urgent), ElementsAre(0, 8, 0, 0));
  EXPECT_THAT(units_under(Policy::knapsack), ElementsAre(0, 0, 2, 6));
  EXPECT_THAT(units_under(Policy::adaevo), ElementsAre(0, 8, 0, 0));
  EXPECT_THAT(units_under(Policy::qoe), ElementsAre(0, 8, 0, 0));
}

TEST(PoolPolicy, LooksAheadToMemoryThatIsAboutToBeFree) {
  for (const Duration left : {1s, 30s}) {
    Desk desk(Policy::knapsack, {400, 2, 1, 2});
    desk.arrive(50, 200, 100s);
    desk.arrive(50, 200, left);
    desk.decide();
    desk.arrive(50, 400, 5s);
    desk.arrive(50, 200, 60s);
    desk.end(1, 100s);
    if (left == 30s) {
      EXPECT_THAT(desk.decide(), ElementsAre(1, 0, 1));
      continue;
    }
    EXPECT_THAT(desk.decide(), ElementsAre(2, 0, 0));
    desk.end(2, 100s);
    EXPECT_THAT(desk.decide(), ElementsAre(2, 0));
  }
}

TEST(PoolPolicy, StarvesNoLargeSlowTaskOfLittleUrgency) {
  for (const Policy name : {Policy::qoe, Policy::adaevo, Policy::knapsack}) {
    Desk desk(name, {400, 2, 1, 2});
    desk.arrive(95, 100, 1s);
    desk.decide();
    desk.arrive(12, 400, 1000s);
    const auto victim = [&] { return *std::ranges::find(desk.tasks, 2, &PoolTask::id); };
    for (int turn = 0; turn < 100 && !victim().runs(); ++turn) {
      desk.arrive(95, 100, 1s);
      desk.decide();
      if (!victim().runs()) desk.end(std::ranges::find_if(desk.tasks, &PoolTask::runs)->id, 1s);
    }
    EXPECT_EQ(victim().runs(), name != Policy::knapsack);
    EXPECT_EQ(victim().passed <= PoolPolicy::kMostPasses + 1, name != Policy::knapsack);
  }
}

TEST(PoolPolicy, HoldsNothingBackForATaskThatCannotFit) {
  Desk desk(Policy::qoe, {400, 1, 1, 1});
  desk.arrive(90, 500, 1s);
  for (int turn = 0; turn < 40; ++turn) {
    desk.arrive(20, 100, 1s);
    ASSERT_THAT(desk.decide(), ElementsAre(0, 1));
    desk.end(desk.last, 1s);
  }
}

std::string cores(int count) {
  std::string list;
  for (int core = 0; core < count; ++core) list += fmt::format("{{name: cpu{}, kind: cpu}}, ", core);
  return fmt::format("hardware: {{components: [{}]}}", list);
}

// A server, and two cameras of one core.
std::string site(const std::string& server) {
  return fmt::format(R"(
nodes:
  - {{name: server, {0}}}
  - {{name: a, parent: server, {1}, link: {{latency: 1ms}}}}
  - {{name: b, parent: server, {1}, link: {{latency: 1ms}}}}
)",
                     server, kOneCpu);
}

std::string retraining(const std::string& id, const std::string& time, double drop,
                       const std::string& more = "node: server") {
  return fmt::format(
      "tasks: [{{id: {}, kind: spin, time: {}, evolution: {{accuracy: 0.3, drop: {}, parallel: 1}}, {}}}]",
      id, time, drop, more);
}

double seconds_of(const RunReport& report) {
  EXPECT_EQ(outcome(report), "ok");
  return to_seconds(report.latency);
}

TEST(Pool, IsFoundByTheSearchAndLendsEveryIdleCore) {
  Cluster cluster(site(cores(4)));
  const RunReport report = cluster.run("a", retraining("t", "8s", 0.2, ""));
  EXPECT_THAT(nodes_of(report), ElementsAre("server"));
  EXPECT_NEAR(seconds_of(report), 2, 0.05);
  EXPECT_NEAR(to_seconds(report.predicted.value()), 2, 0.05);
  // With more than enough waiting there, the camera's own core is the sooner.
  cluster.submit("b", retraining("long", "80s", 0.2));
  cluster.advance(1s);
  EXPECT_THAT(nodes_of(cluster.run("a", retraining("t", "8s", 0.2, ""))), ElementsAre("a"));
}

TEST(Pool, StartsTheUrgentBeforeThoseThatCameEarlier) {
  for (const std::string policy : {"qoe", "serial"}) {
    Cluster cluster(site(cores(1) + ", retrainings: {policy: " + policy + "}"));
    cluster.submit("a", retraining("first", "2s", 0.1));
    cluster.advance(100ms);
    const std::uint64_t mild = cluster.submit("a", retraining("mild", "2s", 0.02));
    cluster.advance(100ms);
    cluster.submit("b", retraining("dire", "2s", 0.6));
    cluster.wait(mild);
    cluster.advance(3s);
    ASSERT_EQ(cluster.starts.size(), 3);
    EXPECT_EQ(cluster.starts[1].task, policy == "qoe" ? "dire" : "mild");
    EXPECT_TRUE(cluster.idle());
  }
}

TEST(Pool, SharesByMemoryAndSharesAgainAsTasksComeAndGo) {
  Cluster cluster(site(cores(4) + ", retrainings: {policy: adaevo}"));
  const auto small =
      cluster.submit("a", retraining("small", "10s", 0.2, "node: server, needs: {memory: 100MB}"));
  cluster.advance(1s);
  const auto large =
      cluster.submit("b", retraining("large", "6s", 0.2, "node: server, needs: {memory: 300MB}"));
  EXPECT_NEAR(seconds_of(cluster.wait(large)), 2, 0.05);
  // Four cores for a second, one for two, and four again.
  EXPECT_NEAR(seconds_of(cluster.wait(small)), 4, 0.05);
}

TEST(Pool, KeepsWithinItsMemory) {
  Cluster cluster(site(cores(4) + ", retrainings: {policy: arrival, memory: 500MB}"));
  const std::string needs = "node: server, needs: {memory: 300MB}";
  cluster.submit("a", retraining("one", "4s", 0.2, needs));
  EXPECT_NEAR(seconds_of(cluster.run("b", retraining("two", "4s", 0.2, needs))), 2, 0.05);
  EXPECT_NEAR(to_seconds(cluster.starts.at(1).at - cluster.starts[0].at), 1, 0.05);
  EXPECT_THAT(outcome(cluster.run("a", retraining("t", "1s", 0.2, "node: server, needs: {memory: 600MB}"))),
              HasSubstr("has 500MB of the 600MB of memory needed, by its `retrainings`"));
}

TEST(Pool, LeavesATaskToAnotherNodeWhileOtherWorkHoldsItsMemory) {
  Cluster cluster(site(cores(4)));
  cluster.submit("server", spin("100s", "", "node: server, needs: {memory: 600MB}"));
  cluster.advance(1s);
  EXPECT_THAT(nodes_of(cluster.run("a", retraining("t", "8s", 0.2, "needs: {memory: 600MB}"))),
              ElementsAre("a"));
}

TEST(Pool, DividesAGpuAmongSeveralExecutors) {
  Cluster cluster(
      site("hardware: {components: [{name: gpu0, kind: gpu, slots: 4}]}, retrainings: {policy: adaevo}"));
  cluster.submit("a", retraining("small", "10s", 0.2, "node: server, needs: {memory: 100MB}"));
  cluster.advance(1s);
  const RunReport large =
      cluster.run("b", retraining("large", "3s", 0.2, "node: server, needs: {memory: 300MB}"));
  EXPECT_NEAR(seconds_of(large), 4, 0.05);
  EXPECT_EQ(cluster.starts.at(0).launch.fraction, 1);
  EXPECT_EQ(cluster.starts.at(1).launch.fraction, 0.75);
  EXPECT_EQ(cluster.starts[1].launch.executor, (ExecutorId{0, 1, true}));
  cluster.advance(20s);
  EXPECT_TRUE(cluster.idle());
}

TEST(Pool, GivesBorrowedCoresBackAndIsNotStarvedByOtherWork) {
  Cluster cluster(site(cores(2)));
  const std::uint64_t first = cluster.submit("a", retraining("t", "10s", 0.2));
  cluster.advance(1s);
  EXPECT_NEAR(seconds_of(cluster.run("server", spin("4s", "", "node: server"))), 4, 0.05);
  EXPECT_NEAR(seconds_of(cluster.wait(first)), 7, 0.3);

  for (int flood = 0; flood < 40; ++flood) cluster.submit("server", spin("2s", "", "node: server"));
  EXPECT_LT(seconds_of(cluster.run("a", retraining("t", "1s", 0.2))), 3.1);
}

TEST(Pool, ForgetsWaitingTasksThatAreCancelledOrWhoseCameraIsLost) {
  Cluster cluster(site(cores(1)));
  const std::uint64_t first = cluster.submit("a", retraining("first", "30s", 0.2));
  cluster.advance(100ms);
  const std::uint64_t cancelled = cluster.submit("a", retraining("cancelled", "1s", 0.2));
  cluster.submit("b", retraining("orphan", "1s", 0.2));
  cluster.advance(1s);
  cluster.request("a", Cancel{cancelled});
  cluster.kill("b");
  EXPECT_EQ(outcome(cluster.wait(first)), "ok");
  cluster.advance(5s);
  EXPECT_EQ(cluster.starts.size(), 1);
  EXPECT_TRUE(cluster.idle());
}

TEST(Pool, RefusesBadFigures) {
  const auto fault = [](const auto& act) { return std::string(attempt(act).error().what()); };
  EXPECT_THAT(fault([] { Cluster::graph(retraining("t", "1s", 40)); }), HasSubstr("'drop' is from 0 to 1"));
  EXPECT_THAT(fault([] { Cluster(site(cores(1) + ", retrainings: {policy: adaevi}")); }),
              HasSubstr("'adaevo'?"));
}

TrainingCost cost_of(std::uint32_t epochs, std::uint32_t batch_size, double learning) {
  return {.models = 7,
          .epochs = epochs,
          .batch_size = batch_size,
          .layers = 30,
          .teacher_operations = 5e8,
          .frozen_operations = 2e8 * (1 - learning),
          .learning_operations = 2e8 * learning,
          .teacher_maps = 80'000'000,
          .learning_maps = static_cast<ByteCount>(3e7 * learning),
          .features = 500'000,
          .frame = 400'000,
          .learning_weights = 1'000'000,
          .cache_limit = 1'000'000'000};
}

TEST(Pool, TeachesItsHostsProfilerWhatOneCoreWouldHaveTaken) {
  Cluster cluster(site(cores(4)));
  cluster.duration_of = [](const std::string&, const Task& task) { return task.evolution->frames * 1s; };
  const auto retrain = [&](std::uint32_t frames) {
    Graph graph = Cluster::graph("tasks: [{id: t, kind: learned, node: server, evolution: {parallel: 1}}]");
    graph.tasks[0].evolution->frames = frames;
    graph.tasks[0].evolution->cost = std::make_shared<TrainingCost>(cost_of(4, 4, 1));
    return cluster.wait(cluster.submit("a", std::make_shared<const Graph>(graph)));
  };
  const auto error_of = [](const RunReport& report) {
    return std::abs(to_seconds(report.predicted.value()) / seconds_of(report) - 1);
  };
  EXPECT_GT(error_of(retrain(40)), 0.5);
  retrain(80);
  EXPECT_LT(error_of(retrain(200)), 0.1);
}

TEST(Nnls, FindsTheFactorsAndKeepsThemFromGoingNegative) {
  Nnls rising(2);
  Nnls falling(2);
  for (const double x : {0.0, 1.0, 2.0}) {
    rising.add(std::array{x, 1.0}, 2 * x + 3);
    falling.add(std::array{x, 1.0}, 5 - x);
  }
  EXPECT_THAT(rising.solve(), ElementsAre(testing::DoubleNear(2, 1e-5), testing::DoubleNear(3, 1e-5)));
  EXPECT_THAT(falling.solve(), ElementsAre(0, testing::DoubleNear(4, 1e-5)));
}

TEST(AccuracyCurve, ExtrapolatesFromTheFirstEpochs) {
  const AccuracyCurve truth{0.6, 2, 4};
  std::vector<AccuracyCurve::Point> points = {{0, truth.at(0)}};
  EXPECT_FALSE(AccuracyCurve::fit(points));
  for (const double epoch : {1, 2, 3, 4, 5}) points.push_back({epoch, truth.at(epoch)});
  EXPECT_NEAR(AccuracyCurve::fit(points).value().gain(30), truth.gain(30), 0.01);
  const std::vector<AccuracyCurve::Point> falling = {{0, 0.5}, {1, 0.4}, {2, 0.3}};
  EXPECT_NEAR(AccuracyCurve::fit(falling).value().gain(30), 0, 1e-6);
}

TEST(LearnedCost, HeedsItsNetworkOnlyWhereTheSumFallsShort) {
  static constexpr std::array kGuesses = {1.0, 1.0};
  const auto error_after_lessons = [](bool with_network, const auto& truth) {
    LearnedCost learned(kGuesses, with_network);
    double error = 0;
    for (int lesson = 0; lesson < 100; ++lesson) {
      const std::vector<double> terms = {std::exp(3 * std::sin(lesson * 1.7)),
                                         std::exp(3 * std::sin(lesson * 0.9))};
      if (lesson >= 80) error += std::abs(learned.predict(terms) / truth(terms) - 1) / 20;
      learned.observe({terms, truth(terms)});
    }
    return error;
  };
  const auto sum = [](const std::vector<double>& terms) { return 3 * terms[0] + terms[1]; };
  const auto greater = [](const std::vector<double>& terms) { return std::max(terms[0], terms[1]); };
  EXPECT_LT(error_after_lessons(true, sum), 0.005);
  EXPECT_LT(error_after_lessons(true, greater), error_after_lessons(false, greater) / 2);
}

TEST(RetrainingProfiler, LearnsShrugsOffADisturbedRunAndSurvivesARestart) {
  const auto seconds = [](const TrainingCost& cost, std::uint32_t frames) {
    return 2 + frames * (0.1 + cost.epochs * cost.learning_operations * 1e-9);
  };
  const auto bytes = [](const TrainingCost& cost, std::uint32_t frames) {
    return 300'000'000 + 2 * cost.batch_size * cost.learning_maps + 1'000'000ULL * frames;
  };
  RetrainingProfiler profiler;
  const TrainingCost unseen = cost_of(6, 6, 0.7);
  EXPECT_FALSE(profiler.gain(unseen, 100));
  for (std::uint32_t run = 0; run < 12; ++run) {
    const TrainingCost cost = cost_of(1 + run % 4, 2 + run % 5, run % 3 == 0 ? 1 : 0.3);
    const std::uint32_t frames = 20 + 10 * run;
    const double examples = cost.epochs * frames;
    profiler.observe(cost, frames, from_seconds(seconds(cost, frames) * (run == 7 ? 20 : 1)));
    profiler.observe(
        cost, frames,
        {{{0, 0.3}, {cost.epochs, 0.3 + 0.2 * examples / (examples + 100)}}, bytes(cost, frames)});
  }
  const RetrainingProfiler again = RetrainingProfiler::read(Yaml::parse(profiler.json(), "saved").value());
  EXPECT_NEAR(to_seconds(again.time(unseen, 200).typical) / seconds(unseen, 200), 1, 0.1);
  EXPECT_NEAR(static_cast<double>(again.memory(unseen, 200)) / static_cast<double>(bytes(unseen, 200)), 1,
              0.05);
  EXPECT_NEAR(again.gain(unseen, 100).value(), 0.2 * 6 / 7, 0.01);
  EXPECT_EQ(again.time(unseen, 200).typical, profiler.time(unseen, 200).typical);
  EXPECT_THROW(RetrainingProfiler::read(Yaml::parse("{time: [[1, 2]], memory: [], gain: []}", "bad").value()),
               Error);
}

}  // namespace
}  // namespace canopy::test
