#include "base/printable.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"

namespace canopy {
namespace {

std::string as_utf8(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return std::string(text);
  return nlohmann::json::parse(json_string(text)).get<std::string>();
}

}  // namespace

std::string printable(std::string_view text) {
  constexpr std::string_view kReplacement = "\uFFFD";
  const std::string valid = as_utf8(text);
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(valid[at]); };
  std::string shown;
  for (std::size_t i = 0; i < valid.size(); ++i) {
    const bool c1_control = byte(i) == 0xC2 && byte(i + 1) < 0xA0;
    if (c1_control) ++i;
    shown += c1_control || byte(i) < ' ' || byte(i) == 0x7F ? kReplacement : std::string_view(&valid[i], 1);
  }
  return shown;
}

}  // namespace canopy
