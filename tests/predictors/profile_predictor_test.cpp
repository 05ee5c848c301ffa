#include "predictors/profile_predictor.h"

#include <deque>
#include <random>

#include "predictors/sample_window.h"
#include "tests/support/support.h"

namespace canopy {
namespace {

using namespace std::chrono_literals;
using test::error_of;
using testing::HasSubstr;

constexpr TaskShape kDetect{.key = 1, .input_size = 100'000};

TaskShape spin(Duration time) { return {.key = 2, .declared = time, .declared_is_exact = true}; }

class Profiles : public testing::Test {
 protected:
  void observe(const TaskShape& task, Duration elapsed, int times = 1) {
    for (int i = 0; i < times; ++i) predictor_.observe(task, elapsed);
  }
  Estimate estimate(const TaskShape& task) const { return predictor_.predict(task).value(); }

  ProfilePredictor predictor_;
};

TEST(SampleWindow, RanksTheLatestSamples) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable on purpose
  SampleWindow window;
  std::deque<double> latest;
  for (int i = 0; i < 500; ++i) {
    window.add(latest.emplace_back(random() % 40));
    if (latest.size() > SampleWindow::kLength) latest.pop_front();
    std::vector<double> sorted(latest.begin(), latest.end());
    std::ranges::sort(sorted);
    ASSERT_EQ(window.size(), sorted.size());
    for (std::size_t k = 0; k < sorted.size(); ++k) {
      ASSERT_EQ(window.by_rank(k), sorted[k]);
      ASSERT_EQ(window.by_age(k), latest[k]);
    }
  }
}

TEST_F(Profiles, AreUnknownUntilDeclaredOrObserved) {
  EXPECT_FALSE(predictor_.predict(kDetect));
  TaskShape guessed = kDetect;
  guessed.declared = 8ms;
  EXPECT_EQ(estimate(guessed).typical, 8ms);
  EXPECT_EQ(estimate(guessed).bound, 10'020us);
  EXPECT_EQ(estimate(guessed).samples, 0);

  observe(guessed, 30ms);
  EXPECT_EQ(estimate(guessed).typical, 30ms);
  EXPECT_EQ(estimate(kDetect).samples, 1);
  EXPECT_FALSE(predictor_.predict({.key = 9, .input_size = kDetect.input_size}));
}

TEST_F(Profiles, TheMarginShrinksWithSamples) {
  observe(kDetect, 10ms);
  EXPECT_GT(estimate(kDetect).bound, 13ms);
  observe(kDetect, 10ms, 40);
  EXPECT_GT(estimate(kDetect).bound, 10ms);
  EXPECT_LT(estimate(kDetect).bound, 10'600us);
}

TEST_F(Profiles, TheBoundCoversNearlyEveryRun) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): repeatable on purpose
  std::lognormal_distribution<double> noise(0, 0.1);
  observe(kDetect, 10ms);
  int exceeded = 0;
  for (int run = 0; run < 2000; ++run) {
    const Duration elapsed = from_seconds(0.01 * noise(random));
    exceeded += elapsed > estimate(kDetect).bound ? 1 : 0;
    observe(kDetect, elapsed);
  }
  EXPECT_LT(exceeded, 80);
  EXPECT_LT(estimate(kDetect).bound, 14ms);
}

TEST_F(Profiles, OneSpikeBarelyMovesTheEstimate) {
  for (const int earlier : {1, 2, 5, 12, 100}) {
    const TaskShape task{.key = static_cast<std::uint64_t>(earlier)};
    observe(task, 10ms, earlier);
    const Estimate before = estimate(task);
    observe(task, 5s);
    EXPECT_EQ(estimate(task).typical, 10ms) << earlier;
    EXPECT_LE(estimate(task).bound, before.bound) << earlier;
  }
}

TEST_F(Profiles, ASlowerPuIsRelearnedWithinTwentyRuns) {
  for (const TaskShape& task : {kDetect, spin(10ms)}) {
    observe(task, 10ms, 1000);
    observe(task, 40ms, 20);
    EXPECT_EQ(estimate(task).typical, 40ms);
    EXPECT_GT(estimate(task).bound, 40ms);
    EXPECT_LT(estimate(task).bound, 44ms);
  }
}

TEST_F(Profiles, AfterDoubtTheNextRunOutweighsTheEarlier) {
  for (const TaskShape& task : {kDetect, spin(10ms)}) {
    observe(task, 80ms, 50);
    predictor_.doubt(task);
    EXPECT_EQ(estimate(task).typical, 80ms);
    observe(task, 10ms);
    EXPECT_EQ(estimate(task).typical, 10ms);
    EXPECT_LT(estimate(task).bound, 14ms);
    observe(task, 10ms);
    EXPECT_EQ(estimate(task).samples, 2);
  }
}

TEST_F(Profiles, NearSizesBorrowAndFarSizesStayUnknown) {
  observe(kDetect, 10ms, 32);
  const Estimate doubled = estimate({.key = 1, .input_size = 200'000});
  EXPECT_GT(doubled.typical, 10ms);
  EXPECT_GT(doubled.bound, 20ms);
  EXPECT_EQ(doubled.samples, 0);
  const Estimate halved = estimate({.key = 1, .input_size = 50'000});
  EXPECT_LT(halved.typical, 10ms);
  EXPECT_GT(halved.bound, 10ms);
  EXPECT_GT(estimate({.key = 1, .input_size = 130'000}).bound, 13ms);
  EXPECT_FALSE(predictor_.predict({.key = 1, .input_size = 1'000'000}));

  observe({.key = 1, .input_size = 1'000'000}, 90ms);
  EXPECT_EQ(estimate(kDetect).typical, 10ms);
}

TEST_F(Profiles, AnExactTimeHasAnEstimateAtOnceAndIsAFloor) {
  EXPECT_EQ(estimate(spin(100ms)).typical, 100ms);
  EXPECT_EQ(estimate(spin(100ms)).bound, 102'020us);
  EXPECT_EQ(estimate(spin(0ms)).bound, 20us);
  observe(spin(100ms), 60ms, 32);
  EXPECT_EQ(estimate(spin(100ms)).typical, 100ms);
}

TEST_F(Profiles, StretchIsLearnedByClassOfTheExactTime) {
  observe(spin(0ms), 3us, 32);
  observe(spin(9ms), 13'500us, 32);
  EXPECT_EQ(estimate(spin(0ms)).typical, 3us);
  EXPECT_EQ(estimate(spin(10ms)).typical, 15ms);
  EXPECT_EQ(estimate(spin(1s)).typical, 1s);
}

TEST_F(Profiles, AFewSlowRunsDoNotInflateALongSpin) {
  for (const int quiet_runs : {0, 3, 28}) {
    predictor_ = {};
    observe(spin(1s), 1001ms, quiet_runs);
    observe(spin(1s), 4s, 4);
    EXPECT_LE(estimate(spin(1s)).typical, 1001ms);
    EXPECT_LT(estimate(spin(1s)).bound, 1150ms);
  }
}

TEST_F(Profiles, TheLongestUnobservedIsForgotten) {
  for (std::uint64_t key = 0; key < ProfilePredictor::kMostProfiles; ++key) observe({key}, 1ms);
  observe({0}, 1ms);
  observe({ProfilePredictor::kMostProfiles}, 1ms);
  EXPECT_TRUE(predictor_.predict({0}));
  EXPECT_FALSE(predictor_.predict({1}));
  EXPECT_TRUE(predictor_.predict({2}));
  EXPECT_EQ(predictor_.observations(), ProfilePredictor::kMostProfiles + 2);
}

TEST_F(Profiles, SurviveARestart) {
  for (int i = 0; i < 45; ++i) observe(kDetect, 10ms + (i * 7 % 11) * 1ms);
  observe(spin(7ms), 9ms, 10);
  observe({UINT64_MAX, UINT64_MAX}, kForever);
  predictor_.doubt(spin(7ms));
  ProfilePredictor restored = ProfilePredictor::parse(predictor_.serialise()).value();
  for (int i = 0; i < 5; ++i) {
    for (const TaskShape& task : {kDetect, spin(7ms)}) {
      EXPECT_EQ(restored.predict(task)->typical, estimate(task).typical);
      EXPECT_EQ(restored.predict(task)->bound, estimate(task).bound);
      restored.observe(task, 8ms);
      observe(task, 8ms);
    }
  }
  EXPECT_EQ(restored.serialise(), predictor_.serialise());
}

TEST_F(Profiles, ANewerOrCorruptFileIsRefused) {
  observe(kDetect, 10ms, 3);
  const std::string text = predictor_.serialise();
  for (std::size_t length = 0; length < text.size(); ++length) {
    EXPECT_THAT(error_of(ProfilePredictor::parse(text.substr(0, length))), HasSubstr("corrupt")) << length;
  }
  EXPECT_THAT(error_of(ProfilePredictor::parse(text + "x")), HasSubstr("corrupt or cut short at line 3"));
  EXPECT_THAT(error_of(ProfilePredictor::parse("canopy-profiles 1 1\n1 30 0 1024 0 1 nan\n")),
              HasSubstr("line 2"));
  EXPECT_THAT(error_of(ProfilePredictor::parse("canopy-profiles 2 0\n")),
              HasSubstr("version 2, from a newer"));
}

}  // namespace
}  // namespace canopy
