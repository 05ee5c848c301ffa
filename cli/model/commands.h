#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/printable.h"
#include "cli/command.h"
#include "tasks/vision/detection/detector.h"

// The subcommands of canopy-model, and what they share.
namespace canopy::cli {

Command model_check_command();
Command model_detect_command();
Command model_eval_command();
Command model_fetch_command();
Command model_fit_command();
Command model_frames_command();
Command model_retrain_command();
Command model_worker_command();

// The arguments that choose and load a detector.
struct DetectorArguments {
  std::string card;
  std::string engine;
  std::optional<std::uint64_t> threads;
  bool gpu = false;

  // Returns `others`, with CARD before them and the options after.
  std::vector<Option> around(std::vector<Option> others);
  // If they ask for the GPU, whatever this thread loads from then on runs there.
  EngineOptions engine_options() const;
  Detector load() const { return Detector::load(read_model(card).value(), engine_options()).value(); }
};

// Absent for an option that was left out.
inline std::optional<std::string> given(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

// Each throws if the option's value is out of range.
std::optional<float> checked_score(const std::optional<double>& min_score);
std::optional<int> checked_count(std::string_view option, const std::optional<std::uint64_t>& count,
                                 int least, int most);

// Throws, before any long work, if a model cannot be written at `out` or would replace something by accident.
void check_model_output(const std::filesystem::path& out, const std::vector<std::filesystem::path>& inputs,
                        bool overwrite);

}  // namespace canopy::cli
