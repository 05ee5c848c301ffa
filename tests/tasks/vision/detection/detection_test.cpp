// Cards, heads, scoring and retraining, on generated models and pictures.

#include "tasks/vision/detection/evaluation.h"
#include "tasks/vision/detection/input.h"
#include "tasks/vision/detection/losses.h"
#include "tasks/vision/detection/retraining.h"
#include "tests/tasks/vision/detection/squares.h"

namespace canopy {
namespace {

using test::error_of;
using test::squares;
using test::tiny_model;
using testing::AllOf;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;

class Cards : public testing::Test {
 protected:
  Result<DetectorModel> read(const std::string& text) {
    folder_.write("m.onnx", model_.onnx.text());
    return read_model(folder_.write("card.yaml", text));
  }
  std::string refusal(const std::string& more) {
    return error_of(read("file: m.onnx\nhead: yolox\n" + more));
  }

  test::TempFolder folder_;
  DetectorModel model_ = tiny_model("yolox");
};

TEST_F(Cards, DefaultToTheFamilyAndCoco) {
  const Card card = read("{file: m.onnx, head: yolox}")->card;
  EXPECT_EQ(card.labels.size(), 80U);
  EXPECT_EQ(card.labels[2], "car");
  EXPECT_EQ(card.preprocessing.fit, Preprocessing::Fit::letterbox);
}

TEST_F(Cards, PackIntoAnOnnxFileWithoutPaths) {
  folder_.write("names.txt", "\xEF\xBB\xBFr\"ed \r\nblue: ü\r\n\r\n");
  const DetectorModel model = read(
                                  "{file: m.onnx, head: yolox, size: 96x32, labels: names.txt, min_score: "
                                  "0.2, nms_iou: 0.6, max_boxes: 7,"
                                  " engine: libtorch, teacher_classes: {car: 'r\"ed', dog: null},"
                                  " preprocessing: {fit: stretch, filter: area, channels: rgb, divisor: 2, "
                                  "mean: [1, 2, 3], deviation: 0.5, padding: 9}}")
                                  .value();
  EXPECT_THAT(model.card.labels, ElementsAre("r\"ed", "blue: ü"));
  const Value packed = pack_model(model);
  EXPECT_EQ(packed.text().find(folder_.path().string()), std::string::npos);
  EXPECT_EQ(load_onnx(packed.text())->metadata.at("canopy.card"), card_json(model.card));

  const DetectorModel unpacked = unpack_model(packed).value();
  EXPECT_EQ(card_json(unpacked.card), card_json(model.card));
  EXPECT_EQ(unpacked.card.size, (InputSize{96, 32}));
  EXPECT_EQ(unpacked.card.teacher_classes.at("dog"), "");
  EXPECT_THAT(unpacked.card.preprocessing.mean, ElementsAre(1, 2, 3));
  EXPECT_EQ(unpacked.onnx.text(), model_.onnx.text());
  EXPECT_EQ(unpacked.onnx.bytes().data(), packed.bytes().data());

  EXPECT_EQ(read_model(folder_.write("packed.onnx", packed.text()))->card.max_boxes, 7);
  EXPECT_EQ(read("{file: packed.onnx, head: yolox}")->onnx.text(), model_.onnx.text());
  EXPECT_THAT(error_of(unpack_model(model_.onnx)), HasSubstr("holds no card"));
}

TEST_F(Cards, NameThePlaceAndTheCause) {
  EXPECT_THAT(error_of(read("{file: m.onnx, head: yolo}")),
              AllOf(HasSubstr("card.yaml:1:"), HasSubstr("unknown head 'yolo'")));
  EXPECT_THAT(error_of(read("{file: gone.onnx, head: yolox}")), HasSubstr("gone.onnx: cannot read"));
  folder_.write("cut.onnx", model_.onnx.text().substr(0, 999));
  EXPECT_THAT(error_of(read("{file: cut.onnx, head: yolox}")),
              AllOf(HasSubstr("cut.onnx"), HasSubstr("cut short")));
  for (const char* line : {"size: 640x", "size: 0x32", "size: 99999x32", "size: [1, 2]", "sise: 32",
                           "min_score: 30", "engine: tf", "labels: []", "teacher_classes: {van: kar}",
                           "preprocessing: {deviation: 0}", "format: 2"}) {
    EXPECT_THAT(refusal(line), HasSubstr("card.yaml:3:")) << line;
  }
}

TEST(Detector, RefusesAHeadThatDoesNotMatchTheModel) {
  DetectorModel model = tiny_model("yolox");
  model.card.labels.emplace_back("green");
  EXPECT_THAT(error_of(Detector::load(model)),
              AllOf(HasSubstr("gives [1,84,7]"), HasSubstr("expects one output [1,84,8]")));
  model.card = tiny_model("fastestdet").card;
  EXPECT_THAT(error_of(Detector::load(model)), HasSubstr("does not match the head 'fastestdet'"));
}

// Two classes at 64x32, and so 42 cells.
std::unique_ptr<Head> head_for(const char* family, const Shape& output) {
  return find_family(family).value()->make_head({{64, 32}, 2, {output}});
}

TEST(YoloHeads, ReadBoxesInPixelsFromEitherLayout) {
  std::vector<float> rows(std::size_t{126} * 7);
  std::ranges::copy(std::array{20.F, 10.F, 8.F, 4.F, 0.8F, 0.1F, 0.5F}, &rows[std::size_t{100} * 7]);
  std::ranges::copy(std::array{30.F, 10.F, 8.F, 4.F, 0.9F, 0.2F, 0.1F}, &rows[7]);
  std::vector<float> columns(std::size_t{6} * 42);
  const std::array numbers = {20.F, 10.F, 8.F, 4.F, 0.1F, 0.4F};
  for (std::size_t i = 0; i < numbers.size(); ++i) columns[i * 42 + 41] = numbers[i];
  for (const auto& [family, output] : {std::pair("yolov5", Tensor::of_floats({1, 126, 7}, rows)),
                                       std::pair("yolov8", Tensor::of_floats({1, 6, 42}, columns))}) {
    EXPECT_THAT(head_for(family, output.shape)->decode({&output, 1}, 0.3F),
                ElementsAre(testing::FieldsAre(16, 8, 8, 4, 1, testing::FloatEq(0.4F))))
        << family;
  }
  EXPECT_NO_THROW(head_for("yolov5", {1, 129, 7})) << "a fourth grid, of stride 64";
  EXPECT_THAT(error_of(attempt([] { return head_for("yolov8", {1, 42, 6}); })), HasSubstr("[1,6,42]"));
}

TEST(Input, IsLetterboxedReorderedAndNormalised) {
  Image image(2, 1);
  image.pixels = {10, 20, 30, 40, 50, 60};
  const Preprocessing steps{.fit = Preprocessing::Fit::letterbox,
                            .bgr = true,
                            .divisor = 10,
                            .mean = {1, 0, 0},
                            .deviation = {1, 1, 0.5F},
                            .padding = 100};
  const Image fitted = fit_to_input(image, steps, {2, 2});
  test::expect_close(to_input(fitted, steps, {2, 2}),
                     Tensor::of_floats({1, 3, 2, 2}, {2, 5, 9, 9, 2, 5, 10, 10, 2, 8, 20, 20}));
  EXPECT_EQ(to_input(fitted, steps, {2, 2}, true).floats()[0], 5);
}

TEST(Suppression, WorksWithinAClass) {
  const std::vector<Box> boxes = {
      {0, 0, 10, 10, 0, 0.5F}, {1, 0, 10, 10, 0, 0.9F}, {1, 0, 10, 10, 1, 0.7F}, {8, 0, 10, 10, 0, 0.6F}};
  std::vector<float> scores;
  for (const Box& box : suppress_overlaps(boxes, 0.45F, 9)) scores.push_back(box.score);
  EXPECT_THAT(scores, ElementsAre(0.9F, 0.7F, 0.6F));
  EXPECT_EQ(suppress_overlaps(boxes, 0.45F, 2).size(), 2U);
}

TEST(BoxLoss, HasTheSlopeThatItClaims) {
  const Box truth = Box::around(10, 10, 8, 6);
  for (const std::array<float, 4> at : {std::array<float, 4>{12, 9, 7, 5}, {10, 11, 20, 2}, {25, 3, 4, 4}}) {
    const auto loss = [&](int i, float nudge) {
      std::array<float, 4> moved = at;
      moved[i] += nudge;
      return box_loss(Box::around(moved[0], moved[1], moved[2], moved[3]), truth);
    };
    for (int i = 0; i < 4; ++i) {
      EXPECT_THAT(loss(i, 0).slope[i],
                  FloatNear((loss(i, 0.01F).loss - loss(i, -0.01F).loss) / 0.02F, 1e-3F));
    }
  }
}

TEST(AveragePrecision, FollowsCocosRules) {
  PrecisionMeter meter;
  EXPECT_FALSE(meter.result());
  // In order of score: right, inside the crowd, a second box on the first object, right up to IoU 0.72.
  meter.add(
      {{{100, 0, 50, 50}, true}, {{0, 0, 10, 10}}, {{20, 0, 10, 10}}},
      {{20, 0, 7.2F, 10, 0, 0.6F}, {0, 0, 10, 10, 0, 0.9F}, {110, 5, 5, 5, 0, 0.8F}, {0, 0, 10, 9, 0, 0.7F}});
  meter.add({{{0, 0, 10, 10}}, {{20, 0, 10, 10}}}, {});
  EXPECT_EQ(meter.objects(), 4U);
  const double loose = (26 + 25 * 2.0 / 3) / 101;
  EXPECT_NEAR(meter.result()->at_50, loose, 1e-9);
  EXPECT_NEAR(meter.result()->at_50_to_95, (loose + 26.0 / 101) / 2, 1e-9);
}

TEST(CocoFile, IsReadBySplitAndRefusedWithThePlace) {
  const test::TempFolder folder;
  const auto read = [&](const std::string& object, const std::string& split) {
    return read_coco(folder.write("a.json", R"({"categories": [{"id": 7, "name": "red"}], "images": [
        {"id": 1, "file_name": "a.jpg", "split": "test"}, {"id": 2, "file_name": "b.jpg", "split": "adapt"}],
        "annotations": [)" + object + "]}"),
                     {}, split);
  };
  const DataSet data =
      read(R"({"image_id": 1, "category_id": 7, "bbox": [1, 2, 3, 4], "iscrowd": 1})", "test").value();
  ASSERT_EQ(data.images.size(), 1U);
  EXPECT_EQ(data.images[0].file, folder.path() / "a.jpg");
  EXPECT_TRUE(data.images[0].objects.at(0).crowd);
  EXPECT_THAT(error_of(read("", "val")), HasSubstr("the splits are adapt, test"));
  EXPECT_THAT(error_of(read(R"({"image_id": 3})", "test")),
              HasSubstr("a.json: annotations[0]: there is no image 3"));
  EXPECT_THAT(error_of(read("{", "test")), AllOf(HasSubstr("a.json"), HasSubstr("line 3")));
}

