#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tasks/models/model_graph.h"

// What the ONNX library knows and does: operators, shape inference, the checker and opset conversion.
// These throw.
namespace canopy::fitting {

std::int64_t newest_opset();
bool exists_in_opset(const std::string& op, std::int64_t opset);

// Of the weights, and of every other tensor whose element type can be inferred.
using ValueTypes = std::map<std::string, ModelPort>;
ValueTypes infer_types(const ModelGraph& graph);

// Whether each node matches its operator's definition, on which shape inference and the rules rely.
void check_nodes(const ModelGraph& graph);
// The checker's full check, which includes strict shape inference.
void check_fully(const ModelGraph& graph);

ModelGraph in_opset(ModelGraph graph, std::int64_t opset);

// Removes the stored training procedure. Returns whether there was one.
bool remove_training_info(ModelGraph& graph);

}  // namespace canopy::fitting
