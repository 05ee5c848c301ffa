#include "tasks/models/fitting/graph_view.h"

#include <algorithm>
#include <set>

namespace canopy::fitting {
namespace {

ModelPort port_of(const std::string& value, const ValueTypes& types) {
  const auto found = types.find(value);
  return found != types.end() ? found->second : ModelPort{value};
}

}  // namespace

GraphView::GraphView(const ModelGraph& graph) : graph_(graph), types_(infer_types(graph)) {
  for (const ModelPort& output : graph.outputs) {
    if (type(output.name) == nullptr || !type(output.name)->has_rank()) types_[output.name] = output;
  }
  for (const ModelNode& node : graph.nodes) {
    for (const std::string& input : node.inputs) readers_[input].push_back(&node);
    for (const std::string& output : node.outputs) producers_[output] = &node;
  }
  readers_.erase("");
  producers_.erase("");
}

const ModelPort* GraphView::type(const std::string& value) const {
  const auto found = types_.find(value);
  return found == types_.end() ? nullptr : &found->second;
}

Shape GraphView::shape(const std::string& value) const { return port_of(value, types_).shape; }

bool GraphView::is_float(const std::string& value) const {
  return type(value) != nullptr && type(value)->type == DataType::f32;
}

const Tensor* GraphView::constant(const std::string& value) const {
  const auto found = graph_.weights.find(value);
  return found == graph_.weights.end() ? nullptr : &found->second;
}

std::optional<Integers> GraphView::list(const ModelNode& node, const std::string& attribute,
                                        std::size_t input) const {
  if (!has_input(node, input)) return node.attribute_or(attribute, Integers());
  const Tensor* tensor = constant(node.inputs[input]);
  if (tensor != nullptr && tensor->type == DataType::i32) {
    const auto* first = reinterpret_cast<const std::int32_t*>(tensor->data.bytes().data());
    return Integers(first, first + element_count(tensor->shape));
  }
  if (tensor == nullptr || tensor->type != DataType::i64) return std::nullopt;
  return Integers(tensor->integers().begin(), tensor->integers().end());
}

std::optional<float> GraphView::number(const ModelNode& node, const std::string& attribute, std::size_t input,
                                       float fallback) const {
  if (!has_input(node, input)) return node.attribute_or(attribute, fallback);
  const Tensor* tensor = constant(node.inputs[input]);
  if (tensor == nullptr || tensor->type != DataType::f32 || tensor->floats().size() != 1) return std::nullopt;
  return tensor->floats()[0];
}

const ModelNode* GraphView::producer(const std::string& value, std::string_view op) const {
  const auto found = producers_.find(value);
  return found != producers_.end() && found->second->is(op) ? found->second : nullptr;
}

std::vector<const ModelNode*> GraphView::readers(const std::string& value) const {
  const auto found = readers_.find(value);
  return found == readers_.end() ? std::vector<const ModelNode*>() : found->second;
}

bool GraphView::is_output(const std::string& value) const {
  return std::ranges::count(graph_.outputs, value, &ModelPort::name) > 0;
}

bool has_input(const ModelNode& node, std::size_t index) {
  return index < node.inputs.size() && !node.inputs[index].empty();
}

bool is_fixed(const Shape& shape) { return std::ranges::count(shape, kFreeDimension) == 0; }

ModelGraph standing_alone(ModelGraph part, const ModelGraph& whole, const ValueTypes& types) {
  part.opset = whole.opset;
  part.remainder = whole.remainder;
  for (ModelPort& output : part.outputs) output = port_of(output.name, types);
  std::set<std::string> defined = {""};
  for (const ModelNode& node : part.nodes) {
    for (const std::string& input : node.inputs) {
      if (part.weights.contains(input) || !defined.insert(input).second) continue;
      if (const auto weight = whole.weights.find(input); weight != whole.weights.end()) {
        part.weights.insert(*weight);
      } else {
        part.inputs.push_back(port_of(input, types));
      }
    }
    defined.insert(node.outputs.begin(), node.outputs.end());
  }
  return part;
}

ModelGraph standing_alone(const ModelNode& node, const ModelGraph& whole, const ValueTypes& types) {
  ModelGraph part{.nodes = {node}};
  for (const std::string& output : node.outputs) {
    if (!output.empty()) part.add_output(output, {});
  }
  return standing_alone(std::move(part), whole, types);
}

}  // namespace canopy::fitting
