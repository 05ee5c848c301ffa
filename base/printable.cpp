#include "base/printable.h"

namespace canopy {

std::string printable(std::string_view text) {
  constexpr std::string_view kReplacement = "\uFFFD";
  std::string shown;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(text[at]); };
    const bool c1_control = byte(i) == 0xC2 && i + 1 < text.size() && (byte(i + 1) & 0xE0) == 0x80;
    if (c1_control) ++i;
    shown += c1_control || byte(i) < ' ' || byte(i) == 0x7F ? kReplacement : text.substr(i, 1);
  }
  return shown;
}

}  // namespace canopy
