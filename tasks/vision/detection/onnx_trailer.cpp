#include "tasks/vision/detection/onnx_trailer.h"

#include <cstdint>

namespace canopy {
namespace {

// Field numbers of ModelProto, and of an entry of its metadata_props.
constexpr std::uint64_t kGraph = 7;
constexpr std::uint64_t kMetadata = 14;
constexpr std::uint64_t kKey = 1;
constexpr std::uint64_t kValue = 2;

// The wire types that ModelProto uses.
constexpr std::uint64_t kVarint = 0;
constexpr std::uint64_t kBytes = 2;

struct Field {
  std::uint64_t number;
  std::string_view bytes;
};

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string field(std::uint64_t number, std::string_view bytes) {
  return (varint(number << 3 | kBytes) + varint(bytes.size())).append(bytes);
}

std::optional<std::uint64_t> take_varint(std::string_view& rest) {
  std::uint64_t number = 0;
  for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(rest.front());
    rest.remove_prefix(1);
    number |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return number;
  }
  return std::nullopt;
}

std::optional<Field> take_field(std::string_view& rest) {
  const auto tag = take_varint(rest);
  const auto size = take_varint(rest);
  if (!tag || !size) return std::nullopt;
  if ((*tag & 7) == kVarint) return Field{*tag >> 3, {}};
  if ((*tag & 7) != kBytes || *size > rest.size()) return std::nullopt;
  const Field taken{*tag >> 3, rest.substr(0, *size)};
  rest.remove_prefix(*size);
  return taken;
}

}  // namespace

std::string with_trailer(std::string_view onnx, std::string_view key, std::string_view value) {
  const std::string trailer = field(kMetadata, field(kKey, key) + field(kValue, value));
  std::string bytes;
  bytes.reserve(onnx.size() + trailer.size());
  bytes.append(onnx).append(trailer);
  return bytes;
}

std::optional<Trailer> find_trailer(std::string_view onnx, std::string_view key) {
  std::optional<Field> last;
  std::size_t offset = 0;
  for (std::string_view rest = onnx; !rest.empty();) {
    offset = onnx.size() - rest.size();
    last = take_field(rest);
    if (!last) return std::nullopt;
  }
  if (!last || last->number != kMetadata) return std::nullopt;
  const auto first = take_field(last->bytes);
  const auto second = take_field(last->bytes);
  if (!first || !second || first->number != kKey || first->bytes != key || second->number != kValue)
    return std::nullopt;
  return Trailer{offset, second->bytes};
}

Result<> check_framing(std::string_view onnx) {
  if (onnx.empty()) return Error("not an ONNX model: the file is empty");
  if (onnx.starts_with("version https://git-lfs"))
    return Error("not an ONNX model but a Git LFS pointer to one");
  bool has_graph = false;
  while (!onnx.empty()) {
    const auto next = take_field(onnx);
    if (!next) return Error("not an ONNX model, or one that is damaged or cut short");
    has_graph |= next->number == kGraph;
  }
  if (!has_graph) return Error("not an ONNX model: it holds no graph");
  return {};
}

}  // namespace canopy
