#pragma once

#include <functional>
#include <memory>

#include "orchestrator/core/report.h"

namespace canopy {

// A run of an embedded node, whose report is yet to come. It may outlive the node.
class PendingRun {
 public:
  // Returns whether the run has ended.
  bool wait_for(Duration limit) const;
  // Waits for the report and hands it over, once.
  RunReport get();

 private:
  friend class Node;
  struct State;

  PendingRun();
  // Must be called exactly once.
  std::function<void(RunReport&&)> completion();

  std::shared_ptr<State> state_;
};

}  // namespace canopy
