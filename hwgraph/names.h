#pragma once

#include <string>
#include <string_view>

#include "base/printable.h"
#include "base/result.h"

namespace canopy {

// What the names of nodes and of components have in common: 1 to 64 bytes of printable text.
Result<> check_name(std::string_view name);

}  // namespace canopy
