#include <cmath>

#include "cli/argument_checks.h"
#include "cli/model/commands.h"
#include "tasks/gpu/turn.h"

namespace canopy::cli {

std::vector<Option> DetectorArguments::around(std::vector<Option> others) {
  others.insert(others.begin(),
                {"CARD", &card, "The model's card, or an ONNX file that holds its own", true});
  others.push_back({"--engine", &engine, "onnxruntime, libtorch, onnxruntime-cuda or onnxruntime-tensorrt"});
  others.push_back({"--gpu", &gpu, "Run on the first GPU that CUDA lists"});
  others.push_back({"--threads", &threads, "How many cores to use (default: 1)"});
  return others;
}

EngineOptions DetectorArguments::engine_options() const {
  const auto kind = engine.empty() ? std::nullopt : std::optional(parse_engine(engine).value());
  if (gpu && kind == EngineKind::onnxruntime)
    throw Error("the engine onnxruntime does not run on a GPU; onnxruntime-cuda does");
  if (gpu || kind == EngineKind::onnxruntime_cuda || kind == EngineKind::onnxruntime_tensorrt) {
    // Never destroyed, as the driver may be gone by then.
    [[maybe_unused]] static const auto* const turn = new gpu::Turn();
  }
  return {kind, checked_count("--threads", threads, 1, 256).value_or(1)};
}

std::optional<float> checked_score(const std::optional<double>& min_score) {
  if (min_score && (std::isnan(*min_score) || *min_score < 0 || *min_score > 1)) {
    throw Error("--min-score must be from 0 to 1, not {}", *min_score);
  }
  return min_score;
}

std::optional<int> checked_count(std::string_view option, const std::optional<std::uint64_t>& count,
                                 int least, int most) {
  if (count && (std::cmp_less(*count, least) || std::cmp_greater(*count, most))) {
    throw Error("{} must be from {} to {}, not {}", option, least, most, *count);
  }
  return count;
}

void check_model_output(const std::filesystem::path& out, const std::vector<std::filesystem::path>& inputs,
                        bool overwrite) {
  namespace fs = std::filesystem;
  check_writable("--out", out);
  if (!fs::exists(out)) return;
  if (out.extension() != ".onnx") throw Error("--out {} exists and is not an .onnx file", out.string());
  for (const fs::path& input : inputs) {
    if (!overwrite && fs::equivalent(out, input)) {
      throw Error("--out {} is a model that this reads; name another file, or add --overwrite", out.string());
    }
  }
}

}  // namespace canopy::cli
