// The checks around a retraining, on generated boxes, pictures and models.

#include <algorithm>
#include <random>

#include "tasks/evolution/training/freezing.h"
#include "tasks/evolution/training/held_out.h"
#include "tasks/evolution/training/judge.h"
#include "tasks/evolution/training/retrain.h"
#include "tasks/evolution/training/saved_labels.h"
#include "tasks/models/rewrites.h"
#include "tests/tasks/vision/detection/squares.h"

namespace canopy {
namespace {

using test::error_of;
using test::squares;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

BoxesByFrame labels_of(const std::vector<LabelledFrame>& frames) {
  BoxesByFrame labels(frames.size());
  std::ranges::transform(frames, labels.begin(), &LabelledFrame::boxes);
  return labels;
}

BoxesByFrame first_of(BoxesByFrame boxes, std::size_t count) {
  std::fill(boxes.begin() + count, boxes.end(), std::vector<Box>());
  return boxes;
}

ModelVerdict verdict_on(const BoxesByFrame& labels, const BoxesByFrame& before, const BoxesByFrame& after) {
  return judge(labels, before, after, examine_labels(labels, before, {.labels = {"red", "blue"}})).verdict;
}

TEST(Labels, LoseTheUnsureTheThinAndTheRepeated) {
  const Card teacher = default_card("detr").value();
  const std::vector<Box> found = {{0, 0, 10, 10, 1, 0.8F}, {0, 1, 10, 10, 0, 1},   {20, 0, 10, 10, 0, 0.6F},
                                  {40, 0, 0.5F, 10, 0, 1}, {NAN, 0, 10, 10, 2, 1}, {5, 0, 10, 10, 1, 0.7F}};
  const std::vector<Box> kept = filter_labels(labels_from(found, teacher, teacher).value());
  ASSERT_EQ(kept.size(), 2U);
  EXPECT_EQ(kept[0].y, 1);
  EXPECT_NEAR(kept[1].score, 0.3, 1e-5);
}

TEST(Judge, TellsBetterFromWorseFromNoise) {
  const BoxesByFrame truth = labels_of(squares(40, 1));
  EXPECT_EQ(verdict_on(truth, first_of(truth, 20), truth), ModelVerdict::better);
  EXPECT_EQ(verdict_on(truth, first_of(truth, 0), truth), ModelVerdict::better);
  EXPECT_EQ(verdict_on(truth, truth, first_of(truth, 10)), ModelVerdict::worse);
  EXPECT_EQ(verdict_on(truth, truth, truth), ModelVerdict::unproven);
  BoxesByFrame others = first_of(truth, 24);
  std::fill_n(others.begin(), 3, std::vector<Box>());
  EXPECT_EQ(verdict_on(truth, first_of(truth, 20), others), ModelVerdict::unproven);
}

TEST(Judge, IsNotFooledByAModelThatLearnedWrongLabelsPerfectly) {
  const BoxesByFrame truth = labels_of(squares(40, 1));
  const auto learned = [&](const BoxesByFrame& before, const std::function<void(Box&)>& corrupt) {
    BoxesByFrame labels = truth;
    for (std::vector<Box>& frame : labels) corrupt(frame[0]);
    return verdict_on(labels, before, labels);
  };
  EXPECT_EQ(learned(truth, [](Box& box) { box.label = 1 - box.label; }), ModelVerdict::bad_labels);
  EXPECT_EQ(learned(truth, [](Box& box) { box.x += box.width / 2; }), ModelVerdict::bad_labels);
  const auto same_everywhere = [](Box& box) { box = {300, 0, 20, 20, 0}; };
  EXPECT_EQ(learned(truth, same_everywhere), ModelVerdict::bad_labels);
  EXPECT_EQ(learned(first_of(truth, 0), same_everywhere), ModelVerdict::unproven);
}

TEST(Judge, RefusesATeacherThatMissesAllThatTheStudentKnowsAndMisnamesTheRest) {
  const BoxesByFrame before = labels_of(squares(60, 1));
  BoxesByFrame labels(before.size());
  for (std::size_t i = 0; i < labels.size(); ++i) labels[i] = {{200.0F + 30 * i, 0, 20, 20, 0}};
  EXPECT_EQ(verdict_on(labels, before, labels), ModelVerdict::bad_labels);
}

TEST(Judge, DoesNotLetParkedCarsVouchForShuffledPeople) {
  const Box parked{300, 0, 20, 20, 1};
  const BoxesByFrame people = labels_of(squares(40, 1));
  BoxesByFrame labels(people.size());
  BoxesByFrame before(people.size());
  for (std::size_t i = 0; i < people.size(); ++i) {
    labels[i] = {parked, people[(i + 7) % people.size()][0]};
    before[i] = {people[i][0]};
    labels[i][1].label = before[i][0].label = 0;
    if (i % 2 == 0) before[i].push_back(parked);
  }
  const BoxesByFrame after(people.size(), {parked});
  EXPECT_GT(accuracy_of(after, labels), accuracy_of(before, labels) + 0.2);
  EXPECT_EQ(verdict_on(labels, before, after), ModelVerdict::bad_labels);
}

TEST(Judge, LetsABlindStudentLearnACarParkButNotForgetAClass) {
  BoxesByFrame labels = labels_of(squares(40, 1));
  for (std::vector<Box>& frame : labels) {
    for (int car = 0; car < 19; ++car) frame.push_back({200.0F + 30 * car, 0, 20, 20, 0});
    frame[0].label = 0;
  }
  EXPECT_EQ(verdict_on(labels, first_of(labels, 0), labels), ModelVerdict::better);
  const BoxesByFrame knows_blue(labels.size(), {{0, 200, 20, 20, 1}});
  EXPECT_EQ(verdict_on(labels, knows_blue, labels), ModelVerdict::unproven);
}

TEST(Labels, GiveWayToAClassThatTheTeacherHasNoNameFor) {
  const Card student{.labels = {"person", "rider"}};
  BoxesByFrame labels(20, {{0, 0, 10, 10, 0}});
  const BoxesByFrame found(20, {{0, 0, 10, 10, 1}});
  EXPECT_TRUE(refuse_labels(examine_labels(labels, found, student)));
  const Testimony testimony = examine_labels(labels, found, student, {false, true});
  EXPECT_FALSE(refuse_labels(testimony));
  keep_classes(labels[0], found[0], testimony, student);
  EXPECT_THAT(labels[0], ElementsAre(testing::Field(&Box::label, 1)));
}

TEST(Labels, TakeAFaintBoxOfTheStudentOnlyInAClassThatTheTeacherHasNoNameFor) {
  const Card student{.labels = {"car", "bed", "rider"}, .min_score = 0.3F};
  BoxesByFrame labels(20, {{0, 0, 10, 10, 0}});
  const BoxesByFrame found(20, {{20, 0, 10, 10, 1, 0.35F}, {40, 0, 10, 10, 2, 0.35F}});
  const Testimony testimony = examine_labels(labels, found, student, {false, false, true});
  EXPECT_THAT(keep_classes(labels[0], found[0], testimony, student),
              ElementsAre(testing::Field(&Box::label, 2)));
}

TEST(HeldOut, SharesNoStillWithTheTrainingSide) {
  std::vector<LabelledFrame> stills(20, {Image(128, 96), {}});
  for (int i = 0; i < 20; ++i) {
    const int left = i % 5 * 24;
    const int top = i / 5 * 24;
    for (int y = top; y < top + 24; ++y) std::fill_n(&stills[i].image.row(y)[3 * left], 3 * 24, 255);
  }
  std::vector<LabelledFrame> frames;
  // Each is held for three frames, with flicker and noise, and the whole comes round again.
  for (std::size_t i = 0; i < 120; ++i) {
    LabelledFrame& frame = frames.emplace_back(stills[i / 3 % 20]);
    std::mt19937 random(i);
    for (std::uint8_t& pixel : frame.image.pixels) pixel = pixel / 2 + i % 20 + random() % 8;
  }
  const FrameSplit split = split_frames(frames);
  ASSERT_EQ(split.held_out.size(), 5U);
  EXPECT_EQ(split.trained.size(), 90U);
  for (const std::size_t held : split.held_out) {
    for (const std::size_t trained : split.trained) EXPECT_NE(held / 3 % 20, trained / 3 % 20);
  }
  EXPECT_EQ(split_frames(frames, 100).held_out.size(), 10U);
  EXPECT_THAT(split_frames(frames, 0).held_out, IsEmpty());
  EXPECT_THAT(split_frames(std::span(frames).first(33)).held_out, IsEmpty());
}

TEST(SavedLabels, AreFoundByNameAndRefusedWithThePlace) {
  const test::TempFolder folder;
  const auto read = [&](const std::string& text) {
    return SavedLabels::read(folder.write("l.jsonl", text), {.labels = {"red", "blue"}});
  };
  const std::string line =
      R"({"image": "a/v.mp4", "frame": 2, "boxes": [{"label": "blue", "score": 0.5, "xywh": [1, 2, 3, 4]}]})";
  const SavedLabels labels = read("\xEF\xBB\xBF" + line + "\r\n\r\n").value();
  EXPECT_EQ(labels.of("b/v.mp4", 2)->at(0).label, 1);
  EXPECT_THAT(error_of(labels.of("v.mp4", 3)), HasSubstr("no line is of v.mp4, frame 3"));
  EXPECT_THAT(error_of(read(line + '\n' + line)), HasSubstr("l.jsonl:2: an earlier line"));
  EXPECT_THAT(error_of(read(line.substr(0, 50))), HasSubstr("l.jsonl:1: not a line"));
  EXPECT_THAT(error_of(read(R"({"image": "a", "boxes": [{"label": "cat"}]})")), HasSubstr("no class 'cat'"));
}

class Retrain : public testing::Test {
 protected:
  static RetrainOptions options(int epochs) {
    return {.training = {.epochs = epochs, .learning_rate = 1e-2, .frozen_layers = 0}};
  }
  static const Retrained& taught() {
    static const Retrained once =
        retrain(test::tiny_model("fastestdet"), squares(128, 1), options(15)).value();
    return once;
  }
  static bool same_weight(const DetectorModel& a, const DetectorModel& b, int layer) {
    const ModelGraph graph = load_onnx(a.onnx.text()).value();
    const std::string name = layers_of(graph).at(layer).weights[0];
    return graph.weights.at(name).data.text() == load_onnx(b.onnx.text())->weights.at(name).data.text();
  }
};

TEST_F(Retrain, AcceptsAModelThatLearnedAndSaysSoInItsFile) {
  const RetrainingReport report = read_retraining_report(pack_model(taught().model)).value();
  EXPECT_EQ(report_json(report), report_json(taught().report));
  EXPECT_EQ(report.judgement.verdict, ModelVerdict::better);
  EXPECT_GT(report.judgement.after, 0.7);
  ASSERT_EQ(report.accuracy_by_epoch.size(), 15U);
  EXPECT_NEAR(report.accuracy_by_epoch.back(), report.judgement.after, 0.02);
  EXPECT_FALSE(taught().model.card.calibration.empty());

  const DetectorModel fresh = test::tiny_model("fastestdet");
  EXPECT_EQ(compare_models(taught().model, fresh, squares(20, 2))->verdict, ModelVerdict::worse);
  EXPECT_THAT(error_of(read_retraining_report(pack_model(fresh))), HasSubstr("no report"));
}

TEST_F(Retrain, NeverLetsCorruptLabelsGoLive) {
  const std::vector<std::function<void(std::vector<Box>&, std::size_t)>> corruptions = {
      [](auto& boxes, std::size_t) { boxes.clear(); },
      [](auto& boxes, std::size_t) { boxes[0].label = 1 - boxes[0].label; },
      [](auto& boxes, std::size_t) { boxes[0].x += boxes[0].width / 2; },
      [](auto& boxes, std::size_t) { boxes = {{40, 30, 30, 30, 0}}; },
      [others = squares(64, 9)](auto& boxes, std::size_t frame) { boxes = others[frame].boxes; }};
  for (std::size_t i = 0; i < corruptions.size(); ++i) {
    std::vector<LabelledFrame> frames = squares(64, 3);
    for (std::size_t frame = 0; frame < frames.size(); ++frame) corruptions[i](frames[frame].boxes, frame);
    const Retrained result = retrain(taught().model, frames, options(5)).value();
    EXPECT_EQ(result.report.judgement.verdict, ModelVerdict::bad_labels) << i << report_json(result.report);
    EXPECT_TRUE(same_weight(result.model, taught().model, 0));
  }
}

TEST_F(Retrain, KeepsAClassThatTheTeacherLacks) {
  std::vector<LabelledFrame> frames = squares(64, 3);
  for (LabelledFrame& frame : frames)
    std::erase_if(frame.boxes, [](const Box& box) { return box.label == 1; });
  const auto blue_accuracy = [](const DetectorModel& model) {
    std::vector<LabelledFrame> blue = squares(40, 4);
    std::erase_if(blue, [](const LabelledFrame& frame) { return frame.boxes[0].label == 0; });
    Detector detector = Detector::load(model).value();
    BoxesByFrame found(blue.size());
    for (std::size_t i = 0; i < blue.size(); ++i) found[i] = detector.detect(blue[i].image).value();
    return accuracy_of(found, labels_of(blue));
  };
  RetrainOptions unchecked = options(10);
  unchecked.held_out = 0;
  const Retrained result = retrain(taught().model, frames, unchecked).value();
  EXPECT_THAT(result.report.kept_classes, ElementsAre("blue"));
  EXPECT_GT(blue_accuracy(result.model), 0.7);
  EXPECT_LT(blue_accuracy(fine_tune(taught().model, frames, unchecked.training).value()), 0.2);
}

TEST_F(Retrain, TrainsOnAFewFramesButDoesNotVouchForTheResult) {
  const Retrained result = retrain(taught().model, squares(4, 3), options(1)).value();
  EXPECT_EQ(result.report.judgement.verdict, ModelVerdict::too_few);
  EXPECT_FALSE(result.report.may_go_live());
  EXPECT_FALSE(same_weight(result.model, taught().model, 0));
}

TEST_F(Retrain, ResumesToTheSameModelAndReportOrStartsOver) {
  const DetectorModel student = test::tiny_model("fastestdet");
  RetrainOptions chosen = options(3);
  chosen.training.redundant_layers = {2, 3};
  std::vector<Value> saved;
  const auto digest = [&](unsigned seed, const TrainingHooks& hooks) {
    return retrain(student, squares(24, seed), chosen, hooks)->model.onnx.digest();
  };
  const Digest whole =
      digest(1, {.save_checkpoint = [&](Value state) { saved.push_back(std::move(state)); }});
  ASSERT_EQ(saved.size(), 2U);
  for (const Value& checkpoint : saved) EXPECT_EQ(digest(1, {.resume = checkpoint}), whole);
  EXPECT_EQ(digest(2, {.resume = saved[1], .may_start_over = true}), digest(2, {}));
  EXPECT_THAT(error_of(retrain(student, squares(24, 1), chosen, {.resume = Value("cut")})),
              HasSubstr("damaged"));
}

TEST_F(Retrain, FreezesTheBackboneAndThenTheLayersWithLeastInformation) {
  EXPECT_DOUBLE_EQ(quantised_entropy(Tensor::of_floats({4}, {-1, -1, 1, 0.001F})), 1.5);
  ModelGraph graph;
  std::string x = graph.add_input("image", {1, 8, 8, 8});
  for (int layer = 0; layer < 5; ++layer) {
    if (layer == 2) x = graph.add("Resize", {x});
    const Tensor plain = Tensor::of_floats({8, 8, 1, 1}, std::vector<float>(64, 1));
    x = graph.add("Conv", {x, graph.add_constant(layer >= 3 ? plain : test::noise(plain.shape, 1))});
  }
  const Freezing freezing = compression_aware_freezing(graph);
  EXPECT_EQ(freezing.backbone, 2);
  EXPECT_THAT(freezing.redundant, ElementsAre(3));

  // In a training of one step, a redundant layer stops before it starts.
  const DetectorModel trained =
      fine_tune(taught().model, squares(4, 3), {.epochs = 1, .frozen_layers = 1, .redundant_layers = {2}})
          .value();
  for (const int layer : {0, 1, 2, 3}) EXPECT_EQ(same_weight(trained, taught().model, layer), layer % 2 == 0);
}

}  // namespace
}  // namespace canopy
