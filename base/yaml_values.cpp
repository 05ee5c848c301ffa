#include "base/yaml_values.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/printable.h"

namespace canopy {

std::size_t read_choice(const Yaml& value, std::string_view what, std::span<const std::string_view> names) {
  const std::string text = value.text();
  const auto found = std::ranges::find(names, text);
  if (found == names.end()) {
    value.fail(fmt::format("unknown {} '{}' (known: {}){}", what, printable(text), fmt::join(names, ", "),
                           suggestion(text, {names.begin(), names.end()})));
  }
  return found - names.begin();
}

double read_number(const Yaml& value, double least, double most) {
  const double number = value.number();
  if (number < least || number > most)
    value.fail(fmt::format("expected a number from {} to {}, not {}", least, most, value.text()));
  return number;
}

}  // namespace canopy
