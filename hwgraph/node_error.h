#pragma once

#include <string_view>

#include "hwgraph/topology.h"

namespace canopy {

// Throws an Error at `key` of the node's entry, or with its name if it came from no file.
[[noreturn]] inline void fail_at(const NodeSpec& node, std::string_view key, std::string_view cause) {
  if (node.entry) node.entry->find(key).value_or(*node.entry).fail(cause);
  throw Error("node '{}': {}", node.name, cause);
}

}  // namespace canopy
