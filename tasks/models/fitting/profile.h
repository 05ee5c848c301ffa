#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/yaml.h"
#include "tasks/models/engine.h"

namespace canopy {

// What an accelerator or an engine can run. What is unset is not limited.
struct OperatorProfile {
  // Operators of other domains than the standard one are written DOMAIN:OP, and run only if listed.
  std::optional<std::set<std::string>> supported;
  std::set<std::string> unsupported;
  std::optional<EngineKind> engine;  // is asked about each node
  std::int64_t least_opset = 1;
  std::optional<std::int64_t> most_opset;
  std::optional<std::int64_t> max_rank;
  std::set<DataType> precisions;  // of the tensors that are not constant

  bool strided_slice = true;
  bool free_dimensions = true;
  bool computed_weights = true;  // the second operand of Conv, ConvTranspose, Gemm and MatMul
  std::optional<std::int64_t> max_extent;
  std::optional<std::int64_t> max_pool_window;
  std::set<std::string> resize_modes;
};

std::vector<std::string_view> builtin_profile_names();

// `target` is the name of a built-in profile, or else a file.
Result<OperatorProfile> load_profile(const std::string& target);
Result<OperatorProfile> read_profile(const Yaml& yaml);

// As a profile spells it, such as "float32".
std::string precision_name(DataType type);

}  // namespace canopy
