#include "tasks/vision/detection/box.h"

namespace canopy {

std::vector<Box> suppress_overlaps(std::vector<Box> boxes, float max_iou, std::size_t limit) {
  std::ranges::stable_sort(boxes, std::ranges::greater(), &Box::score);
  std::vector<Box> kept;
  for (const Box& box : boxes) {
    if (kept.size() == limit) break;
    const auto hides = [&](const Box& better) {
      return better.label == box.label && iou(better, box) > max_iou;
    };
    if (max_iou >= 1 || std::ranges::none_of(kept, hides)) kept.push_back(box);
  }
  return kept;
}

}  // namespace canopy