class Retraining : public testing::TestWithParam<const char*> {
 protected:
  static double red_ap(const DetectorModel& model) {
    Detector detector = Detector::load(model).value();
    PrecisionMeter meter;
    for (const LabelledFrame& frame : squares(40, 2)) {
      std::vector<Box> found = detector.detect(frame.image, 0.01F).value();
      std::erase_if(found, [](const Box& box) { return box.label != 0; });
      meter.add(frame.boxes[0].label == 0 ? std::vector<Truth>{{frame.boxes[0]}} : std::vector<Truth>(),
                found);
    }
    return meter.result()->at_50;
  }

  DetectorModel model_ = tiny_model(GetParam());
};

TEST_P(Retraining, TeachesAFreshNetworkThatThenServesAsATeacher) {
  const DetectorModel trained =
      fine_tune(model_, squares(96, 1), {.epochs = 15, .learning_rate = 1e-2, .frozen_layers = 0}).value();
  EXPECT_LT(red_ap(model_), 0.1);
  EXPECT_GT(red_ap(trained), 0.8);

  Detector teacher = Detector::load(trained).value();
  const std::vector<LabelledFrame> frames = squares(2, 1);
  Card student = model_.card;
  student.labels = {"green", "blue", "crimson"};
  EXPECT_TRUE(label_frame(teacher, student, frames[0].image)->empty());
  EXPECT_EQ(label_frame(teacher, student, frames[1].image)->at(0).label, 1);
  student.teacher_classes = {{"red", "crimson"}, {"blue", ""}};
  EXPECT_EQ(label_frame(teacher, student, frames[0].image)->at(0).label, 2);
  EXPECT_TRUE(label_frame(teacher, student, frames[1].image)->empty());
  student.teacher_classes.erase("red");
  EXPECT_THAT(error_of(label_frame(teacher, student, frames[0].image)),
              HasSubstr("none of the student's classes"));
}

