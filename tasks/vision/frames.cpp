#include "tasks/vision/frames.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "tasks/vision/source.h"
#include "tasks/vision/video.h"

namespace canopy {
namespace {

namespace fs = std::filesystem;

bool has_image_name(const fs::path& path) {
  constexpr std::array<std::string_view, 10> kExtensions = {".jpg", ".jpeg", ".png", ".bmp", ".webp",
                                                            ".tif", ".tiff", ".ppm", ".pgm", ".pnm"};
  return std::ranges::count(kExtensions, lower_case_extension(path)) > 0;
}

// Sorts as people expect: case is ignored, and each number is padded to one length.
std::string natural_key(const std::string& name) {
  constexpr std::size_t kDigits = 24;
  std::string key;
  for (std::size_t at = 0; at < name.size();) {
    const std::size_t digits = std::min(name.find_first_not_of("0123456789", at), name.size()) - at;
    if (digits == 0) {
      key += static_cast<char>(std::tolower(static_cast<unsigned char>(name[at++])));
    } else {
      key.append(kDigits - std::min(digits, kDigits), '0').append(name, at, digits);
      at += digits;
    }
  }
  return key;
}

class ImageReader final : public FrameReader {
 public:
  ImageReader(std::vector<fs::path> files, bool loop) : files_(std::move(files)), loop_(loop) {}

  std::optional<double> rate() const override { return std::nullopt; }
  std::optional<std::uint64_t> length() const override { return files_.size(); }

  Result<std::optional<Image>> next() override {
    return attempt([&]() -> std::optional<Image> {
      if (!loop_ && position_ >= files_.size()) return std::nullopt;
      return load_image(files_[position_++ % files_.size()]).value();
    });
  }

  Result<> skip(std::uint64_t count) override {
    position_ += count;
    return {};
  }

  std::uint64_t position() const override { return loop_ ? position_ % files_.size() : position_; }

 private:
  std::vector<fs::path> files_;
  bool loop_;
  std::uint64_t position_ = 0;
};

}  // namespace

Result<std::vector<fs::path>> list_images(const fs::path& folder) {
  std::error_code failure;
  std::vector<std::pair<std::string, fs::path>> found;
  for (fs::directory_iterator entry(folder, failure); entry != fs::directory_iterator();
       entry.increment(failure)) {
    const std::string name = entry->path().filename().string();
    std::error_code unreadable;  // reported when the frame is read
    if (!name.starts_with('.') && has_image_name(name) && !entry->is_directory(unreadable)) {
      found.emplace_back(natural_key(name), entry->path());
    }
  }
  if (failure) return Error("{}: cannot read: {}", folder.string(), failure.message());
  if (found.empty()) return Error("{}: holds no images", folder.string());
  std::ranges::sort(found);
  std::vector<fs::path> files;
  files.reserve(found.size());
  for (auto& [key, path] : found) files.push_back(std::move(path));
  return files;
}

Result<std::unique_ptr<FrameReader>> FrameReader::open(const std::string& source, bool loop) {
  return attempt([&]() -> std::unique_ptr<FrameReader> {
    if (std::error_code ignored; fs::is_directory(source, ignored)) {
      return std::make_unique<ImageReader>(list_images(source).value(), loop);
    }
    if (!is_url(source) && has_image_name(source)) {
      return std::make_unique<ImageReader>(std::vector<fs::path>{source}, loop);
    }
    return open_video(source, loop);
  });
}

Result<> visit_samples(const std::string& source, std::size_t count,
                       const std::function<bool(Image, std::uint64_t)>& visit) {
  constexpr std::uint64_t kFarApart = 32;
  return attempt([&] {
    const auto reader = FrameReader::open(source).value();
    const std::uint64_t length = reader->length().value_or(count);
    const std::uint64_t samples = std::min<std::uint64_t>(count, length);
    for (std::uint64_t i = 0; i < samples; ++i) {
      const std::uint64_t first = i * length / samples;
      const std::uint64_t end = (i + 1) * length / samples;
      if (end - first < kFarApart || !reader->skip_to_key_frame(first, end - 1).value()) {
        reader->skip(std::max((first + end) / 2, reader->position()) - reader->position()).value();
      }
      auto frame = reader->next().value();
      if (!frame || !visit(std::move(*frame), reader->position() - 1)) return;
    }
  });
}

Result<std::vector<Image>> sample_frames(const std::string& source, std::size_t count) {
  std::vector<Image> frames;
  const auto visited = visit_samples(source, count, [&](Image frame, std::uint64_t) {
    frames.push_back(std::move(frame));
    return true;
  });
  if (!visited) return visited.error();
  return frames;
}

}  // namespace canopy
