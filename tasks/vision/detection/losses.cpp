#include "tasks/vision/detection/losses.h"

#include <cmath>

namespace canopy {
namespace {

constexpr float kTiny = 1e-12F;

// How far two intervals overlap, and how that changes with the first one's centre and length.
struct Overlap {
  Overlap(float start, float length, float other_start, float other_length) {
    const float end = start + length;
    const float other_end = other_start + other_length;
    size = std::max(0.0F, std::min(end, other_end) - std::max(start, other_start));
    const float start_inside = size > 0 && start > other_start ? 1 : 0;
    const float end_inside = size > 0 && end < other_end ? 1 : 0;
    by_centre = end_inside - start_inside;
    by_length = (end_inside + start_inside) / 2;
  }

  float size;
  float by_centre;
  float by_length;
};

}  // namespace

BoxLoss box_loss(const Box& predicted, const Box& truth) {
  const Overlap across(predicted.x, predicted.width, truth.x, truth.width);
  const Overlap down(predicted.y, predicted.height, truth.y, truth.height);
  const float shared = across.size * down.size;
  const float united = predicted.area() + truth.area() - shared + kTiny;
  const float by_shared = -(united + shared) / (united * united);
  const float by_area = shared / (united * united);

  const float dx = predicted.centre_x() - truth.centre_x();
  const float dy = predicted.centre_y() - truth.centre_y();
  const float distance = dx * dx + dy * dy;
  const float diagonal = truth.width * truth.width + truth.height * truth.height + kTiny;
  const float by_distance = diagonal / ((distance + diagonal) * (distance + diagonal));

  return {1 - shared / united + distance / (distance + diagonal),
          {by_shared * across.by_centre * down.size + by_distance * 2 * dx,
           by_shared * down.by_centre * across.size + by_distance * 2 * dy,
           by_shared * across.by_length * down.size + by_area * predicted.height,
           by_shared * down.by_length * across.size + by_area * predicted.width}};
}

float binary_cross_entropy(float probability, float target, float& slope) {
  slope += (probability - target) / std::max(probability * (1 - probability), kTiny);
  const float absent = (1 - target) * std::log(std::max(1 - probability, kTiny));
  return -absent - (target > 0 ? target * std::log(std::max(probability, kTiny)) : 0);
}

float negative_log(float probability, float& slope) {
  probability = std::max(probability, kTiny);
  slope -= 1 / probability;
  return -std::log(probability);
}

}  // namespace canopy
