#pragma once

#include <string>
#include <string_view>

namespace canopy {

// `text` with each control character replaced by U+FFFD, so that it is safe on one line of a terminal.
std::string printable(std::string_view text);

}  // namespace canopy
