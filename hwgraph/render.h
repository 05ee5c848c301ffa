#pragma once

#include <cstddef>
#include <string>

#include "hwgraph/hwgraph.h"

// A HW-graph as text. Each result ends with a newline.
namespace canopy {

struct HwCounts {
  std::size_t packages = 0;
  std::size_t numa_nodes = 0;  // host memories
  std::size_t cores = 0;       // a CPU that is in no core counts as one
  std::size_t threads = 0;     // CPUs
  std::size_t l2 = 0;
  std::size_t l3 = 0;
  std::size_t gpus = 0;  // those that are PUs
};
HwCounts count_hardware(const HwGraph& graph);

// Whether to say of each PU if an executor can run on it, which only a live node's graph knows.
enum class Executors : bool { hidden, shown };

std::string hardware_tree(const HwGraph& graph, Executors executors = Executors::hidden);
std::string hardware_json(const HwGraph& graph);
std::string hardware_dot(const HwGraph& graph);

// The compute paths of two PUs, and where they meet.
std::string shared_text(const HwGraph& graph, ComponentId first, ComponentId second);
std::string shared_json(const HwGraph& graph, ComponentId first, ComponentId second);

}  // namespace canopy
