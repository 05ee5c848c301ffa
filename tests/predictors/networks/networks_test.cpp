#include <cmath>
#include <random>

#include "predictors/networks/network.h"
#include "predictors/networks/network_predictor.h"
#include "tests/support/support.h"

namespace canopy {
namespace {

using namespace std::chrono_literals;

// Rises with its input, and so does its noise.
std::vector<Example> noisy_line(std::size_t count, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<Example> examples(count);
  for (Example& example : examples) {
    const float x = std::uniform_real_distribution<float>(-1, 1)(random);
    example = {{x}, std::normal_distribution(0.5F + 0.2F * x, 0.03F + 0.025F * x)(random)};
  }
  return examples;
}

std::unique_ptr<Network> fitted(NetworkKind kind, std::vector<Example> examples, std::size_t width = 1) {
  std::unique_ptr<Network> network = make_network(kind, width, 1).value();
  network->start_near(0.5);
  fit(*network, std::move(examples), {.epochs = 20}).value();
  return network;
}

Gaussian answer(Network& network, const Rows& input) { return network.predict({&input, 1})[0]; }

TEST(Networks, TheValueAtRiskFollowsTheNoise) {
  const auto network = fitted(NetworkKind::natural, noisy_line(800, 1));
  EXPECT_NEAR(answer(*network, {0.8F}).mean, 0.66, 0.02);
  EXPECT_GT(answer(*network, {0.8F}).deviation, 2 * answer(*network, {-0.8F}).deviation);
  const auto within = std::ranges::count_if(noisy_line(1000, 2), [&](const Example& example) {
    return example.target <= answer(*network, example.input).value_at_risk();
  });
  EXPECT_NEAR(within, 950, 35);
}

TEST(Networks, TheTeacherIsLessSureAwayFromItsData) {
  std::vector<Example> examples = noisy_line(400, 1);
  for (Example& example : examples) example.input.push_back(0);
  const auto teacher = fitted(NetworkKind::dropout, examples, 2);
  const auto doubt = [&](float unseen) {
    double sum = 0;
    for (const Gaussian& draw : teacher->predict(std::vector<Rows>(20, {0, unseen}))) sum += draw.deviation;
    return sum;
  };
  EXPECT_GT(doubt(0), 0);
  EXPECT_GT(doubt(8) + doubt(-8), 3 * doubt(0));
}

TEST(Networks, TheLstmRemembersItsFirstStep) {
  std::vector<Example> examples = noisy_line(800, 1);
  for (Example& example : examples) example.input.resize(4);
  const auto lstm = fitted(NetworkKind::recurrent, examples);
  EXPECT_NEAR(answer(*lstm, {0.8F, 0, 0, 0}).mean, 0.66, 0.03);
  EXPECT_NEAR(answer(*lstm, {-0.8F, 0, 0, 0}).mean, 0.34, 0.03);
}

TEST(Networks, RowsAreASet) {
  const auto network = make_network(NetworkKind::natural, 2, 1).value();
  const auto answers =
      network->predict(std::vector<Rows>{{1, 2, 3, 4}, {3, 4, 1, 2}, {1, 2}, {1, 2, 1, 2, 1, 2}});
  EXPECT_NEAR(answers[0].mean, answers[1].mean, 1e-5);
  EXPECT_NEAR(answers[2].mean, answers[3].mean, 1e-5);
  EXPECT_NE(answers[0].mean, answers[2].mean);
  EXPECT_THROW(answer(*network, {1, 2, 3}), std::exception);
}

TEST(Networks, DerivativesMatchDifferences) {
  constexpr float kStep = 0.01F;
  const auto network = make_network(NetworkKind::natural, 2, 3).value();
  const Rows point = {0.3F, -0.2F, 0.1F, 0.5F};
  const auto slope = network->slope(point, 2);
  const auto columns = slope->curvature(std::vector<Rows>{{1, 0, 0, 0}, {0, 1, 0, 0}});
  for (std::size_t axis = 0; axis < 2; ++axis) {
    Rows above = point;
    Rows below = point;
    above[axis] += kStep;
    below[axis] -= kStep;
    const double rise = answer(*network, above).value_at_risk() - answer(*network, below).value_at_risk();
    EXPECT_NEAR(slope->gradient()[axis] / (rise / (2 * kStep)), 1, 0.02);
    const double bend = network->slope(above, 0)->gradient()[0] - network->slope(below, 0)->gradient()[0];
    EXPECT_NEAR(columns[axis][0] / (bend / (2 * kStep)), 1, 0.02);
  }
}

TEST(NetworkPredictor, BoundsATimeThatGrowsWithTheInput) {
  const auto predictor = make_network_predictor().value();
  EXPECT_FALSE(predictor->predict({.key = 1}));
  EXPECT_EQ(predictor->predict({.key = 1, .declared = 5ms})->typical, 5ms);

  std::mt19937_64 random(std::hash<std::string>()("times"));
  const auto draw = [&] {
    const ByteCount size = 1000 << random() % 5;
    return std::pair(
        TaskShape{.key = 1, .input_size = size, .confidence = 0.95},
        from_seconds(1e-6 * static_cast<double>(size) * std::lognormal_distribution(0.0, 0.2)(random)));
  };
  for (int run = 0; run < 300; ++run)
    std::apply([&](auto shape, auto time) { predictor->observe(shape, time); }, draw());
  int within = 0;
  for (int run = 0; run < 500; ++run) {
    const auto [shape, time] = draw();
    within += time <= predictor->predict(shape)->bound ? 1 : 0;
  }
  EXPECT_GE(within, 440);
  const Estimate large = *predictor->predict({.key = 1, .input_size = 8000, .confidence = 0.95});
  EXPECT_NEAR(to_seconds(large.typical), 0.008, 0.0015);
  EXPECT_LT(large.bound, 2 * large.typical);

  predictor->doubt({.key = 1});
  predictor->observe({.key = 1, .input_size = 8000}, 1s);
  EXPECT_NEAR(to_seconds(predictor->predict({.key = 1, .input_size = 8000})->typical), 1, 1e-3);
}

}  // namespace
}  // namespace canopy
