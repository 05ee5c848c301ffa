#pragma once

#include <sched.h>

#include <algorithm>

#include "base/clock.h"

namespace canopy {

// Waits briefly without letting the core sleep. For one thread.
// A yield lets other threads have the core. But one that computes keeps it for a whole time slice, where a
// wake-up would have taken it back. So after a long yield, spinning is unwise for a hundred times as long.
class Spinner {
 public:
  bool is_unwise() const { return steady_now() < unwise_until_; }

  // Returns whether `done` came true within about `limit`.
  template <class Condition>
  bool until(Duration limit, Condition done) {
    const Instant start = steady_now();
    Duration spent{};
    for (; spent < limit; spent = steady_now() - start) {
      if (done()) return true;
      sched_yield();
    }
    if (spent > kLongYield) unwise_until_ = start + std::min(100 * spent, kLongestPause);
    return false;
  }

 private:
  static constexpr Duration kLongYield = std::chrono::microseconds(500);
  static constexpr Duration kLongestPause = std::chrono::seconds(1);

  Instant unwise_until_;
};

}  // namespace canopy
