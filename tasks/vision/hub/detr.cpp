#include <cmath>
#include <numbers>

#include "tasks/vision/hub/networks.h"

namespace canopy {
namespace {

constexpr std::int64_t kWidth = 256;
constexpr std::int64_t kHeads = 8;
constexpr std::int64_t kHeadWidth = kWidth / kHeads;
constexpr int kLayers = 6;

// For each cell, sines and cosines of its row and then of its column, each as a share of a full turn.
Tensor position_embedding(std::int64_t rows, std::int64_t columns) {
  constexpr int kPerAxis = kWidth / 2;
  std::vector<float> values;
  const auto embed = [&](std::int64_t index, std::int64_t count) {
    const double turn = 2 * std::numbers::pi * static_cast<double>(index + 1) / static_cast<double>(count);
    for (int i = 0; i < kPerAxis; i += 2) {
      const double angle = turn / std::pow(10'000.0, static_cast<double>(i) / kPerAxis);
      values.insert(values.end(), {static_cast<float>(std::sin(angle)), static_cast<float>(std::cos(angle))});
    }
  };
  for (std::int64_t y = 0; y < rows; ++y) {
    for (std::int64_t x = 0; x < columns; ++x) {
      embed(y, rows);
      embed(x, columns);
    }
  }
  return Tensor::of_floats({1, rows * columns, kWidth}, std::move(values));
}

Tensor transposed(const Tensor& matrix) {
  const std::int64_t rows = matrix.shape[0];
  const std::int64_t columns = matrix.shape[1];
  const std::span<const float> values = matrix.floats();
  std::vector<float> result(values.size());
  for (std::int64_t y = 0; y < rows; ++y) {
    for (std::int64_t x = 0; x < columns; ++x) result[x * rows + y] = values[y * columns + x];
  }
  return Tensor::of_floats({columns, rows}, std::move(result));
}

// Sequences have the shape [batch, tokens, kWidth].
struct Transformer {
  using Name = const std::string&;

  ModelGraph& graph;
  const Safetensors& weights;

  std::string vector(Name name) const { return graph.add_weight(name, weights.at(name, 1)); }
  std::string sum(Name a, Name b) const { return graph.add("Add", {a, b}); }
  std::string transpose(Name x, Integers order) const {
    return graph.add("Transpose", {x}, {{"perm", std::move(order)}});
  }
  // A 0 keeps that dimension.
  std::string reshape(Name x, const Integers& shape) const {
    return graph.add("Reshape", {x, graph.add_constant(Tensor::of_integers({std::ssize(shape)}, shape))});
  }

  std::string linear(Name x, Name name) const {
    const std::string matrix =
        graph.add_weight(name + ".weight", transposed(weights.at(name + ".weight", 2)));
    return sum(graph.add("MatMul", {x, matrix}), vector(name + ".bias"));
  }

  std::string normalise(Name x, Name name) const {
    return graph.add("LayerNormalization", {x, vector(name + ".weight"), vector(name + ".bias")},
                     {{"axis", std::int64_t{-1}}, {"epsilon", 1e-5F}});
  }

  // Adds to `x` what its queries find, and normalises the sum.
  std::string attend(Name x, Name queries, Name keys, Name values, Name name) const {
    const auto by_head = [&](Name input, const char* projection, Integers order) {
      return transpose(reshape(linear(input, name + projection), {0, 0, kHeads, kHeadWidth}),
                       std::move(order));
    };
    const std::string scale = graph.add_constant(Tensor::of_floats({}, {1 / std::sqrt(float{kHeadWidth})}));
    const std::string scaled = graph.add("Mul", {by_head(queries, ".q_proj", {0, 2, 1, 3}), scale});
    const std::string scores = graph.add("MatMul", {scaled, by_head(keys, ".k_proj", {0, 2, 3, 1})});
    const std::string shares = graph.add("Softmax", {scores}, {{"axis", std::int64_t{-1}}});
    const std::string found = graph.add("MatMul", {shares, by_head(values, ".v_proj", {0, 2, 1, 3})});
    const std::string joined = reshape(transpose(found, {0, 2, 1, 3}), {0, 0, kWidth});
    return normalise(sum(x, linear(joined, name + ".out_proj")), name + "_layer_norm");
  }

  std::string self_attend(Name x, Name positions, Name layer) const {
    const std::string placed = sum(x, positions);
    return attend(x, placed, placed, x, layer + ".self_attn");
  }

  std::string feed_forward(Name x, Name layer) const {
    const std::string hidden = graph.add("Relu", {linear(x, layer + ".fc1")});
    return normalise(sum(x, linear(hidden, layer + ".fc2")), layer + ".final_layer_norm");
  }
};

}  // namespace

ModelGraph build_detr(const Safetensors& weights, InputSize size) {
  ModelGraph graph;
  const Transformer net{graph, weights};
  const std::string image = graph.add_input("pixel_values", {1, 3, size.height, size.width});
  std::string features = add_resnet(graph, image, weights, "model.backbone.conv_encoder.model.", 4);
  features = add_convolution(graph, features, "model.input_projection",
                             weights.at("model.input_projection.weight", 4),
                             weights.at("model.input_projection.bias", 1));

  const std::string positions =
      graph.add_weight("positions", position_embedding(cells(size.height, 32), cells(size.width, 32)));
  std::string memory = net.transpose(net.reshape(features, {0, kWidth, -1}), {0, 2, 1});
  for (int i = 0; i < kLayers; ++i) {
    const std::string layer = fmt::format("model.encoder.layers.{}", i);
    memory = net.feed_forward(net.self_attend(memory, positions, layer), layer);
  }

  Tensor slots = weights.at("model.query_position_embeddings.weight", 2);
  const std::int64_t count = slots.shape[0];
  slots.shape.insert(slots.shape.begin(), 1);
  const std::string queries = graph.add_weight("queries", slots);
  const std::string keys = net.sum(memory, positions);
  std::string x =
      graph.add_constant(Tensor::of_floats(slots.shape, std::vector<float>(slots.floats().size())));
  for (int i = 0; i < kLayers; ++i) {
    const std::string layer = fmt::format("model.decoder.layers.{}", i);
    x = net.self_attend(x, queries, layer);
    x = net.attend(x, net.sum(x, queries), keys, memory, fmt::format("{}.encoder_attn", layer));
    x = net.feed_forward(x, layer);
  }
  x = net.normalise(x, "model.decoder.layernorm");

  const std::int64_t classes = weights.at("class_labels_classifier.bias", 1).shape[0];
  graph.add_output(net.linear(x, "class_labels_classifier"), {1, count, classes});
  for (int i = 0; i < 3; ++i) {
    x = graph.add(i < 2 ? "Relu" : "Sigmoid", {net.linear(x, fmt::format("bbox_predictor.layers.{}", i))});
  }
  graph.add_output(x, {1, count, 4});
  return graph;
}

}  // namespace canopy
