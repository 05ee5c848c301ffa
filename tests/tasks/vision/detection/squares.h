#pragma once

#include <cmath>
#include <random>

#include "tasks/vision/detection/retraining.h"
#include "tests/tasks/models/tensors.h"

// Generated detectors, and pictures that they can learn.
namespace canopy::test {

inline constexpr int kSide = 64;

inline std::string conv(ModelGraph& graph, const std::string& input, std::int64_t from, std::int64_t to,
                        std::int64_t size, std::int64_t stride = 1, float bias = 0) {
  const float spread = std::sqrt(3.0F / static_cast<float>(from * size * size));
  return graph.add(
      "Conv",
      {input, graph.add_constant(noise({to, from, size, size}, graph.nodes.size(), -spread, spread)),
       graph.add_constant(Tensor::of_floats({to}, std::vector<float>(to, bias)))},
      {{"strides", Integers(2, stride)}, {"pads", Integers(4, size / 2)}});
}

inline std::string reshape(ModelGraph& graph, const std::string& value, const Integers& shape) {
  return graph.add("Reshape", {value, graph.add_constant(Tensor::of_integers({std::ssize(shape)}, shape))});
}

inline std::string part(ModelGraph& graph, const std::string& value, std::int64_t axis, std::int64_t from,
                        std::int64_t to) {
  const auto one = [&](std::int64_t number) {
    return graph.add_constant(Tensor::of_integers({1}, {number}));
  };
  return graph.add("Slice", {value, one(from), one(to), one(axis)});
}

inline std::string times(ModelGraph& graph, const std::string& value, float factor) {
  return graph.add("Mul", {value, graph.add_constant(Tensor::of_floats({}, {factor}))});
}

// [cells, 2]: each cell's column and row, plus `shift`.
inline std::string grid(ModelGraph& graph, std::int64_t side, float shift) {
  std::vector<float> places;
  for (int cell = 0; cell < side * side; ++cell) {
    const std::int64_t row = cell / side;
    places.insert(places.end(), {static_cast<float>(cell % side) + shift, static_cast<float>(row) + shift});
  }
  return graph.add_constant(Tensor::of_floats({side * side, 2}, places));
}

// [1, 3 * cells, 7]: three anchors a cell, decoded to pixels inside the network.
inline std::string yolov5_level(ModelGraph& graph, const std::string& features, int stride) {
  const std::int64_t side = kSide / stride;
  const std::string raw = reshape(graph, conv(graph, features, 16, 21, 1), {1, 3, 7, side * side});
  const std::string prior = graph.add_constant(Tensor::of_floats({7}, {0, 0, 0, 0, -3, -3, -3}));
  const std::string cells =
      graph.add("Sigmoid",
                {graph.add("Add", {graph.add("Transpose", {raw}, {{"perm", Integers{0, 1, 3, 2}}}), prior})});
  const std::string centres =
      graph.add("Add", {times(graph, part(graph, cells, 3, 0, 2), 2), grid(graph, side, -0.5F)});
  const std::string roots = times(graph, part(graph, cells, 3, 2, 4), 2);
  const std::string anchors = graph.add_constant(Tensor::of_floats({3, 1, 2}, {1, 1.5F, 2, 3, 4, 3}));
  const std::string sizes = graph.add("Mul", {graph.add("Mul", {roots, roots}), anchors});
  const std::string boxes =
      times(graph, graph.add("Concat", {centres, sizes}, {{"axis", 3}}), static_cast<float>(stride));
  return reshape(graph, graph.add("Concat", {boxes, part(graph, cells, 3, 4, 7)}, {{"axis", 3}}), {1, -1, 7});
}

// [1, 6, cells]: each side's distance from the cell is the mean of a distribution, and there is no
// objectness.
inline std::string yolov8_level(ModelGraph& graph, const std::string& features, int stride) {
  const std::string bins = reshape(graph, conv(graph, features, 16, 16, 1), {1, 4, 4, -1});
  const std::string odds =
      graph.add("Softmax", {graph.add("Transpose", {bins}, {{"perm", Integers{0, 2, 1, 3}}})}, {{"axis", 1}});
  const std::string means =
      graph.add("Conv", {odds, graph.add_constant(Tensor::of_floats({1, 4, 1, 1}, {0, 1, 2, 3}))});
  const std::string sides = reshape(graph, means, {1, 4, -1});
  const std::string before = part(graph, sides, 1, 0, 2);
  const std::string after = part(graph, sides, 1, 2, 4);
  const std::string centres = graph.add("Add", {graph.add("Transpose", {grid(graph, kSide / stride, 0.5F)}),
                                                times(graph, graph.add("Sub", {after, before}), 0.5F)});
  const std::string boxes = graph.add("Concat", {centres, graph.add("Add", {before, after})}, {{"axis", 1}});
  const std::string classes =
      reshape(graph, graph.add("Sigmoid", {conv(graph, features, 16, 2, 1, 1, -3)}), {1, 2, -1});
  return graph.add("Concat", {times(graph, boxes, static_cast<float>(stride)), classes}, {{"axis", 1}});
}

// An untrained network of any family that can learn, for the classes red and blue.
inline DetectorModel tiny_model(const std::string& head) {
  ModelGraph graph;
  const auto halve = [&](const std::string& x, int from) {
    return graph.add("Tanh", {conv(graph, x, from, 16, 3, 2)});
  };
  const auto join = [&](std::vector<std::string> parts, int axis) {
    return graph.add("Concat", std::move(parts), {{"axis", axis}});
  };
  std::string x = halve(halve(halve(graph.add_input("image", {1, 3, kSide, kSide}), 3), 16), 16);
  x = graph.add("Tanh", {conv(graph, x, 16, 16, 3)});
  if (head == "fastestdet") {
    const std::string objectness = graph.add("Sigmoid", {conv(graph, x, 16, 1, 1, 1, -3)});
    const std::string classes = graph.add("Softmax", {conv(graph, x, 16, 2, 1)}, {{"axis", 1}});
    graph.add_output(join({objectness, conv(graph, x, 16, 4, 1), classes}, 1), {1, 7, 8, 8});
  } else if (const bool is_v5 = head == "yolov5"; is_v5 || head == "yolov8") {
    std::vector<std::string> levels;
    for (int stride = 8; stride <= 32; stride *= 2, x = halve(x, 16))
      levels.push_back((is_v5 ? yolov5_level : yolov8_level)(graph, x, stride));
    graph.add_output(join(levels, is_v5 ? 1 : 2), is_v5 ? Shape{1, 252, 7} : Shape{1, 6, 84});
  } else {
    std::vector<std::string> levels;
    for (int level = 0; level < 3; ++level, x = halve(x, 16)) {
      const std::string cells =
          join({conv(graph, x, 16, 4, 1), graph.add("Sigmoid", {conv(graph, x, 16, 3, 1, 1, -3)})}, 1);
      levels.push_back(
          graph.add("Reshape", {cells, graph.add_constant(Tensor::of_integers({3}, {1, 7, -1}))}));
    }
    graph.add_output(graph.add("Transpose", {join(levels, 2)}, {{"perm", Integers{0, 2, 1}}}), {1, 84, 7});
  }
  graph.remove_unused();
  Card card = default_card(head).value();
  card.labels = {"red", "blue"};
  card.preprocessing.divisor = 255;
  return {card, save_onnx(graph).value()};
}

// Pictures of one red or blue square on black, wider than the networks' input.
inline std::vector<LabelledFrame> squares(int count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<LabelledFrame> frames;
  for (int i = 0; i < count; ++i) {
    const int side = static_cast<int>(26 + random() % 8);
    const int left = static_cast<int>(random() % (128 - side));
    const int top = static_cast<int>(random() % (96 - side));
    Image image(128, 96);
    for (int y = top; y < top + side; ++y) {
      for (int x = left; x < left + side; ++x) image.row(y)[3 * x + i % 2 * 2] = 255;
    }
    const auto real = [](int number) { return static_cast<float>(number); };
    frames.push_back({image, {{real(left), real(top), real(side), real(side), i % 2}}});
  }
  return frames;
}

}  // namespace canopy::test
