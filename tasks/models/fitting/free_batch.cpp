#include <algorithm>

#include "tasks/models/fitting/tidying.h"

namespace canopy::fitting {
namespace {

void free_reshape(ModelGraph& graph, const GraphView& view, ModelNode& node) {
  Integers shape = view.list(node, "", 1).value_or(Integers());
  if (shape.empty() || shape[0] < 1) return;
  if (node.attribute_or<std::int64_t>("allowzero", 0) != 0 && std::ranges::count(shape, 0) > 0) return;
  const Shape from = view.shape(node.inputs[0]);
  if (shape[0] == 1 && !from.empty() && from[0] == 1) {
    shape[0] = 0;  // as in the input
  } else if (std::ranges::count(shape, -1) == 0) {
    shape[0] = -1;
  } else {
    return;
  }
  node.attributes.erase("allowzero");
  node.inputs[1] = graph.add_constant(Tensor::of_integers({std::ssize(shape)}, shape));
}

// Sizes hold the batch, and scales do not. Only whole scales are sure to give the same pixels.
void free_resize(ModelGraph& graph, const GraphView& view, ModelNode& node) {
  const Integers sizes = view.list(node, "", 3).value_or(Integers());
  const Shape from = view.shape(node.inputs[0]);
  if (sizes.empty() || sizes.size() != from.size() || node.attributes.contains("axes")) return;
  if (node.attribute_or<std::string>("keep_aspect_ratio_policy", "stretch") != "stretch") return;
  std::vector<float> scales;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (from[axis] < 1 || sizes[axis] % from[axis] != 0) return;
    scales.push_back(static_cast<float>(sizes[axis]) / static_cast<float>(from[axis]));
  }
  node.inputs.resize(3);
  node.inputs[2] = graph.add_constant(Tensor::of_floats({std::ssize(scales)}, scales));
}

void free_port(ModelPort& port, std::string_view role) {
  if (port.shape.empty() || port.shape[0] > 1) {
    throw Error("the batch can be freed only if it is 1, but {} '{}' is {}", role, port.name,
                format_shape(port.shape));
  }
  port.shape[0] = kFreeDimension;
  port.dimension_names[0] = "batch";
}

}  // namespace

void free_batch(ModelGraph& graph, Tally& tally) {
  const auto is_free = [](const ModelPort& port) {
    return !port.shape.empty() && port.shape[0] == kFreeDimension;
  };
  if (std::ranges::all_of(graph.inputs, is_free)) return;
  const GraphView view(graph);
  std::set<std::string> batched;
  for (ModelPort& input : graph.inputs) {
    free_port(input, "input");
    batched.insert(input.name);
  }
  const auto is_batched = [&](const std::string& value) { return !value.empty() && batched.contains(value); };
  for (ModelNode& node : graph.nodes) {
    if (node.is("Shape") || std::ranges::none_of(node.inputs, is_batched)) continue;
    batched.insert(node.outputs.begin(), node.outputs.end());
    if (node.is("Reshape")) free_reshape(graph, view, node);
    if (node.is("Resize")) free_resize(graph, view, node);
  }
  for (ModelPort& output : graph.outputs) free_port(output, "output");
  graph.remove_unused();
  ++tally["batch size freed"];
}

}  // namespace canopy::fitting
