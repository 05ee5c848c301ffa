#pragma once

#include <cstdint>
#include <optional>

#include "base/units.h"

namespace canopy::sim {

// An index into Topology::nodes.
using NodeId = std::uint32_t;

// Something that goes wrong for a while. Faults that overlap add up.
struct Fault {
  enum class Kind : std::uint8_t {
    // Of the node
    crash,  // it stops dead, and starts afresh at the end
    pause,  // it and its tasks stand still, while its clock goes on and its messages wait
    drift,  // its clock gains `amount` seconds a second
    // Of the link to its parent
    partition,    // every message is lost
    loss,         // the share `amount` of messages is lost
    duplication,  // that share comes twice
    delay,        // each message is held for up to `delay`, and those behind it wait
  };
  enum class Direction : std::uint8_t { both, up, down };

  Kind kind = Kind::crash;
  NodeId node = 0;
  Duration at{};
  std::optional<Duration> lasts;  // absent: for good
  double amount = 0;
  Duration delay{};
  Direction direction = Direction::both;

  bool is_of_link() const { return kind >= Kind::partition; }
};

}  // namespace canopy::sim
