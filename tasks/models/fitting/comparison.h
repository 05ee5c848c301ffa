#pragma once

#include <utility>
#include <vector>

#include "tasks/models/engine.h"
#include "tasks/models/model_graph.h"

namespace canopy {

struct ComparisonOptions {
  // The least and the greatest value of float inputs: one pair, or one for each channel (axis 1).
  std::vector<std::pair<float, float>> ranges = {{-3.0F, 3.0F}};
  // Of each output value. It is relative for values above 1, and shrinks for an output that stays below 1.
  double tolerance = 1e-4;
  EngineOptions engine;
};

inline constexpr int kComparisonTrials = 3;

// Runs both on the same seeded inputs, and returns the greatest absolute difference between their outputs.
// One beyond the tolerance is an error. If only `changed` has a free batch, `original` takes the items
// singly.
Result<double> compare_models(const ModelGraph& original, const ModelGraph& changed,
                              const ComparisonOptions& options = {});

}  // namespace canopy
