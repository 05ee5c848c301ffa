#include "base/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <memory>

namespace canopy {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

Error failure(std::string_view action, const std::filesystem::path& path) {
  const char* cause = std::strerror(errno);
  return Error("{}: cannot {}: {}", path.string(), action, cause);
}

}  // namespace

Result<std::string> read_file(const std::filesystem::path& path, ByteCount limit) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) return failure("read", path);
  const auto too_large = [&] {
    return Error("{}: larger than the limit of {}", path.string(), format_size(limit));
  };

  std::string content;
  std::error_code not_a_regular_file;
  if (const auto size = std::filesystem::file_size(path, not_a_regular_file); !not_a_regular_file) {
    if (size > limit) return too_large();
    content.reserve(size);
  }
  std::array<char, 1 << 16> block;
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    content.append(block.data(), count);
    if (content.size() > limit) return too_large();
  }
  if (std::ferror(file.get()) != 0) return failure("read", path);
  return content;
}

Result<> replace_file(const std::filesystem::path& path, std::string_view content, unsigned mode) {
  static std::atomic<unsigned> drafts = 0;
  const std::string draft = fmt::format("{}.{}-{}.tmp", path.string(), getpid(), drafts++);
  const int descriptor = open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
  if (descriptor < 0) return failure("write", path);
  const File file(fdopen(descriptor, "wb"));
  if (std::fwrite(content.data(), 1, content.size(), file.get()) == content.size() &&
      std::fflush(file.get()) == 0 && fsync(descriptor) == 0 &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return {};
  }
  const Error error = failure("write", path);
  unlink(draft.c_str());
  return error;
}

std::filesystem::path program_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

}  // namespace canopy
