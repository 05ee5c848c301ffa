#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tasks/models/fitting/fallbacks.h"
#include "tasks/vision/detection/card.h"

// What `canopy model fit` shares with `canopy model check --target`.
namespace canopy::cli {

// A detector at its card's size, or any ONNX file.
struct AnyModel {
  std::string file;
  ModelGraph graph;
  std::optional<Card> card;
};

AnyModel read_any_model(const std::string& path);

std::string target_help();
std::string fallbacks_json(const std::vector<Fallback>& fallbacks);
// A line for each.
std::string fallbacks_text(const std::vector<Fallback>& fallbacks);

}  // namespace canopy::cli
