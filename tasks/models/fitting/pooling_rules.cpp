// Reductions as pooling, and pooling within a target's limits. All are for float32.

#include <algorithm>

#include "tasks/models/fitting/surgery.h"

namespace canopy::fitting {
namespace {

bool averages(const ModelNode& node) { return node.is("ReduceMean") || node.is("GlobalAveragePool"); }

// In ascending order. Empty if they are unknown, or if nothing is reduced.
Integers reduced_axes(const Patch& patch) {
  const ModelNode& node = patch.node;
  const auto rank = std::ssize(patch.view.shape(node.inputs[0]));
  const bool global = node.op.starts_with("Global");
  auto axes = patch.view.list(node, "axes", 1);
  if (!axes || !patch.view.is_float(node.inputs[0])) return {};
  if (axes->empty() && node.attribute_or<std::int64_t>("noop_with_empty_axes", 0) == 0) {
    for (std::int64_t axis = global ? 2 : 0; axis < rank; ++axis) axes->push_back(axis);
  }
  for (std::int64_t& axis : *axes) {
    if (axis < -rank || axis >= rank) return {};
    if (axis < 0) axis += rank;
  }
  std::ranges::sort(*axes);
  return std::ranges::adjacent_find(*axes) == axes->end() ? *axes : Integers();
}

bool keeps_axes(const ModelNode& node) { return node.attribute_or<std::int64_t>("keepdims", 1) != 0; }

void reduction_to_pool(Patch& patch) {
  const Integers axes = reduced_axes(patch);
  if (axes.empty() || axes.back() - axes.front() + 1 != std::ssize(axes)) return;
  std::string image = patch.node.inputs[0];
  const Shape shape = patch.view.shape(image);
  const bool is_image = shape.size() == 4 && axes[0] >= 2;
  const auto span = [&](std::int64_t from, std::int64_t to) {
    return Shape(shape.begin() + from, shape.begin() + to);
  };
  const Shape reduced = span(axes.front(), axes.back() + 1);
  if (!is_fixed(reduced)) return;

  Integers window = {1, 1};
  if (is_image) {
    for (const std::int64_t axis : axes) window[axis - 2] = shape[axis];
  } else {
    // Seen as an image whose rows are the reduced axes.
    if (!is_fixed(span(1, std::ssize(shape)))) return;
    const bool has_batch = axes[0] > 0;
    window[0] = element_count(reduced);
    image = patch.reshape(image, {has_batch ? shape[0] : 1, has_batch ? element_count(span(1, axes[0])) : 1,
                                  window[0], element_count(span(axes.back() + 1, std::ssize(shape)))});
  }
  const std::string pooled =
      patch.add(averages(patch.node) ? "AveragePool" : "MaxPool", {image}, {{"kernel_shape", window}});
  const ModelPort* result = patch.view.type(patch.node.outputs[0]);
  if (is_image && keeps_axes(patch.node)) {
    patch.define(pooled);
  } else if (can_reshape_to(result)) {
    patch.define(patch.reshape(pooled, result->shape));
  }
}

// This needs no fixed size.
void reduction_to_global_pool(Patch& patch) {
  const Integers axes = reduced_axes(patch);
  const std::string& x = patch.node.inputs[0];
  if (axes.empty() || axes[0] != 2 || axes.size() + 2 != patch.view.shape(x).size()) return;
  const std::string pooled = patch.add(averages(patch.node) ? "GlobalAveragePool" : "GlobalMaxPool", {x});
  patch.define(keeps_axes(patch.node) ? pooled : patch.add("Reshape", {pooled, patch.list({0, 0})}));
}

// How a pooling or convolution node slides over a float32 image.
struct Window {
  Shape image;
  Integers kernel;
  Integers strides;
  Integers pads;  // top, left, bottom, right

