#include "tasks/vision/drawing.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

namespace canopy {
namespace {

using Colour = std::array<std::uint8_t, 3>;

// All light, so that black text reads on each.
constexpr std::array<Colour, 8> kPalette = {{{255, 214, 10},
                                             {90, 220, 255},
                                             {120, 240, 120},
                                             {255, 140, 200},
                                             {255, 160, 70},
                                             {190, 170, 255},
                                             {110, 240, 210},
                                             {240, 240, 240}}};

// A glyph is five dots wide and seven high, with a byte for each row from the top.
constexpr int kGlyphWidth = 5;
constexpr int kGlyphHeight = 7;
constexpr std::string_view kLetters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ .-_%:/?";
constexpr std::array<std::uint64_t, kLetters.size()> kGlyphs = {
    0x0E11131519110E, 0x040C040404040E, 0x0E11010608101F, 0x1E01010E01011E, 0x02060A121F0202,
    0x1F101E0101110E, 0x0E10101E11110E, 0x1F010204040808, 0x0E11110E11110E, 0x0E11110F01010E,
    0x040A11111F1111, 0x1E11111E11111E, 0x0F10101010100F, 0x1E11111111111E, 0x1F10101E10101F,
    0x1F10101E101010, 0x0F10101311110F, 0x1111111F111111, 0x0E04040404040E, 0x0101010101110E,
    0x11121418141211, 0x1010101010101F, 0x111B1515111111, 0x11191915131311, 0x0E11111111110E,
    0x1E11111E101010, 0x0E11111115120D, 0x1E11111E141211, 0x0F10100E01011E, 0x1F040404040404,
    0x1111111111110E, 0x111111110A0A04, 0x11111115151B11, 0x11110A040A1111, 0x11110A04040404,
    0x1F01020408101F, 0x00000000000000, 0x00000000000C0C, 0x0000000E000000, 0x0000000000001F,
    0x19190204081313, 0x00040400040400, 0x01010204081010, 0x0E110106040004};

void fill(Image& image, int left, int top, int width, int height, const Colour& colour) {
  for (int y = std::max(top, 0); y < std::min(top + height, image.height); ++y) {
    for (int x = std::max(left, 0); x < std::min(left + width, image.width); ++x) {
      std::ranges::copy(colour, image.row(y) + x * 3);
    }
  }
}

void draw_letter(Image& image, char letter, int left, int top, int dot) {
  const auto capital = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  const std::uint64_t glyph = kGlyphs[std::min(kLetters.find(capital), kLetters.find('?'))];
  for (int y = 0; y < kGlyphHeight; ++y) {
    for (int x = 0; x < kGlyphWidth; ++x) {
      if (((glyph >> (8 * (kGlyphHeight - 1 - y) + kGlyphWidth - 1 - x)) & 1) != 0) {
        fill(image, left + x * dot, top + y * dot, dot, dot, {0, 0, 0});
      }
    }
  }
}

// Above the box's corner, or as near to that as the image allows.
void draw_caption(Image& image, std::string_view text, int left, int bottom, int dot, const Colour& colour) {
  if (text.empty()) return;
  const int advance = (kGlyphWidth + 1) * dot;
  text = text.substr(0, image.width / advance);
  const int width = static_cast<int>(text.size()) * advance + dot;
  const int height = (kGlyphHeight + 2) * dot;
  left = std::max(0, std::min(left, image.width - width));
  const int top = std::max(0, bottom - height);
  fill(image, left, top, width, height, colour);
  for (const char letter : text) {
    draw_letter(image, letter, left + dot, top + dot, dot);
    left += advance;
  }
}

int pixel(double position, int size) {
  return std::isnan(position) ? 0 : static_cast<int>(std::lround(std::clamp<double>(position, 0, size)));
}

}  // namespace

void draw_boxes(Image& image, std::span<const Annotation> boxes) {
  const int dot = std::max(1, std::max(image.width, image.height) / 600);
  const int line = dot + 1;
  // Captions come second, so that no line crosses one.
  for (const bool captions : {false, true}) {
    for (const Annotation& box : boxes) {
      const Colour& colour = kPalette[static_cast<unsigned>(box.group) % kPalette.size()];
      const int left = pixel(box.x, image.width);
      const int top = pixel(box.y, image.height);
      const int width = pixel(box.x + box.width, image.width) - left;
      const int height = pixel(box.y + box.height, image.height) - top;
      if (width <= 0 || height <= 0) continue;
      if (captions) {
        draw_caption(image, box.caption, left, top, dot, colour);
      } else {
        fill(image, left, top, width, line, colour);
        fill(image, left, top + height - line, width, line, colour);
        fill(image, left, top, line, height, colour);
        fill(image, left + width - line, top, line, height, colour);
      }
    }
  }
}

}  // namespace canopy
