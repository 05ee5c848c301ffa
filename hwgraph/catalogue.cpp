#include "hwgraph/catalogue.h"

#include <string>

namespace canopy {
namespace {

struct EmbeddedFile {
  std::string_view folder;
  std::string_view stem;
  std::string_view text;
};

constexpr EmbeddedFile kFiles[] = {
#include "embedded_files.inc"
};

std::optional<Yaml> parse_embedded(std::string_view folder, std::string_view stem) {
  for (const EmbeddedFile& file : kFiles) {
    if (file.folder == folder && file.stem == stem) {
      return Yaml::parse(std::string(file.text), fmt::format("{}/{}.yaml", folder, stem)).value();
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string_view> device_names() {
  std::vector<std::string_view> names;
  for (const EmbeddedFile& file : kFiles) {
    if (file.folder == "devices") names.push_back(file.stem);
  }
  return names;
}

std::optional<Yaml> device_model(std::string_view name) { return parse_embedded("devices", name); }

Yaml component_kinds() { return parse_embedded("topologies", "kinds").value(); }

}  // namespace canopy
