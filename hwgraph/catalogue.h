#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/yaml.h"

// The data of topologies/ that is built into the library.
namespace canopy {

std::vector<std::string_view> device_names();
std::optional<Yaml> device_model(std::string_view name);

// For each role, the kinds of component that have it.
Yaml component_kinds();

}  // namespace canopy
