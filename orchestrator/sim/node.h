#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "orchestrator/sim/channel.h"
#include "orchestrator/sim/clock.h"
#include "orchestrator/sim/conditions.h"
#include "orchestrator/sim/disk.h"
#include "orchestrator/sim/profiles.h"

namespace canopy::sim {

// The link to one of a node's possible parents.
struct Uplink {
  NodeId parent;
  Channel up;
  Channel down;
};

// One simulated machine, and the core that runs on it while it is up.
struct Node {
  Node(NodeId id, const Site::Node& model, Duration clock_offset)
      : id(id),
        model(model),
        clock(clock_offset),
        truth(truth_of(model)),
        predictor(predictor_for(model)),
        executors(model.config.hardware, model.config.calibration),
        conditions(model.config) {
    const Channel channel(model.config.link);
    if (model.parent) uplinks.push_back({*model.parent, channel, channel});
    for (const NodeId standby : model.standby) uplinks.push_back({standby, channel, channel});
  }

  Uplink& uplink() { return uplinks[uplink_in_use]; }
  bool is_awake() const { return core && pauses == 0; }

  // Does it now, or when the pause ends, or never if the node is down.
  template <class Action>
  void when_awake(Action&& action) {
    if (is_awake()) {
      action();
    } else if (core) {
      held.emplace_back(std::forward<Action>(action));
    }
  }

  NodeId id;
  const Site::Node& model;
  Clock clock;
  std::shared_ptr<const NodePredictor> truth;
  NodePredictor predictor;  // outlives a crash, as saved profiles do
  std::optional<Core> core;
  Incarnation incarnation = 0;
  Executors executors;
  Disk disk;
  Shelves shelves;
  bool syncing = false;
  Duration wake_at = Duration::max();
  Duration busy_until{};                        // with its own work
  std::map<std::uint64_t, Duration> open_runs;  // their releases, by tag

  Conditions conditions;
  std::vector<Uplink> uplinks;  // to its first parent, then to its standbys
  std::size_t uplink_in_use = 0;
  // As the parent's driver knows it
  std::optional<PeerId> connection;
  Incarnation connected_as = 0;

  int crashes = 0;
  int pauses = 0;
  std::vector<std::function<void()>> held;  // until the pause ends
};

}  // namespace canopy::sim
