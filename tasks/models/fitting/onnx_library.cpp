#include "tasks/models/fitting/onnx_library.h"

#include <onnx/checker.h>
#include <onnx/shape_inference/implementation.h>
#include <onnx/version_converter/convert.h>

#include <algorithm>
#include <array>
#include <set>

#include "tasks/models/onnx_messages.h"

namespace canopy::fitting {
namespace {

// The converter passes over the nodes of other domains.
constexpr const char* kSparedDomain = "canopy.spared";

const onnx::OpSchema* schema_of(const std::string& op, std::int64_t opset) {
  return onnx::OpSchemaRegistry::Schema(op, static_cast<int>(std::min(opset, newest_opset())));
}

// Without large weights, which are slow to copy, and without what the outputs claim to be.
onnx::ModelProto outline(ModelGraph graph) {
  constexpr std::size_t kMostBytesOfParameter = 1024;
  std::erase_if(graph.weights, [&](const auto& weight) {
    if (weight.second.data.size() <= kMostBytesOfParameter) return false;
    graph.add_input(weight.first, weight.second.shape, weight.second.type);
    return true;
  });
  onnx::ModelProto model = to_message(graph);
  model.mutable_graph()->clear_output();
  return model;
}

void infer_shapes(onnx::ModelProto& model, bool strict, bool follow_values) {
  onnx::shape_inference::InferShapes(model, onnx::OpSchemaRegistry::Instance(),
                                     onnx::ShapeInferenceOptions{strict, strict ? 1 : 0, follow_values});
}

template <class Change>
void change_remainder(ModelGraph& graph, const Change& change) {
  onnx::ModelProto rest;
  if (!rest.ParseFromString(graph.remainder)) throw Error("the model's remaining fields are corrupt");
  change(rest);
  graph.remainder = rest.SerializeAsString();
}

// A program that knows only an old opset also refuses a newer file format.
std::int64_t ir_version_of(std::int64_t opset) {
  constexpr std::array kFirstOpsetsFromVersion5 = {10, 11, 12, 15, 19, 21, 23, 24, 25};
  return 4 + std::ranges::count_if(kFirstOpsetsFromVersion5, [&](int first) { return first <= opset; });
}

void convert_by_library(ModelGraph& graph, std::int64_t opset, const std::set<int>& spared = {}) {
  onnx::ModelProto model = to_message(graph);
  infer_shapes(model, false, false);
  for (const int index : spared) model.mutable_graph()->mutable_node(index)->set_domain(kSparedDomain);
  auto converted = attempt(
      [&] { return from_message(onnx::version_conversion::ConvertVersion(model, static_cast<int>(opset))); });
  if (!converted) {
    // Its messages start with a place in its own source.
    const std::string_view text = converted.error().what();
    const std::size_t cause = text.find("failed: ");
    throw Error("the ONNX library says: {}", cause == std::string::npos ? text : text.substr(cause + 8));
  }
  graph.nodes = std::move(converted->nodes);
  graph.weights = std::move(converted->weights);
  graph.opset = opset;
  for (ModelNode& node : graph.nodes) {
    if (node.domain == kSparedDomain) node.domain.clear();
  }
}

bool has_default(const ModelNode& node, const std::string& name, const onnx::OpSchema& schema) {
  const onnx::AttributeProto& usual = schema.attributes().at(name).default_value;
  return (usual.has_i() && node.attribute_or<std::int64_t>(name, usual.i()) == usual.i()) ||
         (usual.has_s() && node.attribute_or(name, usual.s()) == usual.s());
}

// Says the same in the words of the opset before, where that takes no other node.
void restate(ModelGraph& graph, ModelNode& node, const Shape& operand, const onnx::OpSchema& now,
             const onnx::OpSchema& before) {
  for (const auto& [name, definition] : now.attributes()) {
    if (!before.attributes().contains(name) && has_default(node, name, now)) node.attributes.erase(name);
  }
  while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  if (node.is("Reshape") && graph.opset == 14) {
    const auto shape = graph.weights.find(node.inputs[1]);
    if (shape != graph.weights.end() && std::ranges::count(shape->second.integers(), 0) == 0)
      node.attributes.erase("allowzero");
  } else if (node.is("Split") && graph.opset == 18 && node.attributes.contains("num_outputs")) {
    // Earlier the parts had to be equal.
    const auto axis = node.attribute_or<std::int64_t>("axis", 0);
    const std::int64_t extent =
        operand.empty() ? kFreeDimension : operand.at(axis < 0 ? axis + operand.size() : axis);
    if (extent != kFreeDimension && extent % std::ssize(node.outputs) == 0)
      node.attributes.erase("num_outputs");
  } else if (node.is("Resize") && graph.opset == 13) {
    for (std::string& input : node.inputs) {
      if (input.empty()) input = graph.add_constant(Tensor::of_floats({0}, {}));
    }
  } else if ((node.is("Softmax") || node.is("LogSoftmax")) && graph.opset == 13) {
    // Earlier it spanned every axis from `axis` on, which the library's converter overlooks.
    const auto axis = node.attribute_or<std::int64_t>("axis", -1);
    if (axis != -1 && axis + 1 != std::ssize(operand)) {
      throw Error("{} is not over the last axis", node.describe());
    }
    node.attributes["axis"] = axis;
  }
}

// The library has few ways down. Since opset 11 these operators have only gained types and options, so a node
// that uses none of those needs no conversion.
bool is_unchanged(const ModelNode& node, const onnx::OpSchema& before) {
  // clang-format off
  static const std::set<std::string_view> steady = {
      "Abs", "Add", "AveragePool", "BatchNormalization", "Cast", "Ceil", "Clip", "Concat", "Conv",
      "ConvTranspose", "DepthToSpace", "Div", "Equal", "Erf", "Exp", "Expand", "Flatten", "Floor", "Gather",
      "Gemm", "Greater", "Identity", "LeakyRelu", "Less", "Log", "LogSoftmax", "LRN", "MatMul", "Max",
      "MaxPool", "Min", "Mul", "Neg", "Pad", "Pow", "PRelu", "Reciprocal", "ReduceMax", "ReduceMean",
      "ReduceMin", "Relu", "Reshape", "Resize", "Shape", "Sigmoid", "Slice", "Softmax", "SpaceToDepth",
      "Split", "Sqrt", "Sub", "Sum", "Tanh", "Tile", "Transpose"};
  // clang-format on
  const auto existed = [&](const auto& attribute) {
    const std::string choice = node.attribute_or(attribute.first, std::string());
    return before.attributes().contains(attribute.first) && choice != "wrap" &&
           choice != "half_pixel_symmetric";
  };
  return steady.contains(node.op) && std::ssize(node.inputs) <= before.max_input() &&
         std::ranges::all_of(node.attributes, existed);
}

void step_down(ModelGraph& graph) {
  constexpr std::int64_t kFirstSteadyOpset = 11;
  const std::int64_t opset = graph.opset - 1;
  ValueTypes types = infer_types(graph);
  std::set<int> spared;
  bool converts = false;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    ModelNode& node = graph.nodes[index];
    converts |= node.may_hold_subgraph();
    const onnx::OpSchema* now = node.domain.empty() ? schema_of(node.op, graph.opset) : nullptr;
    if (now == nullptr || now->since_version() <= opset) continue;
    const onnx::OpSchema* before = schema_of(node.op, opset);
    if (before == nullptr) throw Error("{} does not exist before opset {}", node.describe(), graph.opset);
    restate(graph, node, node.inputs.empty() ? Shape() : types[node.inputs[0]].shape, *now, *before);
    if (opset >= kFirstSteadyOpset && is_unchanged(node, *before)) {
      spared.insert(index);
    } else {
      converts = true;
    }
  }
  if (converts) convert_by_library(graph, opset, spared);
  graph.opset = opset;
}

}  // namespace

