#pragma once

#include <map>
#include <string>
#include <vector>

#include "tasks/kind.h"

namespace canopy {

// What a node's own file lets the `command` kind run.
struct CommandPolicy {
  std::map<std::string, std::vector<std::string>> named;
  bool trust_peers = false;  // peers may send any argv
};

// Every kind that ships with Canopy. Those that need a worker are runnable if it stands beside this program.
KindCatalog builtin_kinds(const CommandPolicy& commands = {});

}  // namespace canopy
