#include "cli/model/any_model.h"

#include <fmt/ranges.h>

#include "base/files.h"
#include "base/json.h"
#include "base/printable.h"
#include "cli/argument_checks.h"
#include "tasks/vision/detection/onnx_trailer.h"

namespace canopy::cli {

AnyModel read_any_model(const std::string& path) {
  constexpr ByteCount kMostModelBytes = ByteCount{1} << 31;
  AnyModel model{path};
  if (std::filesystem::path(path).extension() == ".onnx") {
    const std::string bytes = read_file(path, kMostModelBytes).value();
    if (!find_trailer(bytes, kCardKey)) {
      model.graph = blame(model.file, load_onnx(bytes));
      return model;
    }
  }
  const DetectorModel detector = read_model(path).value();
  model = {detector.name, {}, detector.card};
  model.graph = blame(model.file, load_onnx(detector.onnx.text()));
  model.graph.metadata.erase(std::string(kCardKey));
  if (const auto size = detector.card.size)
    blame(model.file, model.graph.set_input_size(size->width, size->height));
  return model;
}

std::string target_help() {
  return fmt::format("An operator profile: a file, or one of {}", fmt::join(builtin_profile_names(), ", "));
}

std::string fallbacks_json(const std::vector<Fallback>& fallbacks) {
  std::vector<std::string> entries;
  for (const auto& [node, op, reason] : fallbacks) {
    const bool whole = op.empty();
    entries.push_back(fmt::format(R"({{"node": {}, "op": {}, "reason": {}}})",
                                  whole ? "null" : json_string(node), whole ? "null" : json_string(op),
                                  json_string(reason)));
  }
  return fmt::format("[{}]", fmt::join(entries, ", "));
}

std::string fallbacks_text(const std::vector<Fallback>& fallbacks) {
  std::string text;
  for (const auto& [node, op, reason] : fallbacks) {
    text += fmt::format("  {}: {}\n", op.empty() ? "the model" : printable(fmt::format("{} ({})", node, op)),
                        printable(reason));
  }
  return text;
}

}  // namespace canopy::cli
