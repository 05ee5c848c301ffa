#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tasks/models/fitting/onnx_library.h"

namespace canopy::fitting {

// Answers questions about a graph's values. Valid while the graph lives and no node is added or removed.
class GraphView {
 public:
  explicit GraphView(const ModelGraph& graph);

  const ModelGraph& graph() const { return graph_; }
  const ValueTypes& types() const { return types_; }

  // Null if not even the element type is known.
  const ModelPort* type(const std::string& value) const;
  // Empty for a scalar, and if the rank is unknown.
  Shape shape(const std::string& value) const;
  bool is_float(const std::string& value) const;
  // Null unless the value is a weight.
  const Tensor* constant(const std::string& value) const;

  // A list that earlier opsets keep in an attribute and later ones in an input.
  // Empty if it is in neither; nothing if it is computed.
  std::optional<Integers> list(const ModelNode& node, const std::string& attribute, std::size_t input) const;
  // The same for one float32.
  std::optional<float> number(const ModelNode& node, const std::string& attribute, std::size_t input,
                              float fallback) const;

  // Null unless a standard node of type `op` computes the value.
  const ModelNode* producer(const std::string& value, std::string_view op) const;
  std::vector<const ModelNode*> readers(const std::string& value) const;
  bool is_output(const std::string& value) const;

 private:
  const ModelGraph& graph_;
  ValueTypes types_;
  std::map<std::string, const ModelNode*> producers_;
  std::map<std::string, std::vector<const ModelNode*>> readers_;
};

bool has_input(const ModelNode& node, std::size_t index);
bool is_fixed(const Shape& shape);

// Makes `part`, which has nodes, outputs and perhaps weights, a graph of its own: whatever else it reads
// becomes a weight or an input, as it is in `whole`.
ModelGraph standing_alone(ModelGraph part, const ModelGraph& whole, const ValueTypes& types);
// The graph of one node.
ModelGraph standing_alone(const ModelNode& node, const ModelGraph& whole, const ValueTypes& types);

}  // namespace canopy::fitting
