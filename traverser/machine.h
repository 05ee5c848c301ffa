#pragma once

#include <vector>

#include "hwgraph/hwgraph.h"
#include "traverser/traverser.h"

namespace canopy {

// One PU of a HW-graph, as a Traverser knows it.
struct MachinePu {
  ComponentId component;
  PuId id;
  std::vector<ResourceId> memory_path;  // the components on its compute path that have a bandwidth

  // Appends what a task that moves `bandwidth` to and from memory demands here.
  void add_memory_demands(BytesPerSecond bandwidth, std::vector<Demand>& demands) const;
};

// Adds a machine's PUs and shared resources. The result is in the order of hardware.pus().
std::vector<MachinePu> add_machine(Traverser& traverser, const HwGraph& hardware);

}  // namespace canopy
