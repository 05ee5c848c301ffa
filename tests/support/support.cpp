#include "tests/support/support.h"

#include "base/files.h"

namespace canopy::test {

std::filesystem::path source_folder() { return CANOPY_SOURCE_DIR; }
std::filesystem::path build_folder() { return CANOPY_BUILD_DIR; }
std::filesystem::path shared_data() { return source_folder().parent_path() / "shared" / "data"; }

TempFolder::TempFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "canopy-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw Error("cannot create {}", pattern);
  path_ = pattern;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TempFolder::write(const std::string& name, std::string_view content) const {
  replace_file(path_ / name, content).value();
  return path_ / name;
}

}  // namespace canopy::test
