#include <cmath>

#include "tasks/vision/hub/networks.h"

namespace canopy {
namespace {

struct ResNet {
  ModelGraph& graph;
  const Safetensors& weights;

  std::string normalised_convolution(const std::string& input, const std::string& convolution,
                                     const std::string& normalisation, int stride) const {
    constexpr float kEpsilon = 1e-5F;
    const Tensor& kernel = weights.at(convolution + ".weight", 4);
    const std::int64_t channels = kernel.shape[0];
    const auto per_channel = [&](const char* part) {
      const std::span<const float> values = weights.at(normalisation + part, 1).floats();
      if (std::ssize(values) != channels) throw Error("'{}{}' has the wrong size", normalisation, part);
      return values;
    };
    const auto gain = per_channel(".weight");
    const auto offset = per_channel(".bias");
    const auto mean = per_channel(".running_mean");
    const auto variance = per_channel(".running_var");

    std::vector<float> folded(kernel.floats().begin(), kernel.floats().end());
    std::vector<float> bias(channels);
    const std::size_t filter_size = folded.size() / channels;
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const float scale = gain[channel] / std::sqrt(variance[channel] + kEpsilon);
      bias[channel] = offset[channel] - mean[channel] * scale;
      // Dead filters hold weights so small that they, or their products, are denormal, which many CPUs find
      // slow.
      constexpr float kNegligible = 1e-12F;
      for (float& value : std::span(folded).subspan(channel * filter_size, filter_size)) {
        value = std::abs(value * scale) < kNegligible ? 0 : value * scale;
      }
    }
    return add_convolution(graph, input, convolution, Tensor::of_floats(kernel.shape, std::move(folded)),
                           Tensor::of_floats({channels}, std::move(bias)), stride);
  }

  // Of a basic block's two convolutions, or a bottleneck's three, the last but one takes the stride.
  std::string block(const std::string& input, const std::string& name, int stride) const {
    const int depth = weights.has(name + ".conv3.weight") ? 3 : 2;
    std::string x = input;
    for (int i = 1; i <= depth; ++i) {
      x = normalised_convolution(x, fmt::format("{}.conv{}", name, i), fmt::format("{}.bn{}", name, i),
                                 i == depth - 1 ? stride : 1);
      if (i < depth) x = graph.add("Relu", {x});
    }
    const std::string shortcut =
        weights.has(name + ".downsample.0.weight")
            ? normalised_convolution(input, name + ".downsample.0", name + ".downsample.1", stride)
            : input;
    return graph.add("Relu", {graph.add("Add", {x, shortcut})});
  }
};

}  // namespace

std::string add_convolution(ModelGraph& graph, const std::string& input, const std::string& name,
                            Tensor weight, Tensor bias, std::int64_t stride, std::int64_t dilation) {
  const std::int64_t side = weight.shape.at(2);
  return graph.add("Conv",
                   {input, graph.add_weight(name + ".weight", std::move(weight)),
                    graph.add_weight(name + ".bias", std::move(bias))},
                   {{"kernel_shape", Integers(2, side)},
                    {"strides", Integers(2, stride)},
                    {"dilations", Integers(2, dilation)},
                    {"pads", Integers(4, side / 2 * dilation)}});
}

std::string add_resnet(ModelGraph& graph, const std::string& image, const Safetensors& weights,
                       const std::string& prefix, int stages) {
  const ResNet net{graph, weights};
  std::string x = graph.add("Relu", {net.normalised_convolution(image, prefix + "conv1", prefix + "bn1", 2)});
  x = graph.add("MaxPool", {x},
                {{"kernel_shape", Integers(2, 3)}, {"strides", Integers(2, 2)}, {"pads", Integers(4, 1)}});
  for (int stage = 1; stage <= stages; ++stage) {
    const auto name = [&](int block) { return fmt::format("{}layer{}.{}", prefix, stage, block); };
    x = net.block(x, name(0), stage == 1 ? 1 : 2);
    for (int block = 1; weights.has(name(block) + ".conv1.weight"); ++block) x = net.block(x, name(block), 1);
  }
  return x;
}

}  // namespace canopy
