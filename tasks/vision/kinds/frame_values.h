#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tasks/bundle.h"
#include "tasks/value.h"
#include "tasks/vision/detection/card.h"
#include "tasks/vision/image.h"

// The forms in which frames pass between tasks. All throw.
namespace canopy {

// A JPEG of shrunk_size(), whose comment gives the size that the frame had.
Value compress_frame(const Image& image, std::optional<InputSize> needed);

// The pixels as a model with that input would resize them, and the size that they had. Handing over all of a
// large frame would take longer than resizing it. If that would enlarge it, it stays a tensor.
Value fit_frame(Image image, const Preprocessing& steps, InputSize input);

struct Frame {
  Image image;
  InputSize source;  // before it was shrunk
};
// Takes a compressed or fitted frame, any image file or a tensor.
Frame read_frame(const Value& value);

inline constexpr std::string_view kSampledFrames = "sampled frames";

}  // namespace canopy
