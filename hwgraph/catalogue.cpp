#include "hwgraph/catalogue.h"

#include "base/embedded.h"

namespace canopy {
namespace {

constexpr EmbeddedFile kFiles[] = {
#include "embedded_files.inc"
};

}  // namespace

std::vector<std::string_view> device_names() { return embedded_stems(kFiles, "devices"); }

std::optional<Yaml> device_model(std::string_view name) { return parse_embedded(kFiles, "devices", name); }

Yaml component_kinds() { return parse_embedded(kFiles, "topologies", "kinds").value(); }

}  // namespace canopy
