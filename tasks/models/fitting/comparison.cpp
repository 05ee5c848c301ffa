#include "tasks/models/fitting/comparison.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "tasks/models/fitting/profile.h"

namespace canopy {
namespace {

using Tensors = std::vector<Tensor>;

constexpr std::int64_t kMostInputElements = 1 << 28;

Shape trial_shape(const ModelPort& port, std::int64_t batch) {
  constexpr std::int64_t kImageSide = 224;
  constexpr std::int64_t kOtherExtent = 3;
  Shape shape = port.shape;
  const bool channels_last = shape.size() == 4 && shape[2] == kFreeDimension && shape[3] != kFreeDimension;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != kFreeDimension) continue;
    const bool is_side = shape.size() == 4 && (axis > 1 || channels_last);
    shape[axis] = axis == 0 ? batch : is_side ? kImageSide : kOtherExtent;
  }
  if (element_count(shape) > kMostInputElements) {
    throw Error("input '{}' is {}, over the limit of {} elements", port.name, format_shape(shape),
                kMostInputElements);
  }
  return shape;
}

Tensor draw(const ModelPort& port, std::int64_t batch, const ComparisonOptions& options,
            std::mt19937& random) {
  const Shape shape = trial_shape(port, batch);
  const std::int64_t count = element_count(shape);
  if (port.type == DataType::f32) {
    const std::int64_t plane = shape.size() < 2 ? count : count / shape[0] / shape[1];
    std::vector<float> values(count);
    for (std::int64_t i = 0; i < count; ++i) {
      const auto [least, most] = options.ranges.at(i / plane % options.ranges.size());
      values[i] = std::uniform_real_distribution<float>(least, most)(random);
    }
    return Tensor::of_floats(shape, std::move(values));
  }
  const std::size_t size = element_size(port.type);
  if (size == 0 || port.type == DataType::f16 || port.type == DataType::f64) {
    throw Error("input '{}' is {}; only float32 and integer inputs can be compared", port.name,
                precision_name(port.type));
  }
  // Bytes are pixels. Wider integers may be indices, of which 0 and 1 are the safest.
  const unsigned mask = port.type == DataType::u8 || port.type == DataType::i8 ? 0xFF : 1;
  std::string bytes(count * size, '\0');
  for (std::int64_t i = 0; i < count; ++i) bytes[i * size] = static_cast<char>(random() & mask);
  return {port.type, shape, Value(std::move(bytes))};
}

double difference(const std::string& name, const Tensor& expected, const Tensor& actual, double tolerance) {
  if (expected.shape != actual.shape || expected.type != actual.type) {
    throw Error("output '{}' changed from {} to {}", name, format_shape(expected.shape),
                format_shape(actual.shape));
  }
  if (expected.type != DataType::f32) {
    if (expected.data.text() != actual.data.text()) throw Error("output '{}' changed", name);
    return 0;
  }
  double peak = 0;
  for (const float value : expected.floats()) {
    if (std::isnan(value))
      throw Error("the original's output '{}' is not a number for inputs of this range", name);
    peak = std::max<double>(peak, std::abs(value));
  }
  double greatest = 0;
  const auto values = actual.floats();
  for (std::size_t i = 0; const double wanted : expected.floats()) {
    const double value = values[i++];
    if (value == wanted) continue;
    const double gap = std::abs(value - wanted);
    if (!std::isfinite(gap) || gap > tolerance * std::max(std::abs(wanted), std::min(1.0, peak))) {
      throw Error("a value of output '{}' changed from {:.7g} to {:.7g}, beyond the tolerance of {}", name,
                  wanted, value, tolerance);
    }
    greatest = std::max(greatest, gap);
  }
  return greatest;
}

template <class T>
T or_blame(Result<T> result, std::string_view model) {
  if (!result) throw Error("the {} model does not run: {}", model, result.error().what());
  return std::move(result).value();
}

Tensors item_of(const Tensors& batch, std::int64_t index, std::int64_t size) {
  Tensors item;
  for (const Tensor& tensor : batch) {
    if (tensor.shape.empty() || tensor.shape[0] != size) {
      throw Error("a batch of {} gives an output of shape {}", size, format_shape(tensor.shape));
    }
    item.push_back(tensor.item(index));
  }
  return item;
}

}  // namespace

Result<double> compare_models(const ModelGraph& original, const ModelGraph& changed,
                              const ComparisonOptions& options) {
  return attempt([&] {
    if (options.ranges.empty()) throw Error("the inputs have no range");
    const auto before = or_blame(make_engine(original, options.engine), "original");
    const auto after = or_blame(make_engine(changed, options.engine), "rewritten");
    const bool singly =
        !std::ranges::equal(original.inputs, changed.inputs, {}, &ModelPort::shape, &ModelPort::shape);
    double greatest = 0;
    for (int batch = 1; batch <= kComparisonTrials; ++batch) {
      std::mt19937 random(batch);
      Tensors inputs;
      for (const ModelPort& port : changed.inputs) inputs.push_back(draw(port, batch, options, random));
      std::vector<Tensors> expected(singly ? batch : 1);
      for (int item = 0; item < std::ssize(expected); ++item) {
        expected[item] = or_blame(before->run(singly ? item_of(inputs, item, batch) : inputs), "original");
      }
      const Tensors outputs = or_blame(after->run(inputs), "rewritten");
      for (int item = 0; item < std::ssize(expected); ++item) {
        const Tensors actual = singly ? item_of(outputs, item, batch) : outputs;
        for (std::size_t i = 0; i < original.outputs.size(); ++i) {
          greatest = std::max(greatest, difference(original.outputs[i].name, expected[item][i], actual.at(i),
                                                   options.tolerance));
        }
      }
    }
    return greatest;
  });
}

}  // namespace canopy
