// The monitor on generated evidence.

#include <algorithm>
#include <cmath>
#include <random>

#include "tasks/evolution/drift/monitor.h"
#include "tasks/evolution/drift/redundancy.h"
#include "tasks/evolution/drift/samplers.h"
#include "tests/support/support.h"

namespace canopy {
namespace {

using test::error_of;
using testing::HasSubstr;

// A camera whose scene lies anywhere from 0, by day, to 1, by night.
class Camera {
 public:
  explicit Camera(const DriftOptions& options = {}, unsigned seed = 1) : monitor(options), random_(seed) {}

  void show(int frames, double scene) {
    show(frames, [&](double) { return scene; });
  }
  void fade(int frames) {
    show(frames, [](double progress) { return progress; });
  }
  void alternate(int frames, double first_share, double last_share) {
    show(frames, [&](double progress) {
      return std::bernoulli_distribution(std::lerp(first_share, last_share, progress))(random_) ? 1.0 : 0.0;
    });
  }

  DriftMonitor monitor;
  std::vector<Drift> drifts;
  std::uint64_t number = 0;
  int copies = 0;

  float noise = 0.05F;
  std::optional<float> score = 0.6F;  // unset: no boxes
  int hold = 1;
  std::size_t frame_size = 10;

 private:
  void show(int frames, const std::function<double(double)>& scene_at) {
    for (int i = 0; i < frames; ++i, ++number) {
      if (i % hold == 0) shoot(static_cast<float>(scene_at(1.0 * i / frames)));
      const auto drift = monitor.see(number, evidence_, [&] {
        ++copies;
        return Value(fmt::format("{:{}}", scene_, frame_size));
      });
      if (drift) drifts.push_back(*drift);
    }
  }

  void shoot(float scene) {
    scene_ = scene;
    std::normal_distribution<float> normal;
    for (float& feature : evidence_.scene) feature = 0.3F - 0.16F * scene + noise * normal(random_);
    evidence_.thumbnail.fill(evidence_.thumbnail[0] == 50 ? 100 : 50);
    evidence_.boxes.clear();
    if (!score) return;
    BoxEvidence& box = evidence_.boxes.emplace_back(BoxEvidence{2, *score + 0.05F * normal(random_)});
    for (float& feature : box.features) feature = 2 * scene + normal(random_);
  }

