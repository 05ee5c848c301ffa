#include "hwgraph/names.h"

#include "base/json.h"

namespace canopy {
namespace {

constexpr std::size_t kLongestName = 64;
constexpr std::string_view kReplacement = "\uFFFD";

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
    const bool c1_control = byte(i) == 0xC2 && i + 1 < text.size() && (byte(i + 1) & 0xE0) == 0x80;
    if (c1_control) ++i;
    shown += c1_control || byte(i) < ' ' || byte(i) == 0x7F ? kReplacement : text.substr(i, 1);
  }
  return shown;
}

Result<> check_name(std::string_view name) {
  if (name.empty()) return Error("a name cannot be empty");
  if (name.size() > kLongestName)
    return Error("a name has at most {} bytes, not {}", kLongestName, name.size());
  const std::string shown = json_string(printable(name));
  if (shown.find(kReplacement) != std::string::npos) {
    return Error("the name {} has a control character, or is not UTF-8", shown);
  }
  return {};
}

}  // namespace canopy
