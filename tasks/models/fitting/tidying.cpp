#include "tasks/models/fitting/tidying.h"

#include <algorithm>

namespace canopy::fitting {
namespace {

void note(Tally& tally, const std::string& what, std::size_t count) {
  if (count > 0) tally[what] += static_cast<int>(count);
}

bool passes_through(const GraphView& view, const ModelNode& node) {
  if (!node.is("Dropout")) return node.is("Identity");
  if (node.outputs.size() > 1 && (!view.readers(node.outputs[1]).empty() || view.is_output(node.outputs[1])))
    return false;
  if (!has_input(node, 2)) return true;
  const Tensor* training = view.constant(node.inputs[2]);
  return training != nullptr && training->data.text() == std::string_view("\0", 1);
}

// The graph's inputs and outputs keep their names.
void remove_pass_throughs(ModelGraph& graph, Tally& tally) {
  if (std::ranges::any_of(graph.nodes, &ModelNode::may_hold_subgraph)) return;
  const GraphView view(graph);
  std::map<std::string, std::string> renamed;
  const auto current = [&](std::string value) {
    while (renamed.contains(value)) value = renamed.at(value);
    return value;
  };
  std::vector<ModelNode> kept;
  for (const ModelNode& node : graph.nodes) {
    if (!passes_through(view, node)) {
      kept.push_back(node);
      continue;
    }
    const std::string source = current(node.inputs[0]);
    if (!view.is_output(node.outputs[0])) {
      renamed[node.outputs[0]] = source;
    } else if (!view.is_output(source) && view.constant(source) == nullptr &&
               std::ranges::count(graph.inputs, source, &ModelPort::name) == 0) {
      renamed[source] = node.outputs[0];
    } else {
      kept.push_back(node);
      continue;
    }
    ++tally[node.op + " removed"];
  }
  for (ModelNode& node : kept) {
    std::ranges::transform(node.inputs, node.inputs.begin(), current);
    std::ranges::transform(node.outputs, node.outputs.begin(), current);
  }
  graph.nodes = std::move(kept);
}

bool is_foldable(const ModelGraph& graph, const ModelNode& node) {
  // Folding the last two would undo a quantisation.
  static const std::set<std::string> kept = {"Bernoulli", "Dropout", "Multinomial", "QuantizeLinear",
                                             "DequantizeLinear"};
  const auto is_constant = [&](const std::string& name) {
    return name.empty() || graph.weights.contains(name);
  };
  const auto is_output = [&](const ModelPort& port) {
    return std::ranges::count(node.outputs, port.name) > 0;
  };
  return node.domain.empty() && !kept.contains(node.op) && !node.op.starts_with("Random") &&
         !node.may_hold_subgraph() && std::ranges::all_of(node.inputs, is_constant) &&
         std::ranges::none_of(graph.outputs, is_output);
}

// Adds the node's outputs to the weights, unless they would swell the file or the engine cannot compute them.
bool fold(ModelGraph& graph, const ModelNode& node, const EngineOptions& options) {
  constexpr double kMostGrowth = 1 << 20;
  ModelGraph alone = standing_alone(node, graph, {});
  ValueTypes types = infer_types(alone);
  double growth = 0;
  for (const auto& [name, weight] : alone.weights) growth -= static_cast<double>(weight.data.size());
  for (ModelPort& output : alone.outputs) {
    output = types[output.name];
    if (!output.has_rank() || !is_fixed(output.shape)) return false;
    growth +=
        static_cast<double>(element_count(output.shape)) * static_cast<double>(element_size(output.type));
  }
  if (growth > kMostGrowth) return false;
  const auto results = attempt([&] { return make_engine(alone, options).value()->run({}).value(); });
  if (!results) return false;
  for (std::size_t i = 0; i < results->size(); ++i) {
    // A copy, since the result keeps all of its engine's memory.
    const Tensor& result = results->at(i);
    graph.add_weight(alone.outputs[i].name,
                     {result.type, result.shape, Value(std::string(result.data.text()))});
  }
  return true;
}

void fold_constants(ModelGraph& graph, const EngineOptions& engine, Tally& tally) {
  std::vector<ModelNode> kept;
  for (const ModelNode& node : graph.nodes) {
    if (!is_foldable(graph, node) || !fold(graph, node, engine)) kept.push_back(node);
  }
  note(tally, "constant folded", graph.nodes.size() - kept.size());
  graph.nodes = std::move(kept);
}

}  // namespace

void tidy(ModelGraph& graph, const EngineOptions& engine, Tally& tally) {
  note(tally, "training procedure removed", remove_training_info(graph) ? 1 : 0);
  const std::size_t before = graph.nodes.size();
  graph.remove_unused();
  note(tally, "dead node removed", before - graph.nodes.size());
  remove_pass_throughs(graph, tally);
  fold_constants(graph, engine, tally);
  graph.remove_unused();
}

bool fold_shapes(ModelGraph& graph, Tally& tally) {
  const GraphView view(graph);
  std::vector<ModelNode> kept;
  for (const ModelNode& node : graph.nodes) {
    const Shape shape =
        node.is("Shape") && !view.is_output(node.outputs[0]) ? view.shape(node.inputs[0]) : Shape();
    const auto position = [&](const std::string& attribute, std::int64_t fallback) {
      const std::int64_t axis = node.attribute_or(attribute, fallback);
      return shape.begin() +
             std::clamp<std::int64_t>(axis < 0 ? axis + std::ssize(shape) : axis, 0, std::ssize(shape));
    };
    const auto end = position("end", std::ssize(shape));
    const Shape part(std::min(position("start", 0), end), end);
    if (part.empty() || !is_fixed(part)) {
      kept.push_back(node);
    } else {
      graph.add_weight(node.outputs[0], Tensor::of_integers({std::ssize(part)}, part));
    }
  }
  const std::size_t folded = graph.nodes.size() - kept.size();
  note(tally, "constant folded", folded);
  graph.nodes = std::move(kept);
  return folded > 0;
}

}  // namespace canopy::fitting
