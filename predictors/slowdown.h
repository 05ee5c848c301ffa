#pragma once

#include <span>

namespace canopy {

// How one shared resource slows those who use it at once. It replaces the default law for that resource.
class SlowdownModel {
 public:
  virtual ~SlowdownModel() = default;

  // Asked once for each contention interval of the resource, also for a lone user. `demands` has what each
  // user would take at full speed, in the unit of `capacity`. Sets the share of its full speed, from 0 to 1,
  // that the resource allows each user; equal demands must get equal shares. A user of several resources
  // runs at the least speed that any allows.
  virtual void relative_speeds(double capacity, std::span<const double> demands,
                               std::span<double> speeds) const = 0;
};

}  // namespace canopy
