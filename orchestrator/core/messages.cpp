#include "orchestrator/core/messages.h"

#include <algorithm>

namespace canopy {

void name_large_inputs(const Graph& graph, std::vector<Value>& inputs) {
  if (inputs.empty()) return;
  // An offer carries small inputs to every node that it visits, and confined data must not go there.
  const bool confined = is_confined(graph);
  for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
    Value& input = inputs[slot];
    const bool named = input.size() > kLargestInlineValue || graph.inputs[slot].resident || confined;
    if (named && !input.known_digest()) input = input.with_digest();
  }
}

bool is_confined(const Graph& graph) {
  return std::ranges::any_of(graph.tasks, [](const Task& task) { return !task.within.empty(); });
}

}  // namespace canopy
