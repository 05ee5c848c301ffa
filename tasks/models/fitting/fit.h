#pragma once

#include <map>
#include <string>
#include <vector>

#include "tasks/models/fitting/comparison.h"
#include "tasks/models/fitting/fallbacks.h"

namespace canopy {

struct FitOptions {
  bool free_batch = false;
  ComparisonOptions comparison;
};

struct FittedModel {
  ModelGraph graph;
  std::map<std::string, int> rewrites;  // how often each was made
  std::vector<Fallback> remaining;      // what no rule could bring within the target
  double difference = 0;                // the greatest between its outputs and the original's
};

// Rewrites a model for a target. The result has passed ONNX's checker and compare_models(), or it is an
// error.
Result<FittedModel> fit_model(const ModelGraph& original, const OperatorProfile& target,
                              const FitOptions& options = {});

}  // namespace canopy
