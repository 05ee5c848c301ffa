#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tasks/models/fitting/graph_view.h"
#include "tasks/models/fitting/profile.h"

// How rules are written and applied. To add one, write a function and list it at the end of a *_rules.cpp.
namespace canopy::fitting {

// How often each rewrite was made, by its name.
using Tally = std::map<std::string, int>;

// What a rule proposes at one node: new nodes that compute some of the graph's values in another way.
// They may read whatever is defined before that node. A rule that does not apply defines nothing.
class Patch {
 public:
  Patch(const GraphView& graph_view, const ModelNode& at, const OperatorProfile& profile,
        std::set<std::string>& names)
      : view(graph_view), node(at), target(profile), names_(names) {}

  const GraphView& view;
  const ModelNode& node;
  const OperatorProfile& target;

  std::int64_t opset() const { return view.graph().opset; }
  // Whether the target cannot run this node of the graph.
  bool lacks(const ModelNode& other) const;

  // Each returns the name of a new value.
  std::string add(const std::string& op, std::vector<std::string> inputs, Attributes attributes = {});
  std::vector<std::string> add_with_outputs(std::size_t count, const std::string& op,
                                            std::vector<std::string> inputs, Attributes attributes);
  std::string constant(Tensor tensor);
  std::string number(float value) { return constant(Tensor::of_floats({}, {value})); }
  std::string list(const Integers& values) {
    return constant(Tensor::of_integers({std::ssize(values)}, values));
  }
  // `shape` must be one that can_reshape_to() accepts.
  std::string reshape(const std::string& value, const Shape& shape) {
    return add("Reshape", {value, list(shape)});
  }

  // The new value, which no new node reads, takes the place of `old`: by default, of the node's output.
  void define(const std::string& value, const std::string& old);
  void define(const std::string& value) { define(value, node.outputs[0]); }

  // The new nodes and weights; its outputs are what was defined.
  const ModelGraph& part() const { return part_; }

 private:
  std::string fresh_name(const std::string& what);

  std::set<std::string>& names_;
  ModelGraph part_;
};

// Whether a Reshape can state the value's shape with constants: one free dimension at most.
bool can_reshape_to(const ModelPort* type);

struct Rule {
  std::string name;
  std::set<std::string> operators;  // at whose nodes it is tried
  void (*propose)(Patch& patch);
  bool only_if_lacking = true;  // otherwise the rule itself says when it is needed
};

using Rules = std::vector<Rule>;

Rules arithmetic_rules();
Rules layout_rules();
Rules pooling_rules();

// Tries each rule in turn at every node. A patch is kept only if the target runs all of its nodes, perhaps
// after the rules were applied to those too.
void apply_rules(ModelGraph& graph, const Rules& rules, const OperatorProfile& target, Tally& tally);

}  // namespace canopy::fitting
