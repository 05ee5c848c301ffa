#include "tasks/vision/kinds/kinds.h"

#include "base/files.h"
#include "tasks/basic/basic.h"
#include "tasks/graph_file.h"
#include "tasks/models/model_graph.h"
#include "tasks/retraining.h"
#include "tasks/stream.h"
#include "tasks/vision/kinds/frame_values.h"
#include "tasks/vision/kinds/runners.h"
#include "tests/support/support.h"
#include "tests/tasks/vision/footage.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// A made-up detector with a grid of 4 by 2 cells. If `sighted`, it puts a box on each bright cell.
Value lamp_detector(bool sighted) {
  constexpr std::int64_t kCell = 16;
  constexpr std::int64_t kFilter = 3 * kCell * kCell;
  ModelGraph graph;
  const std::string image = graph.add_input("image", {1, 3, 2 * kCell, 4 * kCell});
  const auto layer = [&](const std::string& name, float weight, const std::vector<float>& bias) {
    const std::int64_t channels = std::ssize(bias);
    const Tensor filters =
        Tensor::of_floats({channels, 3, kCell, kCell}, std::vector(channels * kFilter, weight / kFilter));
    return graph.add("Conv",
                     {image, graph.add_weight(name, filters),
                      graph.add_weight(name + ".bias", Tensor::of_floats({channels}, bias))},
                     {{"strides", Integers(2, kCell)}});
  };
  const std::string objectness =
      graph.add("Sigmoid", {layer("objectness", sighted ? 20 : 0, {sighted ? -10.0F : -4.0F})});
  // The middle of the cell, a quarter of the width and half of the height.
  const std::string box = layer("box", 0, {0.5493F, 0.5493F, -1.0986F, 0});
  const std::string label = graph.add("Sigmoid", {layer("label", 0, {9})});
  graph.add_output(graph.add("Concat", {objectness, box, label}, {{"axis", std::int64_t{1}}}), {1, 6, 2, 4});
  return save_onnx(graph).value();
}

// 640x320, with the square at 160,160 lit.
Image lamp() {
  Image image(640, 320);
  for (int y = 160; y < 320; ++y) std::fill_n(image.row(y) + 160 * 3, 160 * 3, 255);
  return image;
}

std::vector<Yaml> boxes_in(const Value& output) {
  return Yaml::parse(std::string(output.text()), "output")->at("boxes").items();
}

void expect_lamp_in(const Value& output) {
  const std::vector<Yaml> boxes = boxes_in(output);
  ASSERT_EQ(boxes.size(), 1) << output.text();
  EXPECT_EQ(boxes[0].at("label").text(), "lamp");
  for (const Yaml& number : boxes[0].at("xywh").items()) EXPECT_NEAR(number.number(), 160, 1);
}

struct Context : TaskContext {
  // Takes the graph's inputs, and `first` for what the task comes after.
  Context(const Graph& graph, std::size_t index, const Value& first = {}) : task_(graph.tasks.at(index)) {
    for (const Source& from : task_.after) {
      values.push_back(from.is_task() ? first : graph.inputs[from.index].value.value_or(first));
    }
  }
  const Task& task() const override { return task_; }
  std::span<const Value> inputs() const override { return values; }
  std::string_view pu_class() const override { return "cpu"; }
  std::optional<FramePosition> frame() const override { return position; }
  bool output_leaves_node() const override { return leaves; }
  bool cancelled() const override { return saved.size() >= cancel_after_saves; }
  void count_as_setup(Duration) override { ++setups; }
  void save_checkpoint(Value state) override { saved.push_back(std::move(state)); }
  std::optional<Value> checkpoint() const override { return resume; }
  Result<> submit(const std::string&, std::vector<NamedValue>) override { return Error("not expected"); }

  Task task_;
  std::vector<Value> values;
  std::optional<FramePosition> position;
  bool leaves = false;
  int setups = 0;
  std::vector<Value> saved;
  std::size_t cancel_after_saves = SIZE_MAX;
  std::optional<Value> resume;
};

class Vision : public testing::Test {
 protected:
  Vision() {
    kinds_.add(noop_kind()).value();
    for (Kind& kind : vision_kinds(build_folder() / "bin/canopy-model")) kinds_.add(std::move(kind)).value();
    for (const std::string name : {"teacher", "student"}) {
      folder_.write(name + ".onnx", lamp_detector(name == "teacher").text());
      folder_.write(name + ".yaml", "{file: " + name + ".onnx, head: fastestdet, labels: [lamp]}");
    }
    write_video(folder_.path() / "clip.mp4", 40);
    std::filesystem::create_directory(folder_.path() / "lamps");
    for (int i = 0; i < 3; ++i) save_image(lamp(), folder_.path() / fmt::format("lamps/{}.png", i)).value();
  }

