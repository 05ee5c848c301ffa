#include "hwgraph/gpu_parts.h"

#include <algorithm>
#include <limits>

#include "hwgraph/node_error.h"
#include "hwgraph/topology.h"

namespace canopy {
namespace {

const GpuDevice& usable_gpu(const NodeSpec& node, int number) {
  const GpuSurvey& survey = survey_gpus();
  const auto found = std::ranges::find(survey.devices, number, &GpuDevice::number);
  if (found != survey.devices.end() && found->obstacle.empty()) return *found;
  const std::string cause =
      fmt::format("GPU {} cannot be used: {}", number,
                  found != survey.devices.end() ? found->obstacle
                  : survey.failure.empty()      ? fmt::format("CUDA finds {} here", survey.devices.size())
                                                : survey.failure);
  fail_at(node, "gpus", cause);
}

}  // namespace

Component gpu_component(const GpuDevice& gpu) {
  Component part{fmt::format("gpu{}", gpu.number), Role::abstract, "gpu", gpu.model};
  if (!gpu.obstacle.empty()) {
    part.note = "cannot be used: " + gpu.obstacle;
    return part;
  }
  part.role = Role::pu;
  part.slots = kGpuSlots;
  part.gpu = std::make_shared<GpuDevice>(gpu);
  return part;
}

void add_nvlinks(std::span<const GpuDevice> devices, HwParts& parts) {
  const auto pu_at = [&](const std::string& pci) -> std::optional<ComponentId> {
    const auto found = std::ranges::find_if(
        parts.components, [&](const Component& part) { return part.gpu && part.gpu->pci == pci; });
    if (found == parts.components.end()) return std::nullopt;
    return found - parts.components.begin();
  };
  const auto add = [&](std::string name, const char* kind, std::optional<BytesPerSecond> bandwidth) {
    return parts.add({.name = std::move(name),
                      .role = Role::controller,
                      .kind = kind,
                      .bandwidth = bandwidth,
                      .container = 0});
  };
  std::optional<ComponentId> nvswitch;
  for (const GpuDevice& gpu : devices) {
    const auto near = pu_at(gpu.pci);
    if (!near) continue;
    for (const auto& [peer, bandwidth] : gpu.nvlinks) {
      if (peer.empty() && !nvswitch) nvswitch = add("nvswitch", "switch", std::nullopt);
      const auto far = peer.empty() ? nvswitch : pu_at(peer);
      // Both ends report a link between two GPUs.
      if (!far || (!peer.empty() && *far < *near)) continue;
      const ComponentId link =
          add(fmt::format("gpu{}-{}-nvlink", gpu.number, parts.components[*far].name), "bus", bandwidth);
      parts.links.insert(parts.links.end(), {{*near, link}, {link, *far}});
    }
  }
}

void assign_gpus(const NodeSpec& node, HwParts& parts) {
  if (node.gpus) {
    std::vector<int> vacant = *node.gpus;
    for (const int number : vacant) usable_gpu(node, number);
    std::vector<Component*> declared;
    for (Component& part : parts.components) {
      if (part.role == Role::pu && part.kind == "gpu" && !part.gpu) declared.push_back(&part);
      if (part.gpu && std::erase(vacant, part.gpu->number) == 0) part.gpu.reset();
    }
    for (std::size_t i = 0; i < std::min(vacant.size(), declared.size()); ++i)
      declared[i]->gpu = std::make_shared<GpuDevice>(usable_gpu(node, vacant[i]));
  }
  for (Component& part : parts.components) {
    if (!part.gpu) continue;
    if (part.slots == kUnlimitedSlots) part.slots = kGpuSlots;
    // Without a figure for the rest of the machine, its CPUs would seem to draw nothing.
    if (!part.power && parts.power.known() && part.gpu->power_limit > 0) part.power = part.gpu->power_limit;
  }
}

std::optional<ByteCount> gpu_room(const HwGraph& hardware, ComponentId gpu) {
  const std::shared_ptr<const GpuDevice>& device = hardware.component(gpu).gpu;
  const std::vector<ComponentId> path = hardware.compute_path(gpu);
  const bool declared_own = !path.empty() && std::ranges::count(hardware.host_memories(), path.back()) == 0;
  if (device ? !device->has_own_memory() : !declared_own) return std::nullopt;
  constexpr ByteCount kAny = std::numeric_limits<ByteCount>::max();
  return std::min(device ? device->room : kAny,
                  declared_own ? hardware.component(path.back()).capacity.value_or(kAny) : kAny);
}

}  // namespace canopy
