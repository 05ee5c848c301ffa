#include <cmath>

#include "bench/drift/footage.h"
#include "tasks/evolution/drift/scene_filters.h"
#include "tasks/models/model_graph.h"
#include "tasks/vision/detection/retraining.h"
#include "tests/support/support.h"

namespace canopy {
namespace {

// Finds a box of 16x16 pixels at the corner of each bright cell, and is the surer the higher `gain` is.
DetectorModel lamp_finder(float gain) {
  ModelGraph graph;
  const Attributes cell = {{"kernel_shape", Integers{16, 16}}, {"strides", Integers{16, 16}}};
  const std::string cells = graph.add("AveragePool", {graph.add_input("image", {1, 3, 128, 128})}, cell);
  std::vector<float> weights(std::size_t{6} * 3);
  weights[0] = gain;
  const float eighth = -std::log(7.0F);
  graph.add_output(
      graph.add("Conv", {cells, graph.add_weight("w", Tensor::of_floats({6, 3, 1, 1}, weights)),
                         graph.add_weight("b", Tensor::of_floats({6}, {0, 0, 0, eighth, eighth, 1}))}),
      {1, 6, 8, 8});
  Card card = default_card("fastestdet").value();
  card.labels = {"lamp"};
  return {card, save_onnx(graph).value()};
}

// Fills a cell of a picture of 256x256 pixels, and returns the box that lamp_finder() gives it.
Box light(Image& image, int column, int row, std::uint8_t level) {
  for (int y = 32 * row; y < 32 * (row + 1); ++y) std::fill_n(image.row(y) + 96 * column, 96, level);
  return Box::around(32.0F * column, 32.0F * row, 32, 32);
}

Image stripes(int width, int height) {
  Image image(width, height);
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < 3 * width; ++x)
      image.row(y)[x] = x / 3 * 8 / width % 2 == 0 ? 40 : 200 - 30 * (x % 3);
  }
  return image;
}

double distance(const Image& a, const Image& b) {
  return scene_distance({filter_scene(a).scene}, {filter_scene(b).scene});
}

TEST(SceneFilters, SeeLightAndBlurButNotSizeOrCompression) {
  const Image image = stripes(640, 360);
  EXPECT_LT(distance(image, stripes(352, 352)), 0.02);
  EXPECT_LT(distance(image, decode_image(encode_jpeg(image, 60).value()).value()), 0.02);
  EXPECT_GT(distance(image, resize_area(image, 1, 1)), 0.2);
  EXPECT_GT(distance(Image(9, 5, 120), Image(9, 5, 60)), 0.2);
  EXPECT_NEAR(filter_scene(Image(64, 4096, 255)).scene[0], 1, 1e-3);
}

TEST(Observer, GivesTheDetectorsBoxesAndEvidenceThatNoCutChanges) {
  Image image(256, 256);
  light(image, 2, 3, 255);
  light(image, 5, 5, 100);
  light(image, 6, 1, 20);
  Detector detector = Detector::load(lamp_finder(1)).value();
  const Evidence evidence = observe(detector, {}, image).value().evidence;
  ASSERT_EQ(evidence.boxes.size(), 2);
  EXPECT_NEAR(evidence.boxes[0].confidence(), 1, 1e-3);
  for (const auto& [cut, count] : {std::pair{0.1F, 3}, {0.9F, 1}}) {
    const Sighting seen = observe(detector, {}, image, cut).value();
    ASSERT_EQ(seen.boxes.size(), count);
    EXPECT_EQ(iou(seen.boxes.back(), detector.detect(image, cut).value().back()), 1);
    EXPECT_EQ(seen.evidence, evidence);
  }
  Detector retrained = Detector::load(lamp_finder(0.5F)).value();
  EXPECT_EQ(observe(retrained, {}, image).value().evidence.scene, evidence.scene);
  EXPECT_FALSE(observe(detector, {}, Image()));
}

TEST(Observer, LearnsWhichBoxesTheTeacherConfirms) {
  std::vector<LabelledFrame> frames(30, {Image(256, 256)});
  for (int i = 0; i < 30; ++i) {
    light(frames[i].image, 1 + i % 7, 1, 255);
    frames[i].boxes = {light(frames[i].image, 1 + i % 5, 6, 200)};
  }
  DetectorModel model = lamp_finder(1);
  Detector detector = Detector::load(model).value();
  model.card.calibration = calibrate(detector, frames).value();
  const BoxCalibration calibration =
      parse_calibration(unpack_model(pack_model(model))->card.calibration).value();
  const std::vector<BoxEvidence> boxes = observe(detector, calibration, frames[3].image)->evidence.boxes;
  ASSERT_EQ(boxes.size(), 2);
  EXPECT_LT(boxes[0].confidence(), 0.1);
  EXPECT_GT(boxes[1].confidence(), 0.7);
  EXPECT_FALSE(parse_calibration(calibrate(detector, {}).value())->localisation.fitted());
}

TEST(RealFrames, DayAndNightTriggerWithin150FramesAndNotOtherwise) {
  REQUIRE_SHARED_DATA();
  bench::Footage footage(test::shared_data() / "vision");
  for (const int hold : {1, 10}) {
    std::array decks = {bench::Deck(footage.stills(bench::kDay, "test"), 1),
                        bench::Deck(footage.stills(bench::kNight, "test"), 1)};
    bench::Clip clip;
    for (int phase = 0; phase < 4; ++phase) decks[phase % 2].deal(clip, 3000, hold);
    const std::vector<Drift> drifts = bench::replay(clip).drifts;
    ASSERT_EQ(drifts.size(), 3);
    for (std::size_t i = 0; i < 3; ++i) {
      EXPECT_EQ(drifts[i].type, DriftType::sudden);
      EXPECT_NEAR(drifts[i].t3, 3000.0 * (i + 1) + 75, 75);
    }
    EXPECT_TRUE(same_scene(drifts[0].after, drifts[2].after));
    EXPECT_FALSE(same_scene(drifts[1].after, drifts[2].after));
  }
}

}  // namespace
}  // namespace canopy