  std::mt19937 random_;
  Evidence evidence_;
  float scene_ = 0;
};

std::vector<DriftType> types(const Camera& camera) {
  std::vector<DriftType> all(camera.drifts.size());
  std::ranges::transform(camera.drifts, all.begin(), &Drift::type);
  return all;
}
using Types = std::vector<DriftType>;

TEST(Trigger, FindsASuddenChangeInBothDirections) {
  for (const int hold : {1, 10}) {
    Camera camera;
    camera.hold = hold;
    for (const double scene : {0, 1, 0, 1}) camera.show(300, scene);
    ASSERT_EQ(types(camera), Types(3, DriftType::sudden));
    for (std::size_t i = 0; i < 3; ++i) {
      const double change = 300.0 * (i + 1);
      EXPECT_NEAR(camera.drifts[i].t1, change, 10);
      EXPECT_NEAR(camera.drifts[i].t2, change, 10);
      EXPECT_NEAR(camera.drifts[i].t3, change + 90, 20);
    }
    EXPECT_TRUE(same_scene(camera.drifts[0].after, camera.drifts[2].after));
    EXPECT_TRUE(same_scene(camera.drifts[0].before, camera.drifts[1].after));
    EXPECT_FALSE(same_scene(camera.drifts[0].before, camera.drifts[2].after));
  }
}

TEST(Trigger, TellsAFadeFromAlternation) {
  for (unsigned seed = 1; seed <= 3; ++seed) {
    Camera fading({}, seed);
    fading.noise = 0.01F;
    fading.show(200, 0);
    fading.fade(500);
    fading.show(200, 1);
    ASSERT_EQ(types(fading), Types{DriftType::incremental});
    EXPECT_NEAR(fading.drifts[0].t1, 200, 40);
    EXPECT_NEAR(fading.drifts[0].t2, 700, 60);

    Camera alternating({}, seed);
    alternating.show(200, 0);
    alternating.alternate(500, 0, 1);
    alternating.show(200, 1);
    EXPECT_EQ(types(alternating), Types{DriftType::gradual});
  }
}

TEST(Trigger, FollowsADuskThatOutlastsItsHistory) {
  Camera camera;
  camera.noise = 0.005F;
  camera.fade(20'000);
  EXPECT_THAT(types(camera),
              testing::AllOf(testing::SizeIs(testing::AnyOf(2, 3)), testing::Each(DriftType::incremental)));
}

TEST(Trigger, RunsOutOfPatienceWithScenesThatAlternateForEver) {
  Camera camera({.patience = 400});
  camera.show(200, 0);
  camera.alternate(3000, 0.6, 0.6);
  ASSERT_EQ(types(camera), Types{DriftType::gradual});
  EXPECT_NEAR(camera.drifts[0].t3, 650, 40);
}

TEST(Trigger, IsNotDulledByADisturbedStart) {
  for (const auto& [lead, black] : {std::pair{0, 10}, {0, 30}, {0, 70}, {20, 20}, {70, 40}}) {
    SCOPED_TRACE(fmt::format("{} black frames after {}", black, lead));
    Camera camera;
    camera.noise = 0.005F;
    camera.show(lead, 0);
    camera.show(black, 2);
    camera.show(80, 0);
    EXPECT_FALSE(camera.monitor.status().scene);
    camera.show(100, 0);
    camera.show(150, 0.5);
    ASSERT_EQ(types(camera), Types{DriftType::sudden});
    EXPECT_NEAR(camera.drifts[0].t2, lead + black + 180, 2);
    EXPECT_NEAR(camera.drifts[0].before.mean[0], 0.3, 0.003);
  }
}

TEST(Trigger, IsNotDulledByAStepAsItsPatienceEnds) {
  Camera camera({.patience = 90});
  camera.noise = 0.005F;
  camera.show(200, 0);
  camera.show(60, 3);
  camera.show(200, 4);
  ASSERT_EQ(camera.drifts.size(), 1);
  EXPECT_LT(camera.drifts[0].t3, 300);
  camera.show(200, 4.5);
  ASSERT_EQ(camera.drifts.size(), 2);
  EXPECT_NEAR(camera.drifts[1].t2, 460, 2);
}

TEST(Trigger, TakesASceneThatIsNeverCalmAsItIs) {
  Camera camera({.patience = 400});
  camera.noise = 0.005F;
  for (int i = 0; i < 8; ++i) camera.show(60, i % 2);
  EXPECT_FALSE(camera.monitor.status().scene);
  camera.show(20, 0);
  EXPECT_TRUE(camera.monitor.status().scene);
}

TEST(Signature, TellsApartTheScenesThatTheTriggerDoes) {
  const DriftOptions keen{.scene_shift = 0.1};
  Camera camera(keen);
  camera.noise = 0.005F;
  for (const double scene : {0.0, 0.2, 0.0}) camera.show(300, scene);
  ASSERT_EQ(camera.drifts.size(), 2);
  const Drift& back = camera.drifts[1];
  EXPECT_TRUE(same_scene(back.before, back.after));
  EXPECT_FALSE(same_scene(back.before, back.after, keen));
  EXPECT_TRUE(same_scene(camera.drifts[0].before, back.after, keen));
  EXPECT_FALSE(same_scene({}, {{0.6F}}, {.scene_shift = 10}));
}

TEST(RedundancyFilter, PassesWhatHasChangedOrIsOverdue) {
  Thumbnail dark{};
  Thumbnail light{};
  light.fill(200);
  RedundancyFilter filter(3, 0.02);
  EXPECT_TRUE(filter.admit(0, dark));
  EXPECT_FALSE(filter.admit(2, light));
  EXPECT_TRUE(filter.admit(3, light));
  EXPECT_FALSE(filter.admit(52, light));
  EXPECT_TRUE(filter.admit(53, light));
  filter.reset();
  EXPECT_TRUE(filter.admit(54, light));
}

TEST(Trigger, IgnoresNoiseAndCopiesNoFrame) {
  Camera camera;
  camera.show(5000, 0);
  EXPECT_TRUE(camera.drifts.empty());
  EXPECT_EQ(camera.copies, 0);

  Camera frozen;
  frozen.hold = 1000;
  frozen.show(1000, 0);
  EXPECT_TRUE(frozen.drifts.empty());
}

TEST(Trigger, LetsAShortTunnelPass) {
  Camera camera;
  camera.show(200, 0);
  camera.show(50, 1);
  EXPECT_TRUE(camera.monitor.status().changing);
  EXPECT_GT(camera.monitor.status().buffered_frames, 0);
  camera.show(200, 0);
  EXPECT_TRUE(camera.drifts.empty());
  EXPECT_EQ(camera.monitor.status().buffered_frames, 0);
}

TEST(Trigger, FiresOnConfidenceAlone) {
  Camera camera;
  camera.show(200, 0);
  camera.score = 0.3F;
  camera.show(600, 0);
  ASSERT_EQ(types(camera), Types{DriftType::sudden});
  EXPECT_NEAR(camera.drifts[0].confidence_drop(), 0.5, 0.05);
  EXPECT_TRUE(same_scene(camera.drifts[0].before, camera.drifts[0].after));
}

TEST(Trigger, TakesNeitherASwapNorAnEmptyStreetForDrift) {
  Camera camera;
  camera.show(200, 0);
  camera.score.reset();
  camera.show(200, 0);
  EXPECT_FALSE(camera.monitor.status().confidence);
  camera.monitor.swap_model();
  camera.score = 0.3F;
  camera.show(400, 0);
  EXPECT_TRUE(camera.drifts.empty());
  EXPECT_NEAR(camera.monitor.status().confidence.value(), 0.3, 0.03);

  camera.score = 0.15F;
  camera.show(200, 0);
  EXPECT_EQ(camera.drifts.size(), 1);
}

TEST(Trigger, ReportsFrameNumbersAcrossAGap) {
  Camera camera;
  camera.show(200, 0);
  camera.number += 5000;
  camera.show(200, 1);
  ASSERT_EQ(types(camera), Types{DriftType::sudden});
  EXPECT_NEAR(camera.drifts[0].t2, 5200, 2);
  EXPECT_TRUE(camera.monitor.take_samples());
}

TEST(Sampling, WaitsForEnoughDistinctFramesAndGivesThemOnce) {
  Camera camera({.least_samples = 30});
  camera.hold = 10;
  camera.show(200, 0);
  camera.show(150, 1);
  ASSERT_EQ(camera.drifts.size(), 1);
  EXPECT_FALSE(camera.monitor.take_samples());
  camera.show(200, 1);
  const DriftSamples samples = camera.monitor.take_samples().value();
  EXPECT_THAT(samples.frames.size(), testing::AllOf(testing::Ge(30), testing::Le(35)));
  EXPECT_GE(samples.frames[0].number, 200);
  EXPECT_TRUE(same_scene(samples.scene, camera.drifts[0].after));
  camera.show(400, 1);
  EXPECT_FALSE(camera.monitor.take_samples());
}

TEST(Sampling, StartsAndStopsOnRequest) {
  Camera camera({.least_samples = 20, .most_samples = 25, .sample_every = 3});
  camera.monitor.start_sampling();
  camera.show(120, 0);
  EXPECT_EQ(camera.copies, 40);
  EXPECT_EQ(camera.monitor.take_samples().value().frames.size(), 25);

  camera.show(120, 1);
  EXPECT_TRUE(camera.monitor.status().sampling);
  camera.monitor.stop_sampling();
  EXPECT_EQ(camera.monitor.status().buffered_size, 0);
  camera.show(200, 1);
  EXPECT_FALSE(camera.monitor.take_samples());
}

TEST(Sampling, GivesWhatASmallBufferHolds) {
  Camera camera({.buffer_size = 100'000});
  camera.frame_size = 10'000;
  camera.show(200, 0);
  camera.show(120, 1);
  EXPECT_EQ(camera.monitor.status().buffered_size, 100'000);
  EXPECT_EQ(camera.monitor.take_samples().value().frames.size(), 10);
}

TEST(Sampling, OfGradualDriftPrefersNovelFrames) {
  const auto old_frames = [](DriftType sampler) {
    Camera camera({.sampler = sampler, .most_samples = 600});
    camera.show(300, 0);
    camera.alternate(500, 0, 1);
    camera.show(150, 1);
    const DriftSamples samples = camera.monitor.take_samples().value();
    return std::ranges::count_if(samples.frames,
                                 [](const auto& kept) { return kept.frame.text().ends_with('0'); });
  };
  EXPECT_LT(3 * old_frames(DriftType::gradual), old_frames(DriftType::sudden));
}

TEST(Sampling, OfIncrementalDriftSpeedsUp) {
  std::vector<BufferedFrame> frames(2200);
  for (std::size_t i = 0; i < frames.size(); ++i) frames[i].number = i;
  const auto kept = sample_drift(DriftType::incremental, {.t1 = 100, .t2 = 1900, .t3 = 1999}, frames);
  std::array<int, 22> by_hundred{};
  for (const BufferedFrame& frame : kept) ++by_hundred.at(frame.number / 100);
  EXPECT_EQ(by_hundred[0] + by_hundred[20] + by_hundred[21], 0);
  for (int i = 1; i < 20; ++i) EXPECT_NEAR(by_hundred[i], 5 + 5 * i, 1) << i;
}

TEST(FrameBuffer, ThinsOutEvenlyWithinBothBounds) {
  FrameBuffer buffer(50, 1000);
  for (std::uint64_t number = 0; number < 1000; ++number) {
    EXPECT_EQ(buffer.add({number, 0, Value(std::string(10, 'x'))}), number < 50);
  }
  EXPECT_FALSE(buffer.add({1000, 0, Value(std::string(1001, 'x'))}));
  EXPECT_EQ(buffer.frames(), 50);
  EXPECT_FALSE(buffer.add({1001, 0, Value(std::string(600, 'x'))}));
  EXPECT_EQ(buffer.size(), 1000);
  const std::vector<BufferedFrame> frames = buffer.take();
  EXPECT_EQ(frames[0].number, 0);
  for (std::size_t i = 1; i < frames.size(); ++i) EXPECT_LE(frames[i].number - frames[i - 1].number, 50);
}

TEST(Evidence, SurvivesTheWireAndRefusesDamage) {
  Evidence evidence{.scene = {0.5F, -0.25F}, .thumbnail = {1, 2, 3}};
  evidence.boxes.assign(kMostEvidenceBoxes, {7, 0.5F, 0.75F, {1, 2}});
  const std::string bytes = encode_evidence(evidence);
  EXPECT_EQ(decode_evidence(bytes).value(), evidence);
  for (std::size_t length = 0; length < bytes.size(); ++length)
    EXPECT_FALSE(decode_evidence(bytes.substr(0, length)));
  EXPECT_THAT(error_of(decode_evidence('\2' + bytes.substr(1))), HasSubstr("version"));
  evidence.boxes[3].features[5] = NAN;
  EXPECT_THAT(error_of(decode_evidence(encode_evidence(evidence))), HasSubstr("out of range"));
}

TEST(Evidence, FrameDifferenceAllowsForBrightness) {
  Thumbnail before{};
  for (const auto& [level, expected] : {std::pair{20, 0.25}, {200, 0.0}}) {
    before.fill(level);
    Thumbnail after = before;
    std::fill_n(after.begin(), after.size() / 4, level + 8);
    EXPECT_EQ(frame_difference(before, after), expected);
  }
}

TEST(Signature, ReadsBackExactly) {
  const SceneSignature signature{{0.1F, -1e-7F, 1.0F / 3}, 0.02F};
  const std::string text = format_signature(signature);
  EXPECT_EQ(parse_signature(text).value(), signature);
  for (const std::string& bad :
       {text + " 1", text + " ", text + "x", "v2" + text.substr(2), std::string("v1 nan")}) {
    EXPECT_THAT(error_of(parse_signature(bad)), HasSubstr("scene signature")) << bad;
  }
}

TEST(BoxCalibration, LearnsACurvedOverlapAndTravelsAsText) {
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): the test is to repeat
  const auto example = [&] {
    IouRegressor::Example made;
    for (float& feature : made.features) feature = std::uniform_real_distribution<float>(4, 6)(random);
    made.iou = 0.1F + 0.4F * (made.features[0] - 4) * (made.features[3] - 4) / 2;
    return made;
  };
  std::vector<IouRegressor::Example> examples(600);
  std::ranges::generate(examples, example);
  const std::vector<BoxEvidence> boxes = {{3, 1, 1, {1}}, {3, 1, 1, {3}}};
  const std::string text = format_calibration({IouRegressor::fit(examples), ClassFeatures::fit(boxes)});
  const BoxCalibration calibration = parse_calibration(text).value();
  EXPECT_EQ(format_calibration(calibration), text);
  EXPECT_EQ(calibration.classes.typical.at(3)[0], 2);

  std::ranges::generate(examples, example);
  double error = 0;
  for (const auto& [features, iou] : examples)
    error += std::abs(calibration.localisation.predict(features) - iou);
  EXPECT_LT(error / examples.size(), 0.06);  // a constant gives 0.14

  EXPECT_FALSE(IouRegressor::fit(std::span(examples).first(5)).fitted());
  EXPECT_EQ(parse_calibration("").value().localisation.predict({}), 1);
  EXPECT_THAT(error_of(parse_calibration(text.substr(0, text.rfind(' ')))), HasSubstr("cut short"));
  EXPECT_THAT(error_of(parse_calibration("v1 2 0 0")), HasSubstr("weights"));
}

TEST(BoxCalibration, NoveltyWeighsClassesEqually) {
  ClassFeatures classes{.typical = {{0, {}}, {1, {}}}};
  classes.spread.fill(2);
  BoxEvidence far{1};
  far.features.fill(6);
  EXPECT_DOUBLE_EQ(classes.novelty(std::vector<BoxEvidence>{{0}, {0}, {0}, far, {9}}), 1.5);
  EXPECT_TRUE(std::isinf(classes.novelty({})));
}

Result<DriftOptions> options_of(const std::string& text) {
  return read_drift_options(Yaml::parse(text, "site.yaml").value());
}

TEST(Options, ReadBackAndMakeRoomForWhatIsGiven) {
  EXPECT_EQ(options_of("{}").value(), DriftOptions());
  for (const char* text :
       {"{window: 2000, sampler: gradual, scene_shift: 0.35, buffer_size: 1MiB}", "{settle: 20}",
        "{least_samples: 1000}", "{most_samples: 10}", "{buffer_frames: 8}"}) {
    const DriftOptions options = options_of(text).value();
    EXPECT_NE(options, DriftOptions());
    EXPECT_EQ(options_of(drift_options_json(options)).value(), options) << text;
  }
}

TEST(Options, NameTheFault) {
  for (const auto& [text, cause] : {std::pair{"{windw: 3}", "'window'"},
                                    {"{window: 0}", "6"},
                                    {"{window: 50, settle: 40}", "at least `window`"},
                                    {"{confidence_drop: 30}", "from 0.01 to 1"},
                                    {"{least_samples: 20, most_samples: 10}", "10"},
                                    {"{sampler: fast}", "expected auto"},
                                    {"{buffer_size: 1kB}", "100kB"}}) {
    EXPECT_THAT(error_of(options_of(text)), testing::AllOf(HasSubstr("site.yaml:1:"), HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace canopy
