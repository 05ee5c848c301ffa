#include "tasks/models/libtorch/convolution.h"

#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>
#include <torch/csrc/autograd/custom_function.h>

#include "tasks/models/libtorch/depthwise_gradient.h"

namespace canopy::libtorch {
namespace {

at::Tensor plain(const at::Tensor& image, const at::Tensor& weight, const std::optional<at::Tensor>& bias,
                 const Convolution& how) {
  return at::convolution(image, weight, bias, how.strides, how.padding, how.dilations, false, {0, 0},
                         how.groups);
}

// At stride 1. oneDNN's gradient for the weights is fast only up to 3x3.
struct WideDepthwise : torch::autograd::Function<WideDepthwise> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& image,
                            const at::Tensor& weight, const at::Tensor& bias, std::int64_t top,
                            std::int64_t left) {
    context->save_for_backward({image, weight});
    context->saved_data["top"] = top;
    context->saved_data["left"] = left;
    return plain(image, weight, bias, {{1, 1}, {top, left}, {1, 1}, image.size(1)});
  }

  static Tensors backward(torch::autograd::AutogradContext* context, const Tensors& gradients) {
    const Tensors saved = context->get_saved_variables();
    const at::Tensor& image = saved[0];
    const at::Tensor& weight = saved[1];
    const at::Tensor slopes = in_fast_layout(gradients[0]);
    const std::int64_t top = context->saved_data["top"].toInt();
    const std::int64_t left = context->saved_data["left"].toInt();
    const std::int64_t channels = image.size(1);

    at::Tensor by_image;
    if (context->needs_input_grad(0)) {
      by_image =
          std::get<0>(at::convolution_backward(slopes, image, weight, std::nullopt, {1, 1}, {top, left},
                                               {1, 1}, false, {0, 0}, channels, {true, false, false}));
    }
    const at::Tensor by_weight = weight.new_zeros({weight.size(2), weight.size(3), channels, 1});
    const at::Tensor by_bias = weight.new_zeros({channels});
    add_depthwise_gradient(
        {image.size(0), channels, image.size(2), image.size(3), weight.size(2), weight.size(3), top, left},
        image.data_ptr<float>(), slopes.data_ptr<float>(), by_weight.data_ptr<float>(),
        by_bias.data_ptr<float>());
    return {by_image, by_weight.permute({2, 3, 0, 1}), by_bias, {}, {}};
  }
};

}  // namespace

at::Tensor convolve(const at::Tensor& image, const at::Tensor& weight, const std::optional<at::Tensor>& bias,
                    const Convolution& how) {
  const auto activated = [&](const at::Tensor& sums) { return how.relu ? sums.relu_() : sums; };
  const at::Tensor input = in_fast_layout(image);
  const bool dense = input.is_cpu() && how.strides == Integers{1, 1} && how.dilations == Integers{1, 1};
  const std::int64_t taps = weight.size(2) * weight.size(3);

  // A 1x1 kernel treats all pixels alike, so each row may count as an image. On one thread LibTorch gives
  // small batches of these to BLAS, which can be several times slower than oneDNN.
  if (dense && taps == 1 && how.groups == 1 && how.padding == Integers{0, 0}) {
    const at::Tensor rows = input.permute({0, 2, 3, 1}).flatten(0, 1).unsqueeze(1).permute({0, 3, 1, 2});
    const at::Tensor pixels = activated(plain(rows, weight, bias, how)).permute({0, 2, 3, 1});
    return pixels.reshape({input.size(0), input.size(2), input.size(3), -1}).permute({0, 3, 1, 2});
  }
  if (dense && taps > 9 && weight.requires_grad() && bias && input.scalar_type() == at::kFloat &&
      how.groups == input.size(1) && how.groups == weight.size(0)) {
    return activated(WideDepthwise::apply(input, weight, *bias, how.padding[0], how.padding[1]));
  }
  return activated(plain(input, weight, bias, how));
}

}  // namespace canopy::libtorch