  Result<Graph> graph(const std::string& text) {
    return load_graph(folder_.write("graph.yaml", text), kinds_);
  }
  Result<std::vector<Stream>> streams(const std::string& text) {
    return read_streams(Yaml::load(folder_.write("site.yaml", text)).value(), kinds_);
  }
  Stream stream(const std::string& text) { return streams(text)->at(0); }

  TempFolder folder_;
  KindCatalog kinds_;
};

TEST_F(Vision, DetectTasksShareOneResidentModelAndKeepNoPath) {
  const Graph read = graph(R"(
inputs: [photo]
tasks:
  - {id: a, kind: detect, after: photo, params: {model: teacher.yaml}}
  - {id: b, kind: detect, after: photo, params: {model: ./teacher.yaml, min_score: 0.9}}
  - {id: c, kind: detect, after: photo, params: {model: {file: student.onnx, head: fastestdet, labels: [lamp]}}})")
                         .value();
  ASSERT_EQ(read.inputs.size(), 3);
  EXPECT_EQ(read.tasks[0].after[1].index, read.tasks[1].after[1].index);
  EXPECT_TRUE(read.inputs[1].resident && read.inputs[1].value->known_digest());
  for (const Task& task : read.tasks) EXPECT_THAT(task.params, Not(testing::ContainsRegex("yaml|onnx")));
  const auto& key = kinds_.find("detect")->profile_key;
  EXPECT_EQ(key(read.tasks[0]), key(read.tasks[1]));
  EXPECT_NE(key(read.tasks[0]), key(read.tasks[2]));
}

TEST_F(Vision, DetectGivesSourcePixelsForEveryFormOfFrameAndLoadsOnce) {
  const Graph read =
      graph("{inputs: [photo], tasks: [{id: a, kind: detect, after: photo, params: {model: teacher.yaml}}]}")
          .value();
  const Value shrunk = compress_frame(lamp(), InputSize{64, 32});
  EXPECT_EQ(to_image(shrunk)->width, 64);
  const auto runner = make_detect_runner();
  int setups = 0;
  for (const Value& frame : {to_value(lamp()), Value(encode_png(lamp()).value()), shrunk}) {
    Context context(read, 0, frame);
    expect_lamp_in(runner->run(context));
    setups += context.setups;
  }
  EXPECT_EQ(setups, 1);
  Context context(read, 0, Value("no picture"));
  EXPECT_THAT(error_of(attempt([&] { return runner->run(context); })), HasSubstr("not a JPEG"));
}

TEST_F(Vision, FramesFollowTheFrameNumber) {
  const Graph read =
      stream("- {name: s, source: clip.mp4, student: student.yaml, teacher: teacher.yaml}").graph;
  const auto runner = make_frames_runner();
  Context context(read, 0);
  for (const std::uint64_t number : {0, 0, 1, 5, 39, 40, 123}) {
    context.position = FramePosition{number};
    const Value frame = runner->run(context);
    EXPECT_EQ(frame.layout(), (Layout{ElementType::u8, {48, 128, 3}}));
    EXPECT_EQ(number_of(to_image(frame).value()), number % 40);
  }
  context.leaves = true;
  context.position = FramePosition{7};
  const Value compressed = make_frames_runner()->run(context);
  const Frame frame = read_frame(compressed);
  EXPECT_EQ(number_of(frame.image), 7);
  EXPECT_EQ(frame.image.height, 32);
  EXPECT_EQ(frame.source, (InputSize{128, 48}));
  EXPECT_NEAR(read.tasks[0].output, compressed.size(), compressed.size() * 0.5);
}

TEST_F(Vision, AFrameForOneModelIsHandedOverAsThatModelWouldResizeIt) {
  const Graph read = stream("- {name: s, source: lamps, rate: 1, student: teacher.yaml}").graph;
  Context decoding(read, 0);
  const Value fitted = make_frames_runner()->run(decoding);
  EXPECT_EQ(read_frame(fitted).image, resize_area(lamp(), 64, 32));
  Context detecting(read, 1, fitted);
  expect_lamp_in(make_detect_runner()->run(detecting));

  for (const std::size_t cut : {std::size_t{20}, std::size_t{64}, fitted.size() - 1})
    EXPECT_THROW(read_frame(fitted.slice(0, cut)), Error) << cut;

  const Preprocessing letterbox{.fit = Preprocessing::Fit::letterbox};
  EXPECT_EQ(read_frame(fit_frame(lamp(), letterbox, {50, 50})).image, resize_bilinear(lamp(), 50, 25));
  EXPECT_EQ(read_frame(fit_frame(lamp(), letterbox, {800, 800})).image, lamp());
}

