#pragma once

#include <filesystem>

#include "tasks/vision/image.h"

// Generated pictures whose number can be read back after lossy compression.
namespace canopy::test {

// Eight stripes, which spell `number` in binary from the left.
Image numbered_frame(int number, int width = 128, int height = 48);
int number_of(const Image& frame);

// MPEG-4 at 25 frames a second, with B-frames and a key frame every twelve. The extension names the
// container. An MP4's index comes first, so that it survives truncation.
std::filesystem::path write_video(const std::filesystem::path& path, int frames);

}  // namespace canopy::test
