#pragma once

#include <span>
#include <string_view>

#include "base/yaml.h"

// Values with a range. Like Yaml's accessors, these throw an Error that names the place.
namespace canopy {

// The index of `value` in `names`. `what` is a noun for one of them, such as "policy".
std::size_t read_choice(const Yaml& value, std::string_view what, std::span<const std::string_view> names);

double read_number(const Yaml& value, double least, double most);

}  // namespace canopy
