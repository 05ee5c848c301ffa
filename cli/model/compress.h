#pragma once

#include "cli/model/any_model.h"
#include "cli/model/commands.h"
#include "tasks/models/compression/compression.h"

// The part of `canopy model fit` that compresses, measures and chooses.
namespace canopy::cli {

// As --pu, it stands for --gpu.
inline constexpr std::string_view kGpu = "gpu0";

struct CompressionArguments {
  std::string settings;
  std::string budget;
  std::string pu;
  std::string frames;
  std::string teacher;
  std::string annotations;
  std::string images;
  std::string split;
  std::string keep;
  std::optional<std::uint64_t> max_frames;
  std::optional<std::uint64_t> epochs;
  std::optional<std::uint64_t> seed;
  std::optional<double> learning_rate;
  bool retrain = false;

  // Returns `others` and these.
  std::vector<Option> after(std::vector<Option> others);
  // Whether there is anything to compress. Throws for an option that would have no effect.
  bool wanted() const;
};

struct CompressionJob {
  AnyModel model;  // already rewritten for the target
  OperatorProfile target;
  EngineOptions engine;
  std::string out;
  bool partial = false;
  bool overwrite = false;
  bool json = false;
};

// Prints the candidates, writes the chosen one, and returns the exit status.
int compress_and_choose(const CompressionArguments& arguments, CompressionJob job);

}  // namespace canopy::cli
