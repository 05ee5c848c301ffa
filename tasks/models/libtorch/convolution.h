#pragma once

#include "tasks/models/libtorch/operator.h"

namespace canopy::libtorch {

struct Convolution {
  Integers strides;
  Integers padding;  // on both sides of each axis
  Integers dilations;
  std::int64_t groups = 1;
  bool relu = false;  // applied to the result
};

// As LibTorch's conv2d, in the channels-last layout and around the cases in which that is slow.
at::Tensor convolve(const at::Tensor& image, const at::Tensor& weight, const std::optional<at::Tensor>& bias,
                    const Convolution& how);

}  // namespace canopy::libtorch
