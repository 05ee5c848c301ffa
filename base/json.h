#pragma once

#include <string>
#include <string_view>

namespace canopy {

// `text` as a quoted JSON string. Bytes that are not UTF-8 become U+FFFD.
// With fmt this writes a line of JSON without the cost of compiling a JSON library into every file.
std::string json_string(std::string_view text);

}  // namespace canopy
