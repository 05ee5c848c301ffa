#pragma once

#include <functional>
#include <optional>

#include "orchestrator/sim/scenario.h"
#include "orchestrator/sim/simulator.h"

namespace canopy::sim {

struct PlayedRun {
  std::size_t source = 0;  // into Scenario::sources
  Duration release{};      // from when the tree had settled
  RunReport report;
  std::optional<std::uint64_t> messages;  // hops between nodes; unknown if its owner crashed
};

// Lets the tree settle, then plays the scenario until every run has ended. `on_run` gets them in the order of
// their ends, and what it throws is returned.
Result<> play(const Site& site, const Scenario& scenario, const Options& options,
              const std::function<void(const PlayedRun&)>& on_run);

}  // namespace canopy::sim
