#pragma once

#include <algorithm>
#include <span>

#include "orchestrator/core/messages.h"
#include "tasks/one_off.h"

namespace canopy {

// The name by which a host knows an input that is to come along `way_back`. A digest vouches for the content,
// whoever sends it. A one-off name does not, and every node that saw the offer knows it, so it is made
// particular to the route.
inline Digest name_along(const Route& way_back, const Digest& name) {
  if (way_back.empty() || !is_one_off(name)) return name;
  Hasher hasher;
  hasher.add(std::as_bytes(std::span(name)));
  hasher.add(std::as_bytes(std::span(way_back)));
  Digest particular = hasher.finish();
  std::fill_n(particular.begin(), kOneOffZeros, 0);
  return particular;
}

}  // namespace canopy
