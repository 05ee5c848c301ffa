#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace canopy {

// `text` with each control character replaced by U+FFFD.
std::string printable(std::string_view text);

// What the names of nodes and of components have in common: 1 to 64 bytes of printable text.
Result<> check_name(std::string_view name);

}  // namespace canopy
