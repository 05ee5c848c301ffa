#include "traverser/network.h"

#include <algorithm>

namespace canopy {

Network::Network(Traverser& traverser, const Topology& topology) : topology_(topology) {
  for (const NodeSpec& spec : topology.nodes) by_name_.emplace(spec.name, by_name_.size());
  for (const NodeSpec& spec : topology.nodes) {
    Node& node = nodes_.emplace_back();
    if (spec.parent.empty()) continue;
    node.parent = find(spec.parent).value();
    node.latency = spec.link.latency.value_or(Duration::zero());
    if (!spec.link.bandwidth) continue;
    node.up = traverser.add_resource(*spec.link.bandwidth);
    node.down = traverser.add_resource(*spec.link.bandwidth);
  }
}

Result<std::size_t> Network::find(std::string_view name) const {
  const auto known = by_name_.find(name);
  if (known == by_name_.end()) return topology_.find(name).error();
  return known->second;
}

bool Network::is_within(std::size_t node, std::size_t subtree) const {
  while (node != subtree && nodes_[node].parent) node = *nodes_[node].parent;
  return node == subtree;
}

std::optional<Route> Network::route(std::size_t from, std::size_t to) const {
  Route route;
  for (std::size_t from_depth = depth(from), to_depth = depth(to); from != to;) {
    const bool upward = from_depth >= to_depth;
    std::size_t& deeper = upward ? from : to;
    const Node& node = nodes_[deeper];
    if (!node.parent) return std::nullopt;
    route.latency = std::min(route.latency + node.latency, kForever);
    if (const auto& link = upward ? node.up : node.down) route.links.push_back(*link);
    deeper = *node.parent;
    --(upward ? from_depth : to_depth);
  }
  return route;
}

std::size_t Network::depth(std::size_t node) const {
  std::size_t depth = 0;
  for (; nodes_[node].parent; node = *nodes_[node].parent) ++depth;
  return depth;
}

}  // namespace canopy
