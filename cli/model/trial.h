#pragma once

#include "cli/model/compress.h"
#include "tasks/models/compression/compress.h"
#include "tasks/vision/detection/evaluation.h"
#include "tasks/vision/detection/retraining.h"

namespace canopy::cli {

struct Accuracy {
  double overall = 0;  // AP at IoU 0.5, each class weighted by its objects
  std::vector<ClassScore> classes;
};

// The user's frames, divided into those from which candidates learn and those on which they are judged.
class Trial {
 public:
  Trial(const CompressionArguments& arguments, const DetectorModel& original, const EngineOptions& engine);

  std::span<const LabelledFrame> training() const { return training_; }
  SampleInputs calibration() const;

  // "annotations", "teacher" or "original".
  std::string_view reference() const { return reference_; }
  std::size_t judged_frames() const { return annotated_ ? annotated_->images.size() : held_out_.size(); }
  Accuracy judge(Detector& detector) const;

  // The median time of each for one frame. They take turns, so that a change in the machine's load falls on
  // all.
  std::vector<Duration> time(std::span<Detector> detectors) const;

 private:
  void read_frames(const CompressionArguments& arguments, Detector& labeller);

  Card card_;
  InputSize input_;
  std::string_view reference_;
  std::optional<DataSet> annotated_;
  std::vector<LabelledFrame> training_;
  std::vector<LabelledFrame> held_out_;
  int threads_;
};

}  // namespace canopy::cli
