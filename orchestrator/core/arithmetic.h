#pragma once

#include <algorithm>
#include <optional>

#include "base/units.h"

// Of times and bandwidths.
namespace canopy {

inline Duration scaled(Duration time, double factor) {
  // Most factors are one of these, and the rest take a division.
  if (factor == 0 || factor == 1) return factor == 0 ? Duration::zero() : std::min(time, kForever);
  return from_seconds(to_seconds(time) * factor);
}

inline Duration transfer_time(ByteCount size, std::optional<BytesPerSecond> bandwidth) {
  return bandwidth ? from_seconds(static_cast<double>(size) / *bandwidth) : Duration::zero();
}

inline std::optional<BytesPerSecond> narrowest(std::optional<BytesPerSecond> first,
                                               std::optional<BytesPerSecond> second) {
  return first && (!second || *first < *second) ? first : second;
}

}  // namespace canopy
