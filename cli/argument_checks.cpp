#include "cli/argument_checks.h"

#include <unistd.h>

#include <cstring>

namespace canopy::cli {

namespace fs = std::filesystem;

void check_writable(std::string_view option, const fs::path& file) {
  if (fs::is_directory(file)) throw Error("{}: {} is a folder", option, file.string());
  // With the slash, a file in the folder's place fails too.
  const fs::path folder = fs::absolute(file).parent_path() / "";
  if (access(folder.c_str(), W_OK | X_OK) == 0) return;
  const char* cause = std::strerror(errno);
  throw Error("{}: cannot write {}: {}", option, file.string(), cause);
}

void check_new_folder(std::string_view option, const fs::path& folder) {
  if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder)))
    throw Error("{}: {} must be a new or empty folder", option, folder.string());
}

}  // namespace canopy::cli
