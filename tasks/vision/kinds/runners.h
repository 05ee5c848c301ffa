#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "tasks/kind.h"

// The worker's side of the vision kinds.
namespace canopy {

std::unique_ptr<TaskRunner> make_frames_runner();
std::unique_ptr<TaskRunner> make_sample_frames_runner();
std::unique_ptr<TaskRunner> make_detect_runner();
std::unique_ptr<TaskRunner> make_retrain_runner();

// The vision kinds with their code.
KindCatalog vision_runners();

// Answers a Checker with one line of JSON. `subject` is "model" or "source".
std::string answer_check(std::string_view subject, const Value& request);

}  // namespace canopy
