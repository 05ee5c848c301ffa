#pragma once

#include <ctime>

#include "base/units.h"

// The machine's own clocks. The core and the simulator are given their time instead.
namespace canopy {

inline Instant steady_now() { return std::chrono::steady_clock::now(); }

// Of the time since 1970 over the steady clock.
inline Duration unix_lead() {
  return std::chrono::system_clock::now().time_since_epoch() - steady_now().time_since_epoch();
}

inline Duration read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

inline Duration thread_cpu_time() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

}  // namespace canopy
