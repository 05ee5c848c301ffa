#pragma once

#include <algorithm>
#include <vector>

namespace canopy {

// In pixels from the top left.
struct Box {
  float x = 0;
  float y = 0;
  float width = 0;
  float height = 0;
  int label = 0;  // an index into the card's labels
  float score = 1;

  static Box around(float centre_x, float centre_y, float width, float height, int label = 0,
                    float score = 1) {
    return {centre_x - width / 2, centre_y - height / 2, width, height, label, score};
  }
  float area() const { return width * height; }
  float centre_x() const { return x + width / 2; }
  float centre_y() const { return y + height / 2; }
};

inline float shared_area(const Box& a, const Box& b) {
  const float width = std::min(a.x + a.width, b.x + b.width) - std::max(a.x, b.x);
  const float height = std::min(a.y + a.height, b.y + b.height) - std::max(a.y, b.y);
  return width > 0 && height > 0 ? width * height : 0;
}

// Intersection over union.
inline float iou(const Box& a, const Box& b) {
  const float shared = shared_area(a, b);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

// Non-maximum suppression within each class. Returns at most `limit` boxes, the best first.
std::vector<Box> suppress_overlaps(std::vector<Box> boxes, float max_iou, std::size_t limit);

}  // namespace canopy
