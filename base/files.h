#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/units.h"

namespace canopy {

// Reads a file or pipe to its end. More than `limit` bytes is an error.
Result<std::string> read_file(const std::filesystem::path& path, ByteCount limit);

// Replaces `path` atomically: a reader, or a restart after a crash, sees the old content or the new.
Result<> replace_file(const std::filesystem::path& path, std::string_view content, unsigned mode = 0666);

// The folder of the running program, where its sibling programs are.
std::filesystem::path program_folder();

}  // namespace canopy
