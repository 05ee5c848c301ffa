#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "hwgraph/topology.h"
#include "orchestrator/core/report.h"
#include "orchestrator/node/pending_run.h"
#include "tasks/graph.h"
#include "tasks/kind.h"

namespace canopy {

class Predictor;

struct NodeOptions {
  NodeSpec spec{.name = "local"};
  std::string parent_address;
  // Run beside the built-in kinds and those of the spec's plug-ins.
  KindCatalog kinds;
  // Whether to open sockets for clients and other nodes, and keep profiles under CANOPY_HOME.
  bool serves = false;
  bool emulates_link = false;  // slows the link to the parent to what the spec declares
  std::function<void(bool is_warning, std::string_view text)> log;
  std::vector<std::string> standby_addresses;  // in the order of spec.standby
  // Reads the node's entry again, on a thread of the node's. Unset: it cannot be reloaded.
  std::function<Result<NodeSpec>()> read_spec;
  // Keeps the whole process to the spec's `cpus`, and follows the CPUs that the process may use.
  bool owns_process = false;
  // For the PUs that name them as their `predictor`. They are called under the node's lock.
  std::map<std::string, std::shared_ptr<Predictor>> predictors;
};

// A running orchestrator: the core, driven by a real clock, executors and sockets. `canopy node` is one of
// these, and a program can embed its own. Thread-safe.
class Node {
 public:
  static Result<std::unique_ptr<Node>> start(NodeOptions options);
  // Cancels the runs that are left, and waits for the executors to stop.
  ~Node();

  // For reading and building graphs: what can run here, or anywhere in the tree as it now stands.
  KindCatalog kinds() const;

  // `done` is called once, on one of the node's threads or before this returns, and should be quick.
  // The result is a handle for cancel().
  Result<std::uint64_t> submit(std::shared_ptr<const Graph> graph, std::vector<NamedValue> inputs,
                               std::function<void(RunReport&&)> done);
  Result<PendingRun> submit(std::shared_ptr<const Graph> graph, std::vector<NamedValue> inputs = {});
  void cancel(std::uint64_t handle);

  // Applies `link` and `cpus` as NodeOptions::read_spec now gives them. If it fails, nothing has changed.
  Result<Reloaded> reload();

 private:
  struct State;
  explicit Node(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace canopy