TEST_F(Vision, ACorruptFrameFailsAlone) {
  const Graph read = stream("- {name: s, source: lamps, rate: 1, student: student.yaml}").graph;
  folder_.write("lamps/1.png", "torn");
  const auto runner = make_frames_runner();
  Context context(read, 0);
  const auto outcome = [&](std::uint64_t number) {
    context.position = FramePosition{number};
    return error_of(attempt([&] { return runner->run(context); }));
  };
  EXPECT_THAT(outcome(1), HasSubstr("1.png: not a JPEG"));
  EXPECT_EQ(outcome(2), "(no error)");
}

TEST_F(Vision, SourcesStayWithTheSubmitter) {
  const Graph read = graph(R"(tasks:
  - {id: a, kind: frames, params: {source: clip.mp4}}
  - {id: b, kind: sample_frames, params: {source: clip.mp4, frames: 2}})")
                         .value();
  for (const Task& task : read.tasks) {
    EXPECT_TRUE(task.stays_with_submitter);
    EXPECT_TRUE(kinds_.find(task.kind)->objection(task, true));
    EXPECT_FALSE(kinds_.find(task.kind)->objection(task, false));
  }
  Context context(read, 1);
  const Value sampled = make_sample_frames_runner()->run(context);
  const std::vector<Value> frames = unbundle(kSampledFrames, sampled);
  ASSERT_EQ(frames.size(), 2);
  EXPECT_EQ(number_of(read_frame(frames[1]).image), 30);
  EXPECT_THROW(unbundle(kSampledFrames, sampled.slice(0, sampled.size() - 1)), Error);
}

TEST_F(Vision, RetrainingTeachesTheStudentAndResumesFromAnyCheckpoint) {
  const Graph retraining =
      graph(
          "{tasks: [{id: s, kind: sample_frames, params: {source: lamps}}, {id: r, kind: retrain, after: s, "
          "params:"
          " {student: student.yaml, teacher: teacher.yaml, epochs: 40, learning_rate: 0.003, held_out: 0}}]}")
          .value();
  Context sampling(retraining, 0);
  Context training(retraining, 1, make_sample_frames_runner()->run(sampling));
  const Value model = make_retrain_runner()->run(training);

  const Stream read = stream("- {name: s, source: lamps, rate: 1, student: student.yaml}");
  Context detecting(read.graph, 1, to_value(lamp()));
  EXPECT_THAT(boxes_in(make_detect_runner()->run(detecting)), testing::IsEmpty());
  detecting.values[1] = model;
  const Box best = [&] {
    const auto xywh = boxes_in(make_detect_runner()->run(detecting)).at(0).at("xywh").items();
    return Box{float(xywh[0].number()), float(xywh[1].number()), float(xywh[2].number()),
               float(xywh[3].number())};
  }();
  EXPECT_GT(iou(best, {160, 160, 160, 160}), 0.7);

  Context cancelled(retraining, 1, training.values[0]);
  cancelled.cancel_after_saves = 5;
  EXPECT_TRUE(make_retrain_runner()->run(cancelled).empty());
  ASSERT_EQ(cancelled.saved.size(), 5);
  Context resumed(retraining, 1, training.values[0]);
  resumed.resume = cancelled.saved.back();
  resumed.values[2] = Value("the labels are in the checkpoint, so no teacher is loaded");
  EXPECT_EQ(make_retrain_runner()->run(resumed).digest(), model.digest());
  EXPECT_EQ(resumed.saved.size(), training.saved.size() - 5);
}

TEST_F(Vision, AStudentStreamHasDefaultsAndWithATeacherEvolves) {
  const Stream read =
      stream("- {name: door, source: clip.mp4, student: student.yaml, teacher: teacher.yaml}");
  EXPECT_EQ(read.rate, 25);
  EXPECT_EQ(read.graph.deadline, 40ms);
  EXPECT_EQ(read.frames, std::nullopt);
  EXPECT_TRUE(execution_order(read.graph));
  const Retraining& retraining = *read.retraining;
  EXPECT_TRUE(retraining.automatic);
  EXPECT_EQ(retraining.frames, 40);
  EXPECT_EQ(retraining.student.digest(), read.graph.inputs[0].value->digest());
  EXPECT_EQ(read.graph.tasks[kDetectorTask].after.back().index, retraining.revision_input);
}

TEST_F(Vision, AStreamMayHaveItsOwnGraph) {
  folder_.write(
      "own.yaml",
      "{deadline: 70ms, tasks: [{id: look, kind: detect, after: frame, params: {model: teacher.yaml}}]}");
  const auto read = streams(R"(
- {name: file, source: clip.mp4, graph: own.yaml, loop: false, priority: 3}
- {name: tight, source: lamps, rate: 2Hz, deadline: 9ms, graph: own.yaml}
- {name: tick, rate: 5fps, graph: {tasks: [{id: a, kind: noop}]}})")
                        .value();
  EXPECT_EQ(read[0].frames, 40);
  EXPECT_EQ(read[0].priority, 3);
  EXPECT_EQ(read[0].graph.deadline, 70ms);
  EXPECT_EQ(read[0].graph.tasks[0].kind, "frames");
  EXPECT_FALSE(read[0].retraining);
  EXPECT_EQ(read[1].graph.deadline, 9ms);
  EXPECT_EQ(read[2].graph.deadline, 200ms);
  EXPECT_EQ(read[2].graph.tasks.size(), 1);
}

