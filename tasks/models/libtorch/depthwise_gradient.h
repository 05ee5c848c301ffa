#pragma once

#include <cstdint>

namespace canopy::libtorch {

// A depthwise convolution of stride 1.
struct DepthwiseShape {
  std::int64_t images;
  std::int64_t channels;
  std::int64_t height;
  std::int64_t width;
  std::int64_t kernel_height;
  std::int64_t kernel_width;
  std::int64_t pad_rows;
  std::int64_t pad_columns;
};

// From the input and the gradient by the output, adds to the gradients by the kernel and the bias.
// In all four the channel is the last axis.
void add_depthwise_gradient(const DepthwiseShape& shape, const float* input, const float* by_output,
                            float* by_kernel, float* by_bias);

}  // namespace canopy::libtorch
