#pragma once

#include <filesystem>
#include <string_view>

#include "base/result.h"

// Each throws an Error that starts with the option or the file at fault.
namespace canopy::cli {

template <class T>
T blame(std::string_view culprit, Result<T> result) {
  if (!result) throw Error("{}: {}", culprit, result.error().what());
  return std::move(result).value();
}

// So that a slip in a path is found before the long work, and not after it.
void check_writable(std::string_view option, const std::filesystem::path& file);
void check_new_folder(std::string_view option, const std::filesystem::path& folder);

}  // namespace canopy::cli
