#pragma once

#include "tasks/models/engine.h"
#include "tasks/models/fitting/surgery.h"

// Changes to a whole graph that do not depend on the target. These throw.
namespace canopy::fitting {

// Removes dead nodes, Identity, and what only training uses, and computes what depends on weights alone.
void tidy(ModelGraph& graph, const EngineOptions& engine, Tally& tally);

// Replaces each Shape of a tensor whose shape is fixed by its value. Returns whether there was one.
bool fold_shapes(ModelGraph& graph, Tally& tally);

// Frees the first dimension of a graph for one item. Where a constant stands for the batch is a judgement, so
// the result must be compared with the original on several items.
void free_batch(ModelGraph& graph, Tally& tally);

}  // namespace canopy::fitting
