#include "tasks/vision/detection/input.h"

#include <cstdint>
#include <memory>

#include "tasks/vision/vectorised.h"

namespace canopy {
namespace {

int shorter_side(int length, int numerator, int denominator) {
  return static_cast<int>(std::max<std::int64_t>(1, std::int64_t{length} * numerator / denominator));
}

CANOPY_VECTORISED void convert_channel(const std::uint8_t* __restrict pixels, int count, float scale,
                                       float shift, float* __restrict out) {
  for (int x = 0; x < count; ++x) out[x] = pixels[3 * x] * scale + shift;
}

}  // namespace

InputSize fitted_size(const Image& frame, const Preprocessing& steps, InputSize input) {
  if (frame.width < 1 || frame.height < 1) throw Error("the image is empty");
  if (steps.fit == Preprocessing::Fit::letterbox) {
    if (std::int64_t{frame.width} * input.height > std::int64_t{frame.height} * input.width) {
      input.height = shorter_side(frame.height, input.width, frame.width);
    } else {
      input.width = shorter_side(frame.width, input.height, frame.height);
    }
  }
  return input;
}

Normalisation normalisation(const Preprocessing& steps, int channel) {
  return {1 / (steps.divisor * steps.deviation[channel]), -steps.mean[channel] / steps.deviation[channel]};
}

Image fit_to_input(const Image& frame, const Preprocessing& steps, InputSize input) {
  input = fitted_size(frame, steps, input);
  const auto resize = steps.filter == Preprocessing::Filter::area ? resize_area : resize_bilinear;
  return resize(frame, input.width, input.height);
}

Tensor to_input(const Image& fitted, const Preprocessing& steps, InputSize input, bool mirror) {
  const std::size_t count = std::size_t{3} * input.width * input.height;
  const std::shared_ptr<float[]> values = std::make_unique_for_overwrite<float[]>(count);
  float* out = values.get();
  for (int channel = 0; channel < 3; ++channel) {
    const auto [scale, shift] = normalisation(steps, channel);
    const float padding = steps.padding * scale + shift;
    for (int y = 0; y < fitted.height; ++y, out += input.width) {
      const std::uint8_t* in = fitted.row(y) + (steps.bgr ? 2 - channel : channel);
      convert_channel(in, fitted.width, scale, shift, out);
      if (mirror) std::reverse(out, out + fitted.width);
      std::fill(out + fitted.width, out + input.width, padding);
    }
    out = std::fill_n(out, (input.height - fitted.height) * input.width, padding);
  }
  return {DataType::f32,
          {1, 3, input.height, input.width},
          Value(values, std::as_bytes(std::span(values.get(), count)))};
}

Box carry_box(const Box& box, const Image& from, const Image& to) {
  const auto across = [&](float x) { return std::clamp<float>(x * to.width / from.width, 0, to.width); };
  const auto down = [&](float y) { return std::clamp<float>(y * to.height / from.height, 0, to.height); };
  const float left = across(box.x);
  const float top = down(box.y);
  return {left, top, across(box.x + box.width) - left, down(box.y + box.height) - top, box.label, box.score};
}

}  // namespace canopy
