#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace canopy {

using ComponentId = std::uint32_t;

inline constexpr std::uint32_t kUnlimitedSlots = std::numeric_limits<std::uint32_t>::max();

enum class Role : std::uint8_t { pu, storage, controller, abstract, subgraph };

// A vertex of the HW-graph.
struct Component {
  std::string name;
  Role role = Role::abstract;
  std::string kind;                         // cpu, gpu, dla, cache, memory...; of a PU, its class
  std::string model;                        // PUs of one model share profiles
  std::uint32_t slots = 1;                  // of a PU: tasks that run at once
  std::optional<BytesPerSecond> bandwidth;  // shared by every task whose compute path crosses it
  std::optional<ByteCount> capacity;
  std::optional<int> os_cpu;  // of a PU that an executor can run on: the CPU to pin to
};

// One machine, as a layered graph. A value type; Boost.Graph stays out of this header.
class HwGraph {
 public:
  const std::vector<Component>& components() const;
  const Component& component(ComponentId id) const { return components()[id]; }
  std::optional<ComponentId> find(std::string_view name) const;
  std::vector<ComponentId> pus() const;

  // The components after `pu` on its shortest path to memory, that memory included.
  std::vector<ComponentId> compute_path(ComponentId pu) const;
  // Where the compute paths of two PUs meet.
  std::vector<ComponentId> shared(ComponentId first, ComponentId second) const;
};

}  // namespace canopy
