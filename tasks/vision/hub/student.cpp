#include <cmath>
#include <random>

#include "tasks/vision/hub/networks.h"

namespace canopy {
namespace {

constexpr int kStages = 3;
constexpr std::int64_t kHeadChannels = 64;

class FreshLayers {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): every fetch is to give the same file
  explicit FreshLayers(ModelGraph& graph) : graph_(graph) {}

  // With a `gain` of 1, the weights keep the scale of a rectified input.
  std::string convolution(const std::string& input, const std::string& name, Shape shape, float gain,
                          float bias = 0, int dilation = 1) {
    const std::int64_t outputs = shape[0];
    std::vector<float> weights(element_count(shape));
    const float bound = gain * std::sqrt(6.0F * outputs / weights.size());
    // The standard fixes the generator's numbers, but not those of its distributions.
    for (float& weight : weights) weight = bound * (std::ldexp(static_cast<float>(random_()), -31) - 1);
    return add_convolution(graph_, input, "head." + name,
                           Tensor::of_floats(std::move(shape), std::move(weights)),
                           Tensor::of_floats({outputs}, std::vector<float>(outputs, bias)), 1, dilation);
  }

 private:
  ModelGraph& graph_;
  std::mt19937 random_;
};

}  // namespace

ModelGraph build_student(const Safetensors& weights, InputSize size, int classes) {
  ModelGraph graph;
  FreshLayers fresh(graph);
  std::string x =
      add_resnet(graph, graph.add_input("images", {1, 3, size.height, size.width}), weights, "", kStages);
  const std::int64_t trunk_channels = weights.at(fmt::format("layer{}.0.bn1.bias", kStages), 1).shape[0];
  x = graph.add("Relu", {fresh.convolution(x, "reduce", {kHeadChannels, trunk_channels, 1, 1}, 1)});
  // Dilation lets a cell see all of an object that fills the frame.
  for (const int dilation : {1, 2, 4}) {
    const std::string context = fresh.convolution(x, fmt::format("context{}", dilation),
                                                  {kHeadChannels, kHeadChannels, 3, 3}, 0.5F, 0, dilation);
    x = graph.add("Add", {x, graph.add("Relu", {context})});
  }

  const auto predict = [&](const char* name, std::int64_t channels, float bias) {
    return fresh.convolution(x, name, {channels, kHeadChannels, 1, 1}, 0.02F, bias);
  };
  const Attributes by_channel = {{"axis", std::int64_t{1}}};
  // It starts out believing that one cell in fifty holds an object.
  const std::string objectness = graph.add("Sigmoid", {predict("objectness", 1, -4)});
  const std::string box = predict("box", 4, 0);
  const std::string label = graph.add("Softmax", {predict("class", classes, 0)}, by_channel);
  constexpr int kStride = 2 << kStages;
  graph.add_output(graph.add("Concat", {objectness, box, label}, by_channel),
                   {1, 5 + classes, cells(size.height, kStride), cells(size.width, kStride)});
  return graph;
}

}  // namespace canopy
