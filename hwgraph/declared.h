#pragma once

#include "base/yaml.h"
#include "hwgraph/hwgraph.h"

namespace canopy {

// Adds the `components` and `links` of a hardware map to `parts`. Naming a component that is already there
// amends it. Throws an Error that names the place.
void add_declared(const Yaml& hardware, HwParts& parts);

// Refuses zero, at which nothing would ever arrive.
BytesPerSecond read_bandwidth(const Yaml& value);

}  // namespace canopy
