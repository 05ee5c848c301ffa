#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "hwgraph/topology.h"
#include "traverser/traverser.h"

namespace canopy {

struct Route {
  Duration latency{};
  std::vector<ResourceId> links;  // of each link that has a bandwidth, the direction that it takes
};

// A topology's links, as a Traverser knows them. Nodes are indices into Topology::nodes.
// The topology must be one that read_topology() accepts, and outlive this.
class Network {
 public:
  Network(Traverser& traverser, const Topology& topology);

  Result<std::size_t> find(std::string_view name) const;
  bool is_within(std::size_t node, std::size_t subtree) const;
  // Up to the nearest common ancestor, then down. Empty between separate trees.
  std::optional<Route> route(std::size_t from, std::size_t to) const;

 private:
  struct Node {
    std::optional<std::size_t> parent;
    Duration latency{};
    std::optional<ResourceId> up;
    std::optional<ResourceId> down;
  };

  std::size_t depth(std::size_t node) const;

  const Topology& topology_;
  std::unordered_map<std::string_view, std::size_t> by_name_;
  std::vector<Node> nodes_;
};

}  // namespace canopy
