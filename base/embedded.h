#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/yaml.h"

namespace canopy {

// A YAML file that CMake's canopy_embed() built in.
struct EmbeddedFile {
  std::string_view folder;
  std::string_view stem;
  std::string_view text;
};

inline std::vector<std::string_view> embedded_stems(std::span<const EmbeddedFile> files,
                                                    std::string_view folder) {
  std::vector<std::string_view> stems;
  for (const EmbeddedFile& file : files) {
    if (file.folder == folder) stems.push_back(file.stem);
  }
  return stems;
}

inline std::optional<Yaml> parse_embedded(std::span<const EmbeddedFile> files, std::string_view folder,
                                          std::string_view stem) {
  for (const EmbeddedFile& file : files) {
    if (file.folder == folder && file.stem == stem) {
      return Yaml::parse(std::string(file.text), fmt::format("{}/{}.yaml", folder, stem)).value();
    }
  }
  return std::nullopt;
}

}  // namespace canopy
