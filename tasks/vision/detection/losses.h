#pragma once

#include <array>

#include "tasks/vision/detection/box.h"

// The terms from which heads build their losses, each with its derivative.
namespace canopy {

struct BoxLoss {
  float loss = 0;
  std::array<float, 4> slope{};  // by the predicted centre's x and y, width and height
};

// One minus the IoU, plus a bounded term for the distance between the centres, which draws disjoint boxes
// together.
BoxLoss box_loss(const Box& predicted, const Box& truth);

// Each returns the loss of a predicted probability, and adds its derivative to `slope`.
float binary_cross_entropy(float probability, float target, float& slope);
float negative_log(float probability, float& slope);

}  // namespace canopy
