#pragma once

#include <string>
#include <vector>

#include "tasks/models/fitting/profile.h"
#include "tasks/models/model_graph.h"

namespace canopy {

// Something that a target cannot run, and so leaves to the CPU.
struct Fallback {
  std::string node;  // its name, or else its first output's
  std::string op;    // empty if the cause lies in the model as a whole, as its opset does
  std::string reason;
};

// The whole model's first, then the nodes' in the graph's order.
Result<std::vector<Fallback>> find_fallbacks(const ModelGraph& graph, const OperatorProfile& target);

namespace fitting {

class GraphView;

// Why the target cannot run this node of the view's graph. Empty if it can.
std::string objection(const GraphView& view, const ModelNode& node, const OperatorProfile& target);

// The nearest to the graph's own that the target takes.
std::int64_t opset_for(const ModelGraph& graph, const OperatorProfile& target);

}  // namespace fitting
}  // namespace canopy
