#pragma once

#include <charconv>
#include <cmath>
#include <optional>
#include <string_view>

namespace canopy {

// Absent unless all of `text` is one finite number. `base` is for an integer that is not decimal.
template <class Number, class... Base>
std::optional<Number> parse_number(std::string_view text, Base... base) {
  Number number{};
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), number, base...);
  if (status != std::errc() || end != text.data() + text.size() || !std::isfinite(number))
    return std::nullopt;
  return number;
}

}  // namespace canopy