TEST_P(Retraining, ResumesToTheSameWeightsAfterACancellation) {
  const std::vector<LabelledFrame> frames = squares(10, 1);
  TrainingOptions options{.epochs = 3, .frozen_layers = 1, .seed = 4};
  const DetectorModel whole = fine_tune(model_, frames, options).value();

  std::optional<Value> saved;
  int steps = 0;
  const TrainingHooks hooks{.cancelled = [&] { return steps == 4; },
                            .progress = [&](const TrainingProgress& progress) { steps = progress.step; },
                            .save_checkpoint = [&](Value state) { saved = std::move(state); }};
  EXPECT_EQ(error_of(fine_tune(model_, frames, options, hooks)), "cancelled");
  ASSERT_TRUE(saved);
  steps = 0;
  const TrainingHooks resumed{.progress = [&](const TrainingProgress&) { ++steps; }, .resume = saved};
  EXPECT_TRUE(fine_tune(model_, frames, options, resumed)->onnx.text() == whole.onnx.text());
  EXPECT_EQ(steps, 6);

  EXPECT_THAT(error_of(fine_tune(model_, squares(10, 2), options, resumed)), HasSubstr("other frames"));
  options.seed = 5;
  EXPECT_FALSE(fine_tune(model_, frames, options)->onnx.text() == whole.onnx.text());
}

TEST_P(Retraining, RefusesWhatItCannotLearnFrom) {
  std::vector<LabelledFrame> frames = squares(1, 1);
  EXPECT_THAT(error_of(fine_tune(model_, frames, {.epochs = 0})), HasSubstr("epochs"));
  frames[0].boxes[0].label = 2;
  EXPECT_THAT(error_of(fine_tune(model_, frames)), HasSubstr("class 2"));
  frames[0].boxes.clear();
  EXPECT_THAT(error_of(fine_tune(model_, frames)), HasSubstr("has a labelled object"));
}

INSTANTIATE_TEST_SUITE_P(Families, Retraining, testing::Values("fastestdet", "yolov5", "yolov8", "yolox"));

}  // namespace
}  // namespace canopy