TEST_F(Vision, BadStreamsNameThePlaceAndCause) {
  const std::string clip = read_file(folder_.path() / "clip.mp4", 1 << 20).value();
  folder_.write("cut.mp4", clip.substr(0, clip.size() - 100));
  folder_.write("wrong.yaml", "{file: student.onnx, head: yolox}");
  const std::string noop = "graph: {tasks: [{id: a, kind: noop}]}";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"name: s, rate: 1", "needs a 'graph' or a 'student'"},
      {"name: s, rat: 1, " + noop, "did you mean 'rate'"},
      {"name: s, " + noop, "needs a 'rate'"},
      {"name: s, rate: 1MHz, " + noop, "Hz"},
      {"name: s, rate: 0, " + noop, "0"},
      {"name: s, rate: 1, deadline: 0ms, " + noop, "more than zero"},
      {"name: \"a\\nb\", rate: 1, " + noop, "a stream's name"},
      {"name: ok, rate: 1, " + noop, "duplicate stream name 'ok'"},
      {"name: s, rate: 1, loop: false, " + noop, "needs 'source'"},
      {"name: s, rate: 1, student: student.yaml, " + noop, "not both"},
      {"name: s, rate: 1, graph: none.yaml", "none.yaml: cannot read"},
      {"name: s, rate: 1, graph: {inputs: [x], tasks: [{id: a, kind: noop}]}", "input 'x' needs a file"},
      {"name: s, rate: 1, graph: {tasks: [{id: a, kind: noop, after: frame}]}",
       "unknown task or input 'frame'"},
      {"name: s, student: student.yaml", "needs 'source'"},
      {"name: s, source: lamps, student: student.yaml", "its source has none"},
      {"name: s, source: none.mp4, student: student.yaml", "none.mp4: cannot read"},
      {"name: s, source: cut.mp4, student: student.yaml", "cut.mp4: the video is truncated"},
      {"name: s, source: clip.mp4, student: none.yaml", "none.yaml: cannot read"},
      {"name: s, source: clip.mp4, student: wrong.yaml", "student.onnx: the model gives"},
      {"name: s, source: clip.mp4, student: student.yaml, retrain: {frames: 2}", "needs 'teacher'"},
      {"name: s, source: clip.mp4, student: student.yaml, teacher: teacher.yaml, retrain: {epoch: 2}",
       "did you mean 'epochs'"},
      {"name: s, source: clip.mp4, student: student.yaml, teacher: teacher.yaml, retrain: {frames: 0}", "0"},
  };
  for (const auto& [entry, cause] : cases) {
    EXPECT_THAT(error_of(streams(fmt::format("- {{name: ok, rate: 1, {}}}\n- {{{}}}", noop, entry))),
                AllOf(HasSubstr("site.yaml:2:"), HasSubstr(cause)))
        << entry;
  }
  EXPECT_THAT(
      error_of(streams("- {name: s, source: 'nosuch://me:secret@127.0.0.1/a', student: student.yaml}")),
      AllOf(HasSubstr("nosuch://127.0.0.1/a"), Not(HasSubstr("secret"))));
}

TEST_F(Vision, BadTasksNameThePlaceAndCause) {
  folder_.write("cut.onnx", lamp_detector(true).text().substr(0, 999));
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"kind: detect, after: x", "needs params"},
      {"kind: detect, params: {model: teacher.yaml}", "exactly one"},
      {"kind: detect, after: x, params: {model: teacher.yaml, min_score: 30}", "between 0 and 1"},
      {"kind: detect, after: x, params: {model: {file: cut.onnx, head: yolox}}", "cut.onnx: "},
      {"kind: frames, params: {source: none.mp4}", "none.mp4: cannot read"},
      {"kind: sample_frames, params: {source: clip.mp4, shrink_to: big}", "WIDTHxHEIGHT"},
      {"kind: retrain, after: x, params: {student: student.yaml}", "teacher"},
  };
  for (const auto& [entry, cause] : cases) {
    EXPECT_THAT(error_of(graph(fmt::format("inputs: [x]\ntasks:\n- {{id: a, {}}}", entry))),
                AllOf(HasSubstr("graph.yaml:3:"), HasSubstr(cause)))
        << entry;
  }
}

}  // namespace
}  // namespace canopy::test
