#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "tasks/vision/detection/card.h"

namespace canopy {

std::vector<std::string_view> hub_model_names();

// Builds a detector from weights on huggingface.co, or on the mirror that HF_ENDPOINT names.
// They are downloaded once, into the user's cache folder.
// Writes NAME.onnx and its card, NAME.yaml, in `folder`, and returns the card's path.
Result<std::filesystem::path> fetch_model(std::string_view name, std::optional<InputSize> size,
                                          const std::filesystem::path& folder, bool overwrite = false);

}  // namespace canopy
