#include "cli/model/trial.h"

#include <algorithm>
#include <set>

#include "base/clock.h"
#include "cli/model/commands.h"
#include "cli/progress_count.h"
#include "tasks/gpu/turn.h"
#include "tasks/vision/detection/input.h"
#include "tasks/vision/frames.h"

namespace canopy::cli {
namespace {

constexpr int kFramesToCalibrate = 200;
constexpr int kFramesToRetrain = 1000;
constexpr int kMostFrames = 20'000;
constexpr std::size_t kHeldOutPart = 5;

// Pixels, not names, tell which frames are the same: the user's may be copies.
Digest digest_of(const Image& image) {
  Hasher hasher;
  hasher.add(std::as_bytes(std::span(image.pixels)));
  return hasher.finish();
}

// One thread's CPU time is what its work would take on a free core, however loaded the machine is now.
Duration clock_for(int threads) {
  return read_clock(threads == 1 && gpu::Turn::current() == nullptr ? CLOCK_THREAD_CPUTIME_ID
                                                                    : CLOCK_MONOTONIC);
}

bool has_boxes(std::span<const LabelledFrame> frames) {
  return std::ranges::any_of(frames, [](const LabelledFrame& frame) { return !frame.boxes.empty(); });
}

std::vector<ClassScore> agreement(Detector& detector, std::span<const LabelledFrame> frames) {
  const std::vector<std::string>& labels = detector.card().labels;
  std::vector<PrecisionMeter> meters(labels.size());
  for (const LabelledFrame& frame : frames) {
    std::vector<std::vector<Truth>> objects(labels.size());
    std::vector<std::vector<Box>> found(labels.size());
    for (const Box& box : frame.boxes) objects[box.label].push_back({box});
    for (const Box& box : detector.detect(frame.image, kEvaluationMinScore).value())
      found[box.label].push_back(box);
    for (std::size_t i = 0; i < labels.size(); ++i) meters[i].add(std::move(objects[i]), std::move(found[i]));
  }
  std::vector<ClassScore> scores(labels.size());
  for (std::size_t i = 0; i < labels.size(); ++i)
    scores[i] = {labels[i], meters[i].objects(), meters[i].result()};
  return scores;
}

}  // namespace

Trial::Trial(const CompressionArguments& arguments, const DetectorModel& original,
             const EngineOptions& engine)
    : card_(original.card), reference_("original"), threads_(engine.threads) {
  Detector labeller = Detector::load(original, engine).value();
  input_ = labeller.input_size();
  if (!arguments.teacher.empty()) {
    labeller = Detector::load(read_model(arguments.teacher).value(), {.threads = engine.threads}).value();
    reference_ = "teacher";
  } else {
    card_.teacher_classes.clear();
  }
  if (!arguments.annotations.empty()) {
    annotated_ = read_coco(arguments.annotations, given(arguments.images), given(arguments.split)).value();
    reference_ = "annotations";
  }
  read_frames(arguments, labeller);
  if (arguments.retrain && !has_boxes(training_))
    throw Error("{}: nothing was found in these frames, so there is nothing to retrain on", arguments.frames);
  if (annotated_) return;

  if (training_.size() < kHeldOutPart) {
    throw Error("{}: {} frames are too few, as a fifth is held out to judge the result", arguments.frames,
                training_.size());
  }
  // The last ones, since a frame of a video is much like its neighbours.
  const auto cut = training_.end() - static_cast<std::ptrdiff_t>(training_.size() / kHeldOutPart);
  held_out_.assign(std::make_move_iterator(cut), std::make_move_iterator(training_.end()));
  training_.erase(cut, training_.end());
  if (!has_boxes(held_out_)) {
    throw Error("{}: the {} finds nothing in the last {} frames, which are held out to judge the result",
                arguments.frames, reference_, held_out_.size());
  }
}

void Trial::read_frames(const CompressionArguments& arguments, Detector& labeller) {
  const std::uint64_t most = checked_count("--max-frames", arguments.max_frames, 1, kMostFrames)
                                 .value_or(arguments.retrain ? kFramesToRetrain : kFramesToCalibrate);
  ProgressCount progress("frames read");
  const std::size_t judged = annotated_ ? annotated_->images.size() : 0;
  const std::uint64_t expected =
      judged + std::min(most, FrameReader::open(arguments.frames).value()->length().value_or(most));
  std::uint64_t done = 0;
  std::set<Digest> judged_on;
  for (std::size_t i = 0; i < judged; ++i) {
    judged_on.insert(digest_of(load_image(annotated_->images[i].file).value()));
    progress.show(++done, expected);
  }
  const auto keep = [&](Image image, std::uint64_t) {
    progress.show(++done, expected);
    if (annotated_ && judged_on.contains(digest_of(image))) return true;
    std::vector<Box> boxes;
    if (arguments.retrain || !annotated_) boxes = label_frame(labeller, card_, image).value();
    training_.push_back(fit_frame({std::move(image), std::move(boxes)}, card_, input_).value());
    return true;
  };
  visit_samples(arguments.frames, most, keep).value();
  if (training_.empty()) {
    throw Error(
        "{}: every frame is among the annotated ones, which only judge; give other --frames, or a --split",
        arguments.frames);
  }
}

SampleInputs Trial::calibration() const {
  constexpr std::size_t kMostCalibrated = 64;
  const std::size_t count = std::min(kMostCalibrated, training_.size());
  const auto input_of = [this, count](std::size_t number) {
    return to_input(training_[number * training_.size() / count].image, card_.preprocessing, input_);
  };
  return {count, input_of, {.threads = threads_}};
}

Accuracy Trial::judge(Detector& detector) const {
  ProgressCount progress("frames judged");
  const auto show = [&](std::size_t done) { progress.show(done, judged_frames()); };
  Accuracy accuracy{0, annotated_ ? evaluate(detector, *annotated_, kEvaluationMinScore, show).value()
                                  : agreement(detector, held_out_)};
  std::erase_if(accuracy.classes, [](const ClassScore& score) { return !score.precision; });
  if (accuracy.classes.empty()) throw Error("the annotations have no object of the card's labels");
  double objects = 0;
  for (const ClassScore& score : accuracy.classes) {
    objects += static_cast<double>(score.objects);
    accuracy.overall +=
        static_cast<double>(score.objects) * score.precision.value_or(AveragePrecision()).at_50;
  }
  accuracy.overall /= objects;
  return accuracy;
}

std::vector<Duration> Trial::time(std::span<Detector> detectors) const {
  constexpr std::size_t kRounds = 9;
  constexpr std::size_t kFramesInTurn = 4;
  ProgressCount progress("rounds timed");
  std::vector<std::vector<Duration>> times(detectors.size());
  for (std::size_t round = 0; round < kRounds; ++round) {
    for (std::size_t i = 0; i < detectors.size(); ++i) {
      for (std::size_t frame = 0; frame < kFramesInTurn; ++frame) {
        const Duration start = clock_for(threads_);
        detectors[i].detect(training_[(round * kFramesInTurn + frame) % training_.size()].image).value();
        // The first brings the model back into the caches.
        if (frame > 0) times[i].push_back(clock_for(threads_) - start);
      }
    }
    progress.show(round + 1, kRounds);
  }
  std::vector<Duration> medians(detectors.size());
  std::ranges::transform(times, medians.begin(), [](std::vector<Duration>& own) {
    std::ranges::sort(own);
    return own[own.size() / 2];
  });
  return medians;
}

}  // namespace canopy::cli
