// Real detectors on real frames. The expected figures were measured with pycocotools and ONNX Runtime.

#include "tasks/vision/detection/evaluation.h"
#include "tasks/vision/detection/input.h"
#include "tasks/vision/detection/retraining.h"
#include "tests/tasks/models/tensors.h"

namespace canopy {
namespace {

constexpr const char* kFastestDet = "{file: fastestdet_352.onnx, head: fastestdet}";
constexpr const char* kYolox = "{file: yolox_nano_416.onnx, head: yolox}";
constexpr const char* kWideYolox = "{file: yolox_nano_416.onnx, head: yolox, size: 640x384}";

DetectorModel shared_model(const std::string& card) {
  return read_model(Yaml::parse(card, test::shared_data() / "vision/models/card.yaml").value()).value();
}

DataSet bdd(const std::string& condition, const std::string& split) {
  return read_coco(test::shared_data() / "vision/bdd100k" / condition / "annotations.json", {}, split)
      .value();
}

double car_ap(const DetectorModel& model, const std::string& condition,
              EngineKind engine = default_engine()) {
  Detector detector = Detector::load(model, {engine}).value();
  const std::vector<ClassScore> scores = evaluate(detector, bdd(condition, "test")).value();
  const double ap = std::ranges::find(scores, "car", &ClassScore::label)->precision.value().at_50;
  fmt::print("{} {}x{} on {}, {}: car AP {:.3f}\n", model.card.head, detector.input_size().width,
             detector.input_size().height, engine_name(engine), condition, ap);
  return ap;
}

class Accuracy : public testing::TestWithParam<EngineKind> {};

TEST_P(Accuracy, MatchesTheReference) {
  REQUIRE_SHARED_DATA();
  if (!has_engine(GetParam())) GTEST_SKIP() << "this build lacks the engine";
  EXPECT_NEAR(car_ap(shared_model(kFastestDet), "day", GetParam()), 0.269, 0.01);
  EXPECT_NEAR(car_ap(shared_model(kFastestDet), "night", GetParam()), 0.115, 0.01);
  EXPECT_NEAR(car_ap(shared_model(kYolox), "day", GetParam()), 0.389, 0.01);
  EXPECT_NEAR(car_ap(shared_model(kYolox), "night", GetParam()), 0.188, 0.01);
  EXPECT_NEAR(car_ap(shared_model(kWideYolox), "day", GetParam()), 0.509, 0.01);
  EXPECT_NEAR(car_ap(shared_model(kWideYolox), "night", GetParam()), 0.240, 0.01);
}

INSTANTIATE_TEST_SUITE_P(Engines, Accuracy, testing::Values(EngineKind::onnxruntime, EngineKind::libtorch));

TEST(Engines, AgreeOnABatchOfRealFrames) {
  REQUIRE_SHARED_DATA();
  REQUIRE_ONNXRUNTIME();
  const DataSet data = bdd("day", "adapt");
  for (const char* card : {kFastestDet, kYolox}) {
    const DetectorModel model = shared_model(card);
    const ModelGraph graph = load_onnx(model.onnx.text()).value();
    const InputSize size = Detector::load(model)->input_size();
    std::vector<float> pixels;
    for (int i = 0; i < 3; ++i) {
      const Image fitted =
          fit_to_input(load_image(data.images[i].file).value(), model.card.preprocessing, size);
      const Tensor input = to_input(fitted, model.card.preprocessing, size);
      pixels.insert(pixels.end(), input.floats().begin(), input.floats().end());
    }
    const Tensor batch = Tensor::of_floats({3, 3, size.height, size.width}, pixels);
    const Tensor together = test::run_on(EngineKind::libtorch, graph, batch);
    for (int i = 0; i < 3; ++i) {
      test::expect_close(together.item(i), test::run_on(EngineKind::onnxruntime, graph, batch.item(i)),
                         3e-4F);
    }
  }
}

TEST(Retraining, TeachesFastestDetTheNightWithoutHumanLabels) {
  REQUIRE_SHARED_DATA();
  const DetectorModel student = shared_model(kFastestDet);
  Detector teacher = Detector::load(shared_model(kWideYolox)).value();
  std::vector<LabelledFrame> frames;
  for (const AnnotatedImage& entry : bdd("night", "adapt").images) {
    const Image image = load_image(entry.file).value();
    frames.push_back({image, label_frame(teacher, student.card, image).value()});
  }
  const DetectorModel trained = fine_tune(student, frames).value();
  EXPECT_GE(car_ap(trained, "night") - car_ap(student, "night"), 0.05);
}

TEST(Retraining, TeachesYoloxTheNightFromSeventyAnnotatedFrames) {
  REQUIRE_SHARED_DATA();
  const DetectorModel student = shared_model(kYolox);
  const std::vector<std::string>& labels = student.card.labels;
  const DataSet data = bdd("night", "adapt");
  std::vector<LabelledFrame> frames;
  for (std::size_t i = 0; i < data.images.size(); i += 4) {
    LabelledFrame& frame = frames.emplace_back(LabelledFrame{load_image(data.images[i].file).value(), {}});
    for (Truth object : data.images[i].objects) {
      object.box.label =
          static_cast<int>(std::ranges::find(labels, data.classes[object.box.label]) - labels.begin());
      frame.boxes.push_back(object.box);
    }
  }
  EXPECT_GE(car_ap(fine_tune(student, frames).value(), "night") - car_ap(student, "night"), 0.03);
}

}  // namespace
}  // namespace canopy
