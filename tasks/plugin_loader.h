#pragma once

#include <filesystem>

#include "tasks/kind.h"

namespace canopy {

// Loads a plug-in into this process for good, and returns its kinds, each with `make_runner`.
// An error does not name the library. A node calls add_plugin() instead, which survives a faulty one.
Result<KindCatalog> load_plugin(const std::filesystem::path& library);

}  // namespace canopy
