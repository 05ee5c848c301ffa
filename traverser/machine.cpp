#include "traverser/machine.h"

#include <optional>

namespace canopy {

void MachinePu::add_memory_demands(BytesPerSecond bandwidth, std::vector<Demand>& demands) const {
  if (bandwidth <= 0) return;
  for (const ResourceId resource : memory_path) demands.push_back({resource, bandwidth});
}

std::vector<MachinePu> add_machine(Traverser& traverser, const HwGraph& hardware) {
  std::vector<std::optional<ResourceId>> resources(hardware.components().size());
  std::vector<MachinePu> pus;
  for (const ComponentId component : hardware.pus()) {
    MachinePu pu{component, traverser.add_pu(hardware.component(component).slots)};
    for (const ComponentId part : hardware.compute_path(component)) {
      const auto& bandwidth = hardware.component(part).bandwidth;
      if (!bandwidth) continue;
      if (!resources[part]) resources[part] = traverser.add_resource(*bandwidth);
      pu.memory_path.push_back(*resources[part]);
    }
    pus.push_back(std::move(pu));
  }
  return pus;
}

}  // namespace canopy
