#include "tasks/vision/kinds/frame_values.h"

#include <algorithm>
#include <charconv>

#include "tasks/vision/detection/input.h"
#include "tasks/vision/kinds/params.h"

namespace canopy {
namespace {

using namespace std::string_view_literals;

constexpr int kQuality = 88;
// A JPEG's first marker, then a comment of 64 bytes with its length.
constexpr std::string_view kCommentStart = "\xFF\xD8\xFF\xFE\0\x42"sv;
constexpr std::size_t kCommentSize = 64;
constexpr std::string_view kShrunkFrom = "canopy 1: shrunk from ";

// A fitted frame is a header such as "canopy 1: fitted 416x234 from 1920x1080", padded, and then its pixels.
constexpr std::string_view kFittedStart = "canopy 1: fitted ";
constexpr std::string_view kFrom = " from ";
constexpr std::size_t kFittedHeaderSize = 64;

// Leaves alone what `text` does not give.
void read_size(std::string_view text, InputSize& size) {
  const char* begin = text.data();
  const char* end = begin + text.size();
  const char* cross = std::from_chars(begin, end, size.width).ptr;
  if (cross != end) std::from_chars(cross + 1, end, size.height);
}

Frame read_fitted(const Value& value) {
  const std::string_view header = value.text().substr(0, kFittedHeaderSize);
  InputSize size;
  InputSize source;
  read_size(header.substr(kFittedStart.size()), size);
  if (const auto at = header.find(kFrom); at != std::string_view::npos)
    read_size(header.substr(at + kFrom.size()), source);
  if (std::min(source.width, source.height) < 1) throw Error("a fitted frame's header is corrupt");
  const Value pixels = value.slice(header.size(), value.size() - header.size());
  return {to_image(pixels.with_layout({ElementType::u8, {size.height, size.width, 3}})).value(), source};
}

}  // namespace

Value compress_frame(const Image& image, std::optional<InputSize> needed) {
  const auto [width, height] = shrunk_size({image.width, image.height}, needed);
  const std::string jpeg = encode_jpeg(resize_area(image, width, height), kQuality).value();
  const std::string comment = fmt::format("{}{}x{}", kShrunkFrom, image.width, image.height);
  return Value(
      fmt::format("{}{:{}}{}", kCommentStart, comment, kCommentSize, std::string_view(jpeg).substr(2)));
}

Value fit_frame(Image image, const Preprocessing& steps, InputSize input) {
  const auto [width, height] = fitted_size(image, steps, input);
  if (width * height >= image.width * image.height) return to_value(std::move(image));
  std::string bytes =
      fmt::format("{}{}x{}{}{}x{}", kFittedStart, width, height, kFrom, image.width, image.height);
  bytes.resize(kFittedHeaderSize, ' ');
  bytes += to_value(fit_to_input(image, steps, input)).text();
  return Value(std::move(bytes));
}

Frame read_frame(const Value& value) {
  const std::string_view bytes = value.layout().type == ElementType::bytes ? value.text() : "";
  if (bytes.starts_with(kFittedStart)) return read_fitted(value);
  Frame frame{to_image(value).value()};
  frame.source = {frame.image.width, frame.image.height};
  if (!bytes.starts_with(kCommentStart)) return frame;
  const std::string_view comment = bytes.substr(kCommentStart.size(), kCommentSize);
  if (comment.starts_with(kShrunkFrom)) read_size(comment.substr(kShrunkFrom.size()), frame.source);
  return frame;
}

}  // namespace canopy
