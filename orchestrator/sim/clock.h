#pragma once

#include <algorithm>

#include "base/units.h"

namespace canopy::sim {

// One node's clock, against virtual time.
class Clock {
 public:
  explicit Clock(Duration offset) : base_(offset) {}

  Instant read(Duration now) const {
    return base_ + (now - since_) + from_seconds(to_seconds(now - since_) * drift());
  }

  // When it will first show `reading` or more.
  Duration when(Instant reading) const {
    const Duration span = reading - base_;
    Duration time = since_ + span - from_seconds(to_seconds(span) * drift() / (1 + drift()));
    while (read(time) < reading) ++time;
    return time;
  }

  // From now on it gains this much more in each second.
  void add_drift(Duration now, double drift) {
    base_ = read(now);
    since_ = now;
    drift_ += drift;
  }

 private:
  // However many drifts add up, it must go forward.
  double drift() const { return std::clamp(drift_, -0.5, 0.5); }

  Instant base_;
  Duration since_{};
  double drift_ = 0;
};

}  // namespace canopy::sim