  bool is_padded() const { return pads != Integers(4, 0); }
};

// Nothing for a node whose padding depends on the image's size, or whose window has gaps.
std::optional<Window> plain_window(const Patch& patch) {
  const ModelNode& node = patch.node;
  const Integers ones = {1, 1};
  Window window{patch.view.shape(node.inputs[0]), node.attribute_or("kernel_shape", ones),
                node.attribute_or("strides", ones), node.attribute_or("pads", Integers(4, 0))};
  const auto padding = node.attribute_or<std::string>("auto_pad", "NOTSET");
  const bool plain =
      patch.view.is_float(node.inputs[0]) && node.outputs.size() == 1 && window.image.size() == 4 &&
      window.kernel.size() == 2 && std::ranges::min(window.kernel) > 0 && window.strides.size() == 2 &&
      window.pads.size() == 4 && (padding == "NOTSET" || (padding == "VALID" && !window.is_padded())) &&
      node.attribute_or("dilations", ones) == ones && node.attribute_or<std::int64_t>("ceil_mode", 0) == 0;
  return plain ? std::optional(std::move(window)) : std::nullopt;
}

// Windows that do not overlap: first over tiles, then over the tiles of each window.
void pool_by_tiles(Patch& patch) {
  const auto window = plain_window(patch);
  if (!window || window->is_padded() || !patch.target.max_pool_window) return;
  Integers tile(2);
  Integers rest(2);
  for (std::size_t i = 0; i < 2; ++i) {
    const std::int64_t side = window->kernel[i];
    if (side != window->strides[i] && side != window->image[2 + i]) return;
    tile[i] = std::min(side, *patch.target.max_pool_window);
    while (side % tile[i] != 0) --tile[i];
    if (tile[i] == 1 && side > 1) return;
    rest[i] = side / tile[i];
  }
  if (tile == window->kernel) return;
  const std::string tiles =
      patch.add(patch.node.op, {patch.node.inputs[0]}, {{"kernel_shape", tile}, {"strides", tile}});
  patch.define(patch.add(patch.node.op, {tiles}, {{"kernel_shape", rest}, {"strides", rest}}));
}

// Centred windows at every pixel, as in spatial pyramid pooling: the reaches of two such maxima add up.
void max_pool_in_series(Patch& patch) {
  const auto window = plain_window(patch);
  if (!window || window->strides != Integers{1, 1} || patch.target.max_pool_window.value_or(0) < 3) return;
  const std::int64_t reach = window->pads[0];
  const std::int64_t first = (*patch.target.max_pool_window - 1) / 2;
  if (window->pads != Integers(4, reach) || window->kernel != Integers(2, 2 * reach + 1) || reach <= first)
    return;
  std::string x = patch.node.inputs[0];
  for (const std::int64_t part : {first, reach - first}) {
    x = patch.add("MaxPool", {x}, {{"kernel_shape", Integers(2, 2 * part + 1)}, {"pads", Integers(4, part)}});
  }
  patch.define(x);
}

void average_pool_to_conv(Patch& patch) {
  constexpr double kMostWeights = 1 << 22;
  const auto window = plain_window(patch);
  if (!window || (window->is_padded() && patch.node.attribute_or<std::int64_t>("count_include_pad", 0) == 0))
    return;
  const std::int64_t channels = window->image[1];
  const std::int64_t area = element_count(window->kernel);
  if (channels == kFreeDimension || static_cast<double>(channels) * area > kMostWeights) return;
  const Tensor weight = Tensor::of_floats({channels, 1, window->kernel[0], window->kernel[1]},
                                          std::vector<float>(channels * area, 1 / static_cast<float>(area)));
  patch.define(patch.add("Conv", {patch.node.inputs[0], patch.constant(weight)},
                         {{"group", channels},
                          {"kernel_shape", window->kernel},
                          {"strides", window->strides},
                          {"pads", window->pads}}));
}

// A border of zeros becomes the padding of the Conv or AveragePool that reads it.
void absorb_pad(Patch& patch) {
  const ModelNode* pad = patch.view.producer(patch.node.inputs[0], "Pad");
  const auto window = plain_window(patch);
  if (pad == nullptr || !window || window->is_padded() || has_input(*pad, 3) || !patch.lacks(*pad)) return;
  const Integers all = patch.view.list(*pad, "pads", 1).value_or(Integers());
  if (all.size() != 8 || std::ranges::min(all) < 0 || std::max({all[0], all[1], all[4], all[5]}) > 0) return;
  if (pad->attribute_or<std::string>("mode", "constant") != "constant" ||
      patch.view.number(*pad, "value", 2, 0) != 0.0F)
    return;
  Attributes attributes = patch.node.attributes;
  attributes.erase("auto_pad");
  attributes["pads"] = Integers{all[2], all[3], all[6], all[7]};
  if (patch.node.is("AveragePool")) {
    if (std::max(all[2], all[6]) >= window->kernel[0] || std::max(all[3], all[7]) >= window->kernel[1])
      return;
    attributes["count_include_pad"] = std::int64_t{1};
  }
  std::vector<std::string> inputs = patch.node.inputs;
  inputs[0] = pad->inputs[0];
  patch.define(patch.add(patch.node.op, std::move(inputs), std::move(attributes)));
}

}  // namespace

Rules pooling_rules() {
  return {
      {"reduction to pooling",
       {"ReduceMean", "ReduceMax", "GlobalAveragePool", "GlobalMaxPool"},
       reduction_to_pool},
      {"reduction to global pooling", {"ReduceMean", "ReduceMax"}, reduction_to_global_pool},
      {"Pad absorbed", {"Conv", "AveragePool"}, absorb_pad, false},
      {"pooling by tiles", {"AveragePool", "MaxPool"}, pool_by_tiles},
      {"MaxPool in series", {"MaxPool"}, max_pool_in_series},
      {"AveragePool to Conv", {"AveragePool"}, average_pool_to_conv},
  };
}

}  // namespace canopy::fitting
