#include "tasks/vision/jpeg_colours.h"

#include <algorithm>
#include <vector>

#include "tasks/vision/vectorised.h"

namespace canopy {
namespace {

// Everything stays within 16 bits, so that a vector holds many pixels.
using Fixed = std::int16_t;

// A pixel takes 3/4 of the nearest colour sample and 1/4 of the next, along each axis. `blended` has room for
// `samples` + 2 numbers, and `out` gets twice `samples`, each 128 times a level's distance from grey.
CANOPY_VECTORISED void interpolate(const std::uint8_t* __restrict nearest,
                                   const std::uint8_t* __restrict next, int samples,
                                   Fixed* __restrict blended, Fixed* __restrict out) {
  for (int x = 0; x < samples; ++x) blended[x + 1] = static_cast<Fixed>(8 * (3 * nearest[x] + next[x] - 512));
  blended[0] = blended[1];
  blended[samples + 1] = blended[samples];
  for (int x = 0; x < samples; ++x) {
    out[2 * x] = static_cast<Fixed>(3 * blended[x + 1] + blended[x]);
    out[2 * x + 1] = static_cast<Fixed>(3 * blended[x + 1] + blended[x + 2]);
  }
}

constexpr Fixed weight(double factor) { return static_cast<Fixed>(factor * (1 << 14)); }

// In 32nds of a level.
Fixed weighted(Fixed colour, Fixed weight) { return static_cast<Fixed>((colour * weight) >> 16); }

std::uint8_t level(int thirty_seconds) {
  const auto whole = static_cast<Fixed>(static_cast<Fixed>(thirty_seconds) >> 5);
  return static_cast<std::uint8_t>(std::min<Fixed>(std::max<Fixed>(whole, 0), 255));
}

// The factors are JFIF's.
CANOPY_VECTORISED void mix(const std::uint8_t* __restrict luma, const Fixed* __restrict blue,
                           const Fixed* __restrict red, int width, std::uint8_t* __restrict out) {
  for (int x = 0; x < width; ++x) {
    const int grey = 32 * luma[x] + 16;
    out[3 * x] = level(grey + weighted(red[x], weight(1.402)));
    out[3 * x + 1] = level(grey - weighted(blue[x], weight(0.344136)) - weighted(red[x], weight(0.714136)));
    out[3 * x + 2] = level(grey + weighted(blue[x], weight(1.772)));
  }
}

}  // namespace

Image to_rgb(const JpegPlanes& jpeg) {
  Image image(jpeg.width, jpeg.height);
  const int samples = (jpeg.width + 1) / 2;
  std::vector<Fixed> blended(samples + 2);
  std::vector<Fixed> blue(2 * samples);
  std::vector<Fixed> red(2 * samples);
  const auto row = [&](int plane, int y) { return jpeg.planes[plane] + y * jpeg.strides[plane]; };
  for (int y = 0; y < jpeg.height; ++y) {
    const int nearest = jpeg.half_height ? y / 2 : y;
    const int next = jpeg.half_height ? std::clamp(y % 2 == 0 ? y - 1 : y + 1, 0, jpeg.height - 1) / 2 : y;
    interpolate(row(1, nearest), row(1, next), samples, blended.data(), blue.data());
    interpolate(row(2, nearest), row(2, next), samples, blended.data(), red.data());
    mix(row(0, y), blue.data(), red.data(), jpeg.width, image.row(y));
  }
  return image;
}

}  // namespace canopy
