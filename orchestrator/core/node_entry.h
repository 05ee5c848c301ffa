#pragma once

#include <algorithm>

#include "base/printable.h"
#include "orchestrator/core/core.h"
#include "tasks/graph_file.h"

// What a live node and a simulated one both take from their entry in a topology.
namespace canopy {

// Without its memory, kinds and streams. Throws.
inline CoreConfig core_config_of(const NodeSpec& spec, HwGraph hardware) {
  CoreConfig config{
      .name = spec.name, .parent = spec.parent, .link = spec.link, .hardware = std::move(hardware)};
  config.standby = spec.standby;
  config.policy = spec.policy;
  config.retrainings = spec.retrainings;
  config.is_private = spec.is_private;
  if (spec.entry) config.retries = read_retries(*spec.entry);
  config.limits = spec.limits;
  return config;
}

// Gives the node's kinds the `times` of its entry. `known` includes those that it cannot run. Throws.
inline void take_times(CoreConfig& config, const NodeSpec& spec, const KindCatalog& known) {
  for (const auto& [name, times] : spec.times) {
    const auto fail = [&](const std::string& cause) {
      if (spec.entry) spec.entry->at("times").at(name).fail(cause);
      throw Error(cause);
    };
    const Kind* kind = known.find(name);
    if (kind == nullptr) {
      std::vector<std::string_view> names;
      for (const Kind& other : known.all()) names.emplace_back(other.name);
      fail(fmt::format("unknown kind '{}'{}", printable(name), suggestion(name, names)));
    } else if (kind->time_is_exact) {
      fail(fmt::format("the time of a {} task is its own, and the same on every node", name));
    }
    const auto own = std::ranges::find(config.kinds, name, &KindDescriptor::name);
    if (own != config.kinds.end()) own->times = times;
  }
}

}  // namespace canopy
