#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "tasks/value.h"

namespace canopy {

// Larger images are refused before they are decoded.
inline constexpr std::int64_t kMostPixels = 1LL << 27;

// Packed 8-bit RGB, row by row from the top.
struct Image {
  int width = 0;
  int height = 0;
  std::vector<std::uint8_t> pixels;

  Image() = default;
  Image(int columns, int rows, std::uint8_t fill = 0)
      : width(columns), height(rows), pixels(static_cast<std::size_t>(columns) * rows * 3, fill) {}

  std::uint8_t* row(int y) { return pixels.data() + static_cast<std::size_t>(y) * width * 3; }
  const std::uint8_t* row(int y) const { return pixels.data() + static_cast<std::size_t>(y) * width * 3; }
  bool operator==(const Image&) const = default;
};

// Each output pixel is the mean of the area that it covers, as with OpenCV's INTER_AREA.
Image resize_area(const Image& image, int width, int height);
// Interpolates between pixel centres without smoothing first, as with OpenCV's INTER_LINEAR.
Image resize_bilinear(const Image& image, int width, int height);

// Decodes JPEG, PNG, BMP, WebP, TIFF or PNM, and turns the picture upright if its metadata says so.
Result<Image> decode_image(std::string_view bytes);
Result<Image> load_image(const std::filesystem::path& path);

// `quality` runs from 1 to 100.
Result<std::string> encode_jpeg(const Image& image, int quality = 85);
Result<std::string> encode_png(const Image& image);
// JPEG or PNG, by the path's extension.
Result<> save_image(const Image& image, const std::filesystem::path& path);

// Such as ".jpg" for IMG_1.JPG.
std::string lower_case_extension(const std::filesystem::path& path);

// A u8 tensor of shape [height, width, 3].
Value to_value(Image image);
// Takes such a tensor, or the bytes of an image file.
Result<Image> to_image(const Value& value);

}  // namespace canopy
