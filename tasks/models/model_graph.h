#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/result.h"
#include "tasks/models/tensor.h"

namespace canopy {

// An attribute that Canopy does not look into, such as a subgraph, kept as it was stored.
struct OpaqueAttribute {
  std::string bytes;
};

using Integers = std::vector<std::int64_t>;
using Attribute =
    std::variant<std::int64_t, float, std::string, Integers, std::vector<float>, Tensor, OpaqueAttribute>;
using Attributes = std::map<std::string, Attribute>;

struct ModelNode {
  std::string op;
  std::vector<std::string> inputs;  // an empty name is an optional input left out
  std::vector<std::string> outputs;
  Attributes attributes;
  std::string name;
  std::string domain;  // empty for the standard operators

  // "node 'Conv_3' (Conv)", for errors.
  std::string describe() const;
  // Whether it is this standard operator.
  bool is(std::string_view standard_op) const { return op == standard_op && domain.empty(); }
  // A subgraph may read any value of the graph around it.
  bool may_hold_subgraph() const;

  template <class T>
  T attribute_or(const std::string& key, const T& fallback) const {
    const auto found = attributes.find(key);
    const T* value = found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
    return value != nullptr ? *value : fallback;
  }
};

inline constexpr std::int64_t kFreeDimension = -1;

// An input or output of a graph.
struct ModelPort {
  std::string name;
  Shape shape;
  DataType type = DataType::f32;
  std::map<std::size_t, std::string> dimension_names;  // of free dimensions, by axis
  bool scalar = false;                                 // otherwise an empty shape is unknown

  bool has_rank() const { return scalar || !shape.empty(); }
};

// An ONNX model in memory. Copies share the weights' data.
//
//   ModelGraph graph;
//   auto x = graph.add_input("images", {1, 3, 64, 64});
//   x = graph.add("Conv", {x, graph.add_weight("w", weight)}, {{"strides", Integers{2, 2}}});
//   graph.add_output(graph.add("Relu", {x}), {1, 8, 31, 31});
struct ModelGraph {
  std::int64_t opset = 17;
  std::vector<ModelPort> inputs;
  std::vector<ModelPort> outputs;
  std::vector<ModelNode> nodes;           // each after those that it reads from
  std::map<std::string, Tensor> weights;  // ONNX's initializers
  std::map<std::string, std::string> metadata;
  std::string remainder;  // the stored model's other fields, such as its producer and functions

  // Each returns the name of the value that it adds.
  std::string add_input(std::string name, Shape shape, DataType type = DataType::f32);
  std::string add_weight(std::string name, Tensor tensor);
  std::string add_constant(Tensor tensor);
  std::string add(std::string op, std::vector<std::string> operands, Attributes attributes = {});
  void add_output(std::string value, Shape shape, DataType type = DataType::f32);

  // Whether every value is defined once and before it is used.
  Result<> check() const;
  // Gives the image input, [N,C,H,W], another size, and frees the outputs' sizes.
  // Whether the network can take that size shows when it runs.
  Result<> set_input_size(int width, int height);
  // Removes the nodes and weights on which no output depends.
  void remove_unused();
  // How many floating-point numbers the weights hold.
  std::int64_t parameter_count() const;
};

// Reads and checks the bytes of an .onnx file. Errors give the cause; the caller adds the file's name.
Result<ModelGraph> load_onnx(std::string_view bytes);
// The bytes of an .onnx file.
Result<Value> save_onnx(const ModelGraph& graph);

}  // namespace canopy
