#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <random>

#include "base/units.h"

namespace canopy::sim {

// The standard's distributions differ between libraries, and a seed must mean the same everywhere.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  std::uint64_t below(std::uint64_t limit) { return bits() % limit; }
  // From 0 to just under 1.
  double fraction() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  bool chance(double probability) { return fraction() < probability; }
  Duration up_to(Duration most) { return from_seconds(to_seconds(most) * fraction()); }

  // Log-normal, with a mean of 1.
  double factor(double deviation) {
    const double variance = std::log1p(deviation * deviation);
    const double radius = std::sqrt(-2 * std::log1p(-fraction()));
    const double normal = radius * std::cos(2 * std::numbers::pi * fraction());
    return std::exp(std::sqrt(variance) * normal - variance / 2);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace canopy::sim
