#include "hwgraph/retrainings_spec.h"

#include "base/yaml_values.h"

namespace canopy {

RetrainingsSpec read_retrainings(const Yaml& map) {
  if (!map.is_map()) map.fail("'retrainings' is a map such as {memory: 4GB, policy: qoe}");
  map.allow_keys({"policy", "memory"});
  RetrainingsSpec spec;
  if (const auto policy = map.find("policy")) {
    // In the order of the enumeration.
    const std::vector<std::string_view> known = {"qoe", "adaevo", "knapsack", "arrival", "serial", "urgent"};
    spec.policy = static_cast<RetrainingsSpec::Policy>(read_choice(*policy, "policy for retrainings", known));
  }
  if (const auto memory = map.find("memory")) spec.memory = memory->size();
  return spec;
}

}  // namespace canopy
