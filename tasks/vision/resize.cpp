#include <algorithm>
#include <cmath>
#include <cstring>

#include "tasks/vision/image.h"
#include "tasks/vision/resampling.h"
#include "tasks/vision/vectorised.h"

namespace canopy {
namespace {

Filter area_filter(int inputs, int outputs) {
  const double scale = static_cast<double>(inputs) / outputs;
  Filter filter{inputs % outputs == 0 ? inputs / outputs : static_cast<int>(scale) + 2};
  for (int i = 0; i < outputs; ++i) {
    const double start = i * scale;
    const int first = static_cast<int>(start);
    filter.first.push_back(first);
    for (int at = first; at < first + filter.span; ++at) {
      const double covered = std::min<double>(at + 1, start + scale) - std::max<double>(at, start);
      filter.weights.push_back(static_cast<float>(std::max(covered, 0.0) / scale));
    }
  }
  return filter;
}

// `position` gives the input coordinate of an output.
template <class Position>
Filter two_tap_filter(int inputs, int outputs, Position position) {
  Filter filter{2};
  for (int i = 0; i < outputs; ++i) {
    const double at = std::clamp<double>(position(i, inputs, outputs), 0, inputs - 1);
    const auto fraction = static_cast<float>(at - std::floor(at));
    filter.first.push_back(static_cast<int>(at));
    filter.weights.insert(filter.weights.end(), {1 - fraction, fraction});
  }
  return filter;
}

double centre_position(double i, double inputs, double outputs) { return (i + 0.5) * inputs / outputs - 0.5; }

// Gives the second input the share of the output that lies beyond the first.
double coverage_position(double i, double inputs, double outputs) {
  const double first = std::floor(i * inputs / outputs);
  return first + std::max(0.0, i + 1 - (first + 1) * outputs / inputs);
}

// One pixel and a spare lane, so that its channels take one instruction.
using Pixel = float __attribute__((vector_size(16)));

// Makes `sum` the weighted sum of two rows, or with `add` adds that to it.
CANOPY_VECTORISED void blend_rows(const std::uint8_t* __restrict upper, float upper_weight,
                                  const std::uint8_t* __restrict lower, float lower_weight, int count,
                                  bool add, float* __restrict sum) {
  for (int i = 0; i < count; ++i)
    sum[i] = (add ? sum[i] : 0) + upper_weight * upper[i] + lower_weight * lower[i];
}

// A `kSpan` of 0 stands for any. The loop over the taps is much faster if their number is fixed.
template <int kSpan>
void blend_columns(const Filter& across, const float* __restrict row, float* __restrict out) {
  const int span = kSpan > 0 ? kSpan : across.span;
  const float* weights = across.weights.data();
  for (const int first : across.first) {
    Pixel sum = {0.5F, 0.5F, 0.5F, 0.5F};
#pragma GCC unroll 4
    for (int tap = 0; tap < span; ++tap) {
      Pixel input;
      std::memcpy(&input, &row[(first + tap) * 3], sizeof input);
      sum += input * weights[tap];
    }
    std::memcpy(out, &sum, sizeof sum);
    weights += span;
    out += 3;
  }
}

CANOPY_VECTORISED void to_bytes(const float* __restrict values, int count, std::uint8_t* __restrict out) {
  for (int i = 0; i < count; ++i) out[i] = static_cast<std::uint8_t>(values[i]);
}

Image resample(const Image& image, const Resampling& filters) {
  const Filter& across = filters.across;
  const Filter& down = filters.down;
  Image result(static_cast<int>(across.first.size()), static_cast<int>(down.first.size()));
  const int input_values = image.width * 3;
  std::vector<float> blended(input_values + across.span * 3 + 1);
  std::vector<float> shrunk(result.width * 3 + 1);
  const auto blend_across = across.span == 2   ? blend_columns<2>
                            : across.span == 3 ? blend_columns<3>
                                               : blend_columns<0>;
  for (int y = 0; y < result.height; ++y) {
    const auto row = [&](int tap) { return image.row(std::min(down.first[y] + tap, image.height - 1)); };
    const auto weight = [&](int tap) { return tap < down.span ? down.weights[y * down.span + tap] : 0; };
    for (int tap = 0; tap < down.span; tap += 2) {
      if (tap > 0 && weight(tap) == 0) break;
      blend_rows(row(tap), weight(tap), row(tap + 1), weight(tap + 1), input_values, tap > 0, blended.data());
    }
    blend_across(across, blended.data(), shrunk.data());
    to_bytes(shrunk.data(), result.width * 3, result.row(y));
  }
  return result;
}

}  // namespace

Resampling area_resampling(int from_width, int from_height, int width, int height) {
  // OpenCV averages only if neither axis grows, and detectors are trained on what it does.
  if (width > from_width || height > from_height) {
    return {two_tap_filter(from_width, width, coverage_position),
            two_tap_filter(from_height, height, coverage_position)};
  }
  return {area_filter(from_width, width), area_filter(from_height, height)};
}

Resampling bilinear_resampling(int from_width, int from_height, int width, int height) {
  return {two_tap_filter(from_width, width, centre_position),
          two_tap_filter(from_height, height, centre_position)};
}

Image resize_area(const Image& image, int width, int height) {
  if (width == image.width && height == image.height) return image;
  return resample(image, area_resampling(image.width, image.height, width, height));
}

Image resize_bilinear(const Image& image, int width, int height) {
  if (width == image.width && height == image.height) return image;
  return resample(image, bilinear_resampling(image.width, image.height, width, height));
}

}  // namespace canopy