std::int64_t newest_opset() {
  return onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
}

bool exists_in_opset(const std::string& op, std::int64_t opset) { return schema_of(op, opset) != nullptr; }

ValueTypes infer_types(const ModelGraph& graph) {
  onnx::ModelProto model = outline(graph);
  // Following the values of computed shapes learns more, but gives up on some valid graphs.
  if (!attempt([&] { infer_shapes(model, false, true); })) infer_shapes(model, false, false);
  ValueTypes types;
  for (const onnx::ValueInfoProto& value : model.graph().value_info()) {
    if (value.type().tensor_type().elem_type() != 0) types[value.name()] = read_port(value);
  }
  for (const ModelPort& input : graph.inputs) types[input.name] = input;
  for (const auto& [name, tensor] : graph.weights) {
    types[name] = {.name = name, .shape = tensor.shape, .type = tensor.type, .scalar = tensor.shape.empty()};
  }
  return types;
}

void check_nodes(const ModelGraph& graph) {
  if (graph.opset < 1 || graph.opset > newest_opset()) {
    throw Error("this build's ONNX library knows opsets 1 to {}, not {}", newest_opset(), graph.opset);
  }
  const auto checked = attempt([&] { onnx::checker::check_model(outline(graph)); });
  if (!checked) throw Error("not a valid ONNX model: {}", checked.error().what());
}

void check_fully(const ModelGraph& graph) {
  onnx::ModelProto model = to_message(graph);
  onnx::checker::check_model(model);
  infer_shapes(model, true, false);
}

ModelGraph in_opset(ModelGraph graph, std::int64_t opset) {
  if (graph.opset < opset) convert_by_library(graph, opset);
  while (graph.opset > opset) step_down(graph);
  change_remainder(graph, [&](onnx::ModelProto& rest) {
    rest.set_ir_version(
        std::max<std::int64_t>(ir_version_of(opset), rest.functions_size() > 0 ? rest.ir_version() : 0));
  });
  check_nodes(graph);
  return graph;
}

bool remove_training_info(ModelGraph& graph) {
  bool found = false;
  change_remainder(graph, [&](onnx::ModelProto& rest) {
    found = rest.training_info_size() > 0;
    rest.clear_training_info();
  });
  return found;
}

}  // namespace canopy::fitting
