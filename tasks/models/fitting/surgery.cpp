#include "tasks/models/fitting/surgery.h"

#include <algorithm>
#include <optional>

#include "tasks/models/fitting/fallbacks.h"

namespace canopy::fitting {
namespace {

// Patches of patches.
constexpr int kMostDepth = 6;

bool runs_on(const ModelGraph& graph, const OperatorProfile& target) {
  const GraphView view(graph);
  return std::ranges::all_of(graph.nodes,
                             [&](const ModelNode& node) { return objection(view, node, target).empty(); });
}

// Puts each patch before the node with its index, and removes the nodes whose outputs the patches define.
void splice(ModelGraph& graph, const std::map<std::size_t, ModelGraph>& patches) {
  std::set<std::string> redefined;
  for (const auto& [index, patch] : patches) {
    for (const ModelPort& output : patch.outputs) redefined.insert(output.name);
    graph.weights.insert(patch.weights.begin(), patch.weights.end());
  }
  std::vector<ModelNode> nodes;
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    if (const auto patch = patches.find(index); patch != patches.end()) {
      nodes.insert(nodes.end(), patch->second.nodes.begin(), patch->second.nodes.end());
    }
    if (!redefined.contains(graph.nodes[index].outputs[0])) nodes.push_back(std::move(graph.nodes[index]));
  }
  graph.nodes = std::move(nodes);
  graph.remove_unused();
}

class Surgeon {
 public:
  Surgeon(const ModelGraph& graph, const Rules& rules, const OperatorProfile& target)
      : rules_(rules), target_(target) {
    for (const ModelPort& input : graph.inputs) names_.insert(input.name);
    for (const auto& [name, tensor] : graph.weights) names_.insert(name);
    for (const ModelNode& node : graph.nodes) {
      names_.insert(node.name);
      names_.insert(node.outputs.begin(), node.outputs.end());
    }
  }

  void operate(ModelGraph& graph, Tally& tally, int depth) {
    std::optional<GraphView> view(graph);
    for (const Rule& rule : rules_) {
      std::map<std::size_t, ModelGraph> patches;
      for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
        if (auto patch = try_rule(rule, *view, graph.nodes[index], tally, depth))
          patches[index] = std::move(*patch);
      }
      if (patches.empty()) continue;
      splice(graph, patches);
      view.emplace(graph);
    }
  }

 private:
  std::optional<ModelGraph> try_rule(const Rule& rule, const GraphView& view, const ModelNode& node,
                                     Tally& tally, int depth) {
    if (!node.domain.empty() || !rule.operators.contains(node.op)) return std::nullopt;
    Patch patch(view, node, target_, names_);
    if (rule.only_if_lacking && !patch.lacks(node)) return std::nullopt;
    rule.propose(patch);
    if (patch.part().outputs.empty()) return std::nullopt;

    ModelGraph part = standing_alone(patch.part(), view.graph(), view.types());
    Tally made = {{rule.name, 1}};
    if (!runs_on(part, target_)) {
      if (depth == kMostDepth) return std::nullopt;
      operate(part, made, depth + 1);
      if (!runs_on(part, target_)) return std::nullopt;
    }
    for (const auto& [name, count] : made) tally[name] += count;
    return part;
  }

  const Rules& rules_;
  const OperatorProfile& target_;
  std::set<std::string> names_;  // of every value and node, also in patches
};

}  // namespace

bool Patch::lacks(const ModelNode& other) const { return !objection(view, other, target).empty(); }

std::string Patch::fresh_name(const std::string& what) {
  const std::string stem = fmt::format("{}/{}", node.name.empty() ? node.outputs[0] : node.name, what);
  std::string name = stem;
  for (int count = 2; !names_.insert(name).second; ++count) name = fmt::format("{}_{}", stem, count);
  return name;
}

std::vector<std::string> Patch::add_with_outputs(std::size_t count, const std::string& op,
                                                 std::vector<std::string> inputs, Attributes attributes) {
  std::vector<std::string> outputs(count);
  for (std::string& output : outputs) output = fresh_name(op);
  part_.nodes.push_back({op, std::move(inputs), outputs, std::move(attributes), outputs.at(0)});
  return outputs;
}

std::string Patch::add(const std::string& op, std::vector<std::string> inputs, Attributes attributes) {
  return add_with_outputs(1, op, std::move(inputs), std::move(attributes))[0];
}

std::string Patch::constant(Tensor tensor) {
  return part_.add_weight(fresh_name("constant"), std::move(tensor));
}

void Patch::define(const std::string& value, const std::string& old) {
  for (ModelNode& added : part_.nodes) std::ranges::replace(added.outputs, value, old);
  part_.add_output(old, {});
}

bool can_reshape_to(const ModelPort* type) {
  return type != nullptr && type->has_rank() && std::ranges::count(type->shape, kFreeDimension) <= 1;
}

void apply_rules(ModelGraph& graph, const Rules& rules, const OperatorProfile& target, Tally& tally) {
  Surgeon(graph, rules, target).operate(graph, tally, 0);
}

}  // namespace canopy::fitting
