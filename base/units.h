#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace canopy {

using Duration = std::chrono::nanoseconds;
// A reading of one node's monotonic clock, real or simulated.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;
using ByteCount = std::uint64_t;
using BytesPerSecond = double;

// Longer than any accepted duration, yet small enough that a few can be added without overflow.
inline constexpr Duration kForever = std::chrono::hours(24 * 365 * 30);

constexpr double to_seconds(Duration time) { return static_cast<double>(time.count()) / 1e9; }

// Rounds to the nearest nanosecond and saturates at kForever.
constexpr Duration from_seconds(double seconds) {
  if (seconds >= to_seconds(kForever)) return kForever;
  return Duration(static_cast<std::int64_t>(seconds * 1e9 + (seconds < 0 ? -0.5 : 0.5)));
}

// Each takes a non-negative number and a unit, with or without a space between them.
Result<Duration> parse_duration(std::string_view text);         // 100ms, 1.5 s
Result<ByteCount> parse_size(std::string_view text);            // 40kB, 2MiB
Result<BytesPerSecond> parse_bandwidth(std::string_view text);  // 100Mbit/s, 6GB/s
Result<double> parse_frequency(std::string_view text);          // 10Hz, 30fps, or a bare number

// Three significant digits, in a form that the parsers accept.
std::string format_duration(Duration time);
std::string format_size(ByteCount size);
std::string format_bandwidth(BytesPerSecond bandwidth);

}  // namespace canopy
