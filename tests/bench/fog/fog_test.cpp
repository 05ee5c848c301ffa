#include <map>

#include "bench/fog/play.h"
#include "orchestrator/policies/marginal_cost.h"
#include "tests/support/support.h"

namespace canopy::fog {
namespace {

using policies::kNowhere;

const Traces& traces() {
  static const Traces loaded = load_traces(test::shared_data() / "bitbrains");
  return loaded;
}

Cluster::Moves scripted_moves(const Cluster& cluster, std::size_t step) {
  const auto& slots = cluster.slots();
  Cluster::Moves moves;
  for (std::size_t slot = 0; slot < kSlots; ++slot) {
    if (slots[slot] && slots[slot]->host == kNowhere)
      moves.emplace_back(slot, (7 * slots[slot]->number + step) % kHosts);
  }
  if (const auto& task = slots[step % kSlots]; task && task->host != kNowhere)
    moves.insert(moves.begin(), {step % kSlots, 8 + 10 * (step % 5)});
  return moves;
}

// The totals are those of the authors' simulator for this script.
TEST(Fog, ReproducesTheCheckCase) {
  REQUIRE_SHARED_DATA();
  ASSERT_EQ(traces().published.size(), 42);
  // Energy, tasks retired, and their response, migration and wait
  using Totals = std::array<double, 5>;
  const std::map<std::size_t, Totals> expected = {{0, {1141.380, 0, 0, 0, 0}},
                                                  {1, {2336.280, 0, 0, 0, 0}},
                                                  {10, {14018.114, 19, 20365.235, 4.1092, 0}},
                                                  {100, {145798.31, 363, 771206.925, 88.726, 41}}};
  Cluster cluster({});
  Totals totals{};
  int negative = 0;
  for (std::size_t step = 0; step < kSteps; ++step) {
    std::vector<Arrival> arrivals;
    for (std::size_t task = 4 * step; task < 4 * step + 4; ++task)
      arrivals.push_back({&traces().published[task % 42], 20});
    cluster.begin_step(arrivals);
    const StepRecord record = cluster.finish_step(scripted_moves(cluster, step));
    totals[0] += record.energy / 1000;
    for (const Retired& task : record.retired) {
      totals = {totals[0], totals[1] + 1, totals[2] + task.response, totals[3] + task.migration,
                totals[4] + task.waited};
      negative += task.response < task.migration ? 1 : 0;
    }
    if (expected.contains(step)) {
      EXPECT_THAT(totals, testing::Pointwise(testing::DoubleNear(0.01), expected.at(step)))
          << "step " << step;
    }
  }
  EXPECT_EQ(negative, 10);
}

TEST(Fog, TheDefaultPolicyMeetsItsTargets) {
  REQUIRE_SHARED_DATA();
  constexpr int kSeeds = 5;
  for (const auto& [sleep, most_energy, most_response] : {std::tuple(false, 1320, 1100), {true, 570, 1200}}) {
    double energy = 0;
    double response = 0;
    for (int seed = 0; seed < kSeeds; ++seed) {
      policies::MarginalCost policy;
      const Metrics run = play(policy, published_workload(traces(), seed, kSteps), {.sleep = sleep});
      energy += run.energy / kSeeds;
      response += run.response / kSeeds;
    }
    EXPECT_LE(energy, most_energy);
    EXPECT_LE(response, most_response);
  }
}

TEST(Fog, ChargesForSleepingAndWaking) {
  const Trace trace{1, std::vector(64, 1000.0), std::vector(64, 1000.0), std::vector(64, 0.0)};
  Cluster cluster({.quirks = false, .sleep = true});
  policies::MarginalCost policy;
  std::vector<StepRecord> steps;
  for (int step = 0; step < 4; ++step) {
    cluster.begin_step(step == 1 ? std::vector{Arrival{&trace, 1}} : std::vector<Arrival>());
    steps.push_back(cluster.finish_step(policy.decide(cluster.situation())));
  }
  EXPECT_NEAR(steps[0].energy, 108'330, 1);
  EXPECT_GT(steps[1].energy, 108'330 + 0.9 * 68.7 * kInterval);
  ASSERT_EQ(steps[3].retired.size(), 1);
  EXPECT_NEAR(steps[3].retired[0].response, kInterval + 30, 0.1);
}

}  // namespace
}  // namespace canopy::fog
