#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/yaml.h"
#include "orchestrator/sim/site.h"

namespace canopy::sim {

// A client that submits one graph again and again.
struct RunSource {
  NodeId node = 0;
  std::shared_ptr<const Graph> graph;
  std::vector<Value> inputs;  // as bind_inputs() gives them
  std::uint64_t count = 1;
  std::optional<double> rate;  // absent: each run follows the end of the one before
  Duration at{};

  // Fails if its last release is past the limit.
  Result<> check_schedule() const;
};

// Times count from when the tree has settled.
struct Scenario {
  std::vector<RunSource> sources;
  std::vector<Fault> faults;
};

// Errors name the file, line and cause.
Result<Scenario> read_scenario(const Yaml& document, const Site& site);

// From 0 to 1, written as 0.2 or 20%.
Result<double> parse_share(std::string_view text);

}  // namespace canopy::sim
