#pragma once

#include <span>
#include <string>

#include "tasks/vision/image.h"

namespace canopy {

// A rectangle in pixels from the top left, with a caption. Equal groups get equal colours.
struct Annotation {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;
  std::string caption;
  int group = 0;
};

// Whatever lies outside the image is cut off. Captions are drawn in ASCII capitals.
void draw_boxes(Image& image, std::span<const Annotation> boxes);

}  // namespace canopy
