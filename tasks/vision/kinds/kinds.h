#pragma once

#include <filesystem>
#include <vector>

#include "tasks/kind.h"
#include "tasks/vision/kinds/checker.h"
#include "tasks/vision/kinds/params.h"

namespace canopy {

// `frames`, `detect`, `sample_frames` and `retrain`, without their code. They are runnable if `worker`, the
// canopy-model program, exists.
std::vector<Kind> vision_kinds(const std::filesystem::path& worker);

// Each gives a task all that its kind needs, apart from its id and its first input. They serve both graph
// files and the graphs that a stream makes for itself.

void set_up_frames(Task& task, const SourceParams& params, const CheckedSource& source);
void set_up_sample_frames(Task& task, const SourceParams& params, const CheckedSource& source);
// The model becomes the task's second input.
void set_up_detect(Task& task, Graph& graph, const CheckedModel& model, std::optional<float> min_score);

// The `frames` that the task receives take up `frame_bytes` once decoded.
struct RetrainingWork {
  const CheckedModel& student;
  const CheckedModel& teacher;
  std::uint32_t frames = 0;
  ByteCount frame_bytes = 0;
};
// The student and the teacher become the task's second and third inputs. Throws if the student cannot be
// trained.
void set_up_retrain(Task& task, Graph& graph, const RetrainParams& params, const RetrainingWork& work);

}  // namespace canopy
