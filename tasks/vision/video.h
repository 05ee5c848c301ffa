#pragma once

#include <memory>
#include <string>

#include "tasks/vision/frames.h"

namespace canopy {

// FrameReader::open for what is not an image or a folder. Throws.
std::unique_ptr<FrameReader> open_video(const std::string& source, bool loop);

}  // namespace canopy
