#include "tasks/evolution/training/retrain.h"

#include <fmt/ranges.h>

#include "base/files.h"
#include "cli/model/commands.h"
#include "cli/progress_count.h"
#include "tasks/evolution/training/saved_labels.h"
#include "tasks/vision/frames.h"

namespace canopy::cli {
namespace {

constexpr int kUsualFrames = 1000;
constexpr int kMostFrames = 20'000;
constexpr int kMostLayers = 100'000;

struct Arguments {
  DetectorArguments student;
  std::string teacher;
  std::string labels;
  std::string frames;
  std::string out;
  std::optional<std::uint64_t> epochs;
  std::optional<std::uint64_t> seed;
  std::optional<double> learning_rate;
  std::optional<std::uint64_t> freeze;
  std::optional<std::uint64_t> batch_size;
  std::optional<std::uint64_t> max_frames;
  std::optional<std::uint64_t> held_out;
  std::optional<double> min_score;
  bool compression_aware = false;
  bool json = false;
  bool no_mirror = false;
  bool overwrite = false;
};

TrainingOptions training_options(const Arguments& arguments) {
  return {.epochs = checked_count("--epochs", arguments.epochs, 1, kMostEpochs),
          .learning_rate = arguments.learning_rate,
          .frozen_layers = checked_count("--freeze", arguments.freeze, 0, kMostLayers),
          .batch_size = checked_count("--batch-size", arguments.batch_size, 1, kMostBatchSize),
          .mirror = arguments.no_mirror ? std::optional(false) : std::nullopt,
          .seed = arguments.seed.value_or(0),
          .threads = arguments.student.engine_options().threads};
}

RetrainOptions retrain_options(const Arguments& arguments) {
  if (arguments.compression_aware && arguments.freeze)
    throw Error("--freeze and --compression-aware each choose the frozen layers; give only one");
  return {.training = training_options(arguments),
          .held_out = checked_count("--held-out", arguments.held_out, 0, kMostHeldOut),
          .compression_aware = arguments.compression_aware};
}

using Labeller = std::function<std::vector<Box>(const Image&, std::uint64_t number)>;

Labeller make_labeller(const Arguments& arguments, const DetectorModel& teacher, const Card& student) {
  const std::optional<float> min_score = checked_score(arguments.min_score);
  if (arguments.labels.empty()) {
    const auto detector =
        std::make_shared<Detector>(Detector::load(teacher, arguments.student.engine_options()).value());
    return [=](const Image& image, std::uint64_t) {
      return label_frame(*detector, student, image, min_score).value();
    };
  }
  std::vector<std::filesystem::path> images;
  if (std::error_code not_a_folder; std::filesystem::is_directory(arguments.frames, not_a_folder))
    images = list_images(arguments.frames).value();
  return [=, &arguments, card = teacher.card,
          saved = SavedLabels::read(arguments.labels, teacher.card).value()](const Image&,
                                                                             std::uint64_t number) {
    const auto found = images.empty() ? saved.of(arguments.frames, number) : saved.of(images.at(number), 0);
    return labels_from(found.value(), card, student, min_score).value();
  };
}

// Keeps each frame only at the student's size, so that long and large videos fit in memory.
std::vector<LabelledFrame> label_frames(const Arguments& arguments, const Labeller& labeller,
                                        const Detector& student) {
  const std::uint64_t most =
      checked_count("--max-frames", arguments.max_frames, 1, kMostFrames).value_or(kUsualFrames);
  fmt::print(stderr, "labelling frames\n");
  std::vector<LabelledFrame> frames;
  std::size_t objects = 0;
  ProgressCount progress("frames labelled");
  const std::uint64_t expected =
      std::min(most, FrameReader::open(arguments.frames).value()->length().value_or(most));
  const auto label = [&](Image image, std::uint64_t number) {
    std::vector<Box> boxes = labeller(image, number);
    objects += boxes.size();
    frames.push_back(
        fit_frame({std::move(image), std::move(boxes)}, student.card(), student.input_size()).value());
    progress.show(frames.size(), expected);
    return true;
  };
  visit_samples(arguments.frames, most, label).value();
  progress.end();
  fmt::print(stderr, "the teacher found {} objects in {} frames\n", objects, frames.size());
  return frames;
}

void show_progress(ProgressCount& bar, const TrainingProgress& progress) {
  if (progress.step % (progress.steps / progress.epochs) == 0) {
    bar.end();
    fmt::print(stderr, "epoch {}/{}  step {}/{}  loss {:7.3f}\n", progress.epoch, progress.epochs,
               progress.step, progress.steps, progress.loss);
  }
  bar.show(progress.step, progress.steps);
}

int conclude(const Arguments& arguments, const Retrained& result) {
  const auto& [model, report] = result;
  if (arguments.json) fmt::print("{}\n", report_json(report));
  const Judgement& judgement = report.judgement;
  if (judgement.verdict == ModelVerdict::bad_labels) {
    throw Error("{}: its labels cannot be learned from: {}", arguments.teacher, judgement.reason);
  }
  if (!report.kept_classes.empty()) {
    fmt::print(stderr, "seldom or never labelled, so kept from the student: {}\n",
               printable(fmt::to_string(fmt::join(report.kept_classes, ", "))));
  }
  fmt::print(stderr, "{}: {}\n", verdict_name(judgement.verdict), judgement.reason);
  if (report.is_refused()) {
    fmt::print(stderr, "{} was not written; --held-out 0 skips this check\n", printable(arguments.out));
    return kSomeRunNotOk;
  }
  replace_file(arguments.out, pack_model(model).text()).value();
  fmt::print(stderr, "wrote {}\n", printable(arguments.out));
  return kAllWell;
}

int run_retraining(const Arguments& arguments) {
  RetrainOptions options = retrain_options(arguments);
  const DetectorModel student = read_model(arguments.student.card).value();
  const DetectorModel teacher = read_model(arguments.teacher).value();
  check_training(student.card, options.training).value();
  options.lacking = classes_lacking(teacher.card, student.card);
  check_model_output(arguments.out, {student.name, teacher.name}, arguments.overwrite);

  const Detector on_libtorch =
      Detector::load(student, {EngineKind::libtorch, options.training.threads}).value();
  std::vector<LabelledFrame> frames =
      label_frames(arguments, make_labeller(arguments, teacher, student.card), on_libtorch);
  ProgressCount bar("steps");
  const auto show = [&](const TrainingProgress& progress) { show_progress(bar, progress); };
  const Retrained result = retrain(student, std::move(frames), options, {.progress = show}).value();
  bar.end();
  return conclude(arguments, result);
}

}  // namespace

Command model_retrain_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {
      "retrain", "Retrains a detector on unlabelled frames, which a teacher labels",
      arguments->student.around({
          {"--teacher", &arguments->teacher, "The teacher's card", true},
          {"--labels", &arguments->labels,
           "The teacher's boxes from `model detect --json`, to use in place of running it"},
          {"--frames", &arguments->frames, "A folder of images, or a video", true},
          {"--out", &arguments->out, "The new ONNX file", true},
          {"--epochs", &arguments->epochs, "Passes over the frames (default: the head's)"},
          {"--seed", &arguments->seed, "Sets the order of the frames (default: 0)"},
          {"--learning-rate", &arguments->learning_rate, "At its peak (default: the head's)"},
          {"--freeze", &arguments->freeze,
           "How many of the first layers stay as they are (default: the head's)"},
          {"--compression-aware", &arguments->compression_aware,
           "Freeze the backbone, then the layers with the least information"},
          {"--held-out", &arguments->held_out,
           "Frames to judge the result on; 0 turns all checks off (default: a quarter, up to 40)"},
          {"--json", &arguments->json, "Print the report"},
          {"--batch-size", &arguments->batch_size, "Frames in each step (default: 4)"},
          {"--max-frames", &arguments->max_frames, "Of more frames, use an even sample (default: 1000)"},
          {"--min-score", &arguments->min_score, "The least score of a teacher's box (default: its card's)"},
          {"--no-mirror", &arguments->no_mirror, "Never show frames mirrored, as when left and right differ"},
          {"--overwrite", &arguments->overwrite, "Let --out replace the student or the teacher"},
      }),
      [arguments] { return run_retraining(*arguments); }};
}

}  // namespace canopy::cli
