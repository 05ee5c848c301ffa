#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "tasks/vision/image.h"

namespace canopy {

// A decoded JPEG whose colours have half its width, and in 4:2:0 half its height too.
struct JpegPlanes {
  int width = 0;
  int height = 0;
  bool half_height = true;
  std::array<const std::uint8_t*, 3> planes{};  // Y, Cb and Cr
  std::array<std::ptrdiff_t, 3> strides{};
};

// Interpolates the colours as libjpeg does. FFmpeg's scaler can too, but takes longer than the decoder.
Image to_rgb(const JpegPlanes& jpeg);

}  // namespace canopy
