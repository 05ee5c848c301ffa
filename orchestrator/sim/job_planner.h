#pragma once

#include "orchestrator/sim/node.h"
#include "tasks/operator_mix.h"

namespace canopy::sim {

// Decides how long each job really takes, and what it puts out.
class JobPlanner {
 public:
  JobPlanner(std::uint64_t seed, double noise) : random_(seed), noise_(noise) {}

  JobPlan plan(const Node& node, const Launch& job);

 private:
  std::optional<Duration> declared_time(const Site::Node& node, const KindDescriptor& kind,
                                        const Launch& job);
  Value zeros(std::size_t size);

  Random random_;
  double noise_;
  FallbackCosts fallbacks_;
  Value zero_pages_;
};

}  // namespace canopy::sim
