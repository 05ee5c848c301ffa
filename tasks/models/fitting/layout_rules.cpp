// Other ways to move numbers about: shuffles in four dimensions, and slices as convolutions.

#include <algorithm>
#include <array>
#include <numeric>

#include "tasks/models/fitting/surgery.h"

namespace canopy::fitting {
namespace {

// The Reshape and the Transpose before the patch's Reshape.
struct Shuffle {
  const ModelNode* first;
  const ModelNode* transpose;
  Shape parts;  // what the first Reshape gives
  Integers order;
};

std::optional<Shuffle> shuffle_before(const Patch& patch) {
  const ModelNode* transpose = patch.view.producer(patch.node.inputs[0], "Transpose");
  const ModelNode* first =
      transpose != nullptr ? patch.view.producer(transpose->inputs[0], "Reshape") : nullptr;
  if (first == nullptr) return std::nullopt;
  Shuffle shuffle{first, transpose, patch.view.shape(first->outputs[0]),
                  transpose->attribute_or("perm", Integers())};
  Integers axes(shuffle.parts.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (axes.empty() || !std::ranges::is_permutation(axes, shuffle.order)) return std::nullopt;
  return shuffle;
}

// [N,C*G,H,W] to [N*C,G,H*W] to [G,N*C,H*W] to [G,N,C,H,W], of which Gathers take every G-th channel.
// Seen as [N,C,G*H,W], those channels are equal bands of rows.
void shuffle_to_split(Patch& patch) {
  const auto shuffle = shuffle_before(patch);
  if (!shuffle || shuffle->order != Integers{1, 0, 2}) return;
  const Shape image = patch.view.shape(shuffle->first->inputs[0]);
  const Shape result = patch.view.shape(patch.node.outputs[0]);
  if (image.size() != 4 || result.size() != 5 ||
      !is_fixed({image[1], image[2], image[3], result[0], result[2]}))
    return;
  const std::int64_t groups = result[0];
  if (image[1] != element_count({groups, result[2]}) || result[3] != image[2] || result[4] != image[3] ||
      shuffle->parts[1] != groups || shuffle->parts[2] != element_count({image[2], image[3]})) {
    return;
  }
  std::map<std::int64_t, std::string> taken;
  bool needed = patch.lacks(patch.node) || patch.lacks(*shuffle->transpose);
  for (const ModelNode* gather : patch.view.readers(patch.node.outputs[0])) {
    if (!gather->is("Gather") || gather->attribute_or<std::int64_t>("axis", 0) != 0) return;
    const auto index = patch.view.list(*gather, "", 1);
    if (!index || index->size() != 1 || !patch.view.shape(gather->inputs[1]).empty()) return;
    const std::int64_t group = index->front() < 0 ? index->front() + groups : index->front();
    if (group < 0 || group >= groups || !taken.emplace(group, gather->outputs[0]).second) return;
    needed = needed || patch.lacks(*gather);
  }
  if (!needed || std::ssize(taken) != groups) return;
  const std::string bands =
      patch.add("Reshape", {shuffle->first->inputs[0], patch.list({0, result[2], -1, 0})});
  Attributes attributes = {{"axis", std::int64_t{2}}};
  if (patch.opset() >= 18) attributes["num_outputs"] = groups;
  const std::vector<std::string> parts =
      patch.add_with_outputs(groups, "Split", {bands}, std::move(attributes));
  for (const auto& [group, old] : taken) patch.define(parts[group], old);
}

// Axes that a Transpose keeps side by side are one axis to it, as are H and W in ShuffleNet's [N,G,C,H,W].
void merge_shuffled_axes(Patch& patch) {
  const auto shuffle = shuffle_before(patch);
  const ModelPort* result = patch.view.type(patch.node.outputs[0]);
  if (!shuffle || !can_reshape_to(result) || !is_fixed({shuffle->parts.begin() + 1, shuffle->parts.end()}))
    return;
  const Integers& order = shuffle->order;
  Shape merged;
  Integers merged_axis(order.size(), -1);  // for the first axis of each run
  for (std::int64_t axis = 0; axis < std::ssize(order); ++axis) {
    const auto place = std::ranges::find(order, axis);
    if (axis > 1 && place != order.begin() && *(place - 1) == axis - 1) {
      merged.back() = element_count({merged.back(), shuffle->parts[axis]});
    } else {
      merged_axis[axis] = std::ssize(merged);
      merged.push_back(shuffle->parts[axis]);
    }
  }
  if (merged.size() == order.size()) return;
  Integers merged_order;
  for (const std::int64_t axis : order) {
    if (merged_axis[axis] >= 0) merged_order.push_back(merged_axis[axis]);
  }
  const std::string parts = patch.reshape(shuffle->first->inputs[0], merged);
  patch.define(patch.reshape(patch.add("Transpose", {parts}, {{"perm", merged_order}}), result->shape));
}

// The positions start, start + step, ... along one axis.
struct Stride {
  std::int64_t start = 0;
  std::int64_t step = 1;
  std::int64_t count = 0;
};

// Channels, rows and columns of a float32 image.
struct Selection {
  std::string image;
  std::array<Stride, 3> axes;
};

std::optional<Selection> whole_image(const GraphView& view, const std::string& image) {
  const Shape shape = view.shape(image);
  if (!view.is_float(image) || shape.size() != 4 || std::min({shape[1], shape[2], shape[3]}) < 1)
    return std::nullopt;
  return Selection{image, {{{0, 1, shape[1]}, {0, 1, shape[2]}, {0, 1, shape[3]}}}};
}

// What `slice` takes of `from`. Nothing if it cuts the batch, runs backwards or leaves nothing.
std::optional<Selection> narrowed(std::optional<Selection> from, const GraphView& view,
                                  const ModelNode& slice) {
  const auto starts = view.list(slice, "starts", 1);
  const auto ends = view.list(slice, "ends", 2);
  const auto axes = view.list(slice, "axes", 3);
  const auto steps = view.list(slice, "steps", 4);
  if (!from || !starts || !ends || !axes || !steps) return std::nullopt;
  const auto differs = [&](const Integers& list) { return !list.empty() && list.size() != starts->size(); };
  if (ends->empty() || differs(*ends) || differs(*axes) || differs(*steps)) {
    throw Error("{}: its starts, ends, axes and steps differ in length", slice.describe());
  }
  for (std::size_t i = 0; i < starts->size(); ++i) {
    const std::int64_t axis =
        axes->empty() ? static_cast<std::int64_t>(i) : axes->at(i) + (axes->at(i) < 0 ? 4 : 0);
    if (axis < 1 || axis > 3 || (!steps->empty() && steps->at(i) < 1)) return std::nullopt;
    Stride& stride = from->axes[axis - 1];
    const auto position = [&](std::int64_t at) {
      return std::clamp<std::int64_t>(at < 0 ? at + stride.count : at, 0, stride.count);
    };
    const std::int64_t start = position(starts->at(i));
    const std::int64_t length = position(ends->at(i)) - start;
    if (length < 1) return std::nullopt;
    const std::int64_t step = steps->empty() ? 1 : std::min(steps->at(i), stride.count);
    stride = {stride.start + start * stride.step, stride.step * step, (length - 1) / step + 1};
  }
  return from;
}

// One convolution that gives the selections one after the other, each output channel with a single weight
// of 1.
void select_by_conv(Patch& patch, const std::vector<Selection>& selections) {
  constexpr std::int64_t kMostKernelSide = 16;
  constexpr double kMostWeights = 1 << 22;
  const Selection& first = selections.at(0);
  const Shape image = patch.view.shape(first.image);
  Shape shape = {0, image[1], 1, 1};
  for (const Selection& selection : selections) {
    shape[0] += selection.axes[0].count;
    for (std::size_t axis = 1; axis < 3; ++axis) {
      const auto [start, step, count] = selection.axes[axis];
      if (selection.image != first.image || step != first.axes[axis].step || count != first.axes[axis].count)
        return;
      // Wide enough to reach the start, and to fit no more than `count` times.
      shape[axis + 1] = std::max({shape[axis + 1], start + 1, image[axis + 1] - count * step + 1});
    }
  }
  if (std::max(shape[2], shape[3]) > kMostKernelSide ||
      static_cast<double>(element_count(shape)) > kMostWeights)
    return;
  std::vector<float> weight(element_count(shape));
  std::int64_t output = 0;
  for (const Selection& selection : selections) {
    const auto& [channels, rows, columns] = selection.axes;
    for (std::int64_t i = 0; i < channels.count; ++i, ++output) {
      const std::int64_t plane = output * shape[1] + channels.start + i * channels.step;
      weight[(plane * shape[2] + rows.start) * shape[3] + columns.start] = 1;
    }
  }
  patch.define(patch.add("Conv", {first.image, patch.constant(Tensor::of_floats(shape, std::move(weight)))},
                         {{"kernel_shape", Integers{shape[2], shape[3]}},
                          {"strides", Integers{first.axes[1].step, first.axes[2].step}}}));
}

// The Focus layer of YOLOX and YOLOv5: Slices of one image, joined along the channels.
void joined_slices_to_conv(Patch& patch) {
  const auto axis = patch.node.attribute_or<std::int64_t>("axis", 0);
  if (axis != 1 && axis != -3) return;
  std::vector<Selection> selections;
  bool needed = false;
  for (std::string value : patch.node.inputs) {
    std::vector<const ModelNode*> slices;
    while (const ModelNode* slice = patch.view.producer(value, "Slice")) {
      slices.insert(slices.begin(), slice);
      needed = needed || patch.lacks(*slice);
      value = slice->inputs[0];
    }
    auto selection = whole_image(patch.view, value);
    for (const ModelNode* slice : slices) selection = narrowed(selection, patch.view, *slice);
    if (!selection) return;
    selections.push_back(*selection);
  }
  if (needed) select_by_conv(patch, selections);
}

void slice_to_conv(Patch& patch) {
  const auto selection = narrowed(whole_image(patch.view, patch.node.inputs[0]), patch.view, patch.node);
  if (selection) select_by_conv(patch, {*selection});
}

void space_to_depth_to_conv(Patch& patch) {
  constexpr std::int64_t kMostBlock = 16;
  const auto block = patch.node.attribute_or<std::int64_t>("blocksize", 0);
  const auto whole = whole_image(patch.view, patch.node.inputs[0]);
  if (!whole || block < 1 || block > kMostBlock) return;
  const auto& [channels, rows, columns] = whole->axes;
  if (rows.count % block != 0 || columns.count % block != 0) return;
  std::vector<Selection> selections;
  selections.reserve(block * block);
  for (std::int64_t i = 0; i < block * block; ++i) {
    selections.push_back(
        {whole->image,
         {channels, {i / block, block, rows.count / block}, {i % block, block, columns.count / block}}});
  }
  select_by_conv(patch, selections);
}

void split_to_slices(Patch& patch) {
  const std::string& x = patch.node.inputs[0];
  const auto rank = std::ssize(patch.view.shape(x));
  auto axis = patch.node.attribute_or<std::int64_t>("axis", 0);
  if (axis < 0) axis += rank;
  Integers ends = {0};
  for (const std::string& output : patch.node.outputs) {
    const Shape part = patch.view.shape(output);
    if (axis < 0 || axis >= std::ssize(part) || part[axis] == kFreeDimension) return;
    ends.push_back(ends.back() + part[axis]);
  }
  for (std::size_t i = 0; i < patch.node.outputs.size(); ++i) {
    const Integers start = {ends[i]};
    const Integers end = {ends[i + 1]};
    patch.define(patch.opset() < 10
                     ? patch.add("Slice", {x}, {{"starts", start}, {"ends", end}, {"axes", Integers{axis}}})
                     : patch.add("Slice", {x, patch.list(start), patch.list(end), patch.list({axis})}),
                 patch.node.outputs[i]);
  }
}

void to_reshape(Patch& patch) {
  const ModelPort* result = patch.view.type(patch.node.outputs[0]);
  if (can_reshape_to(result)) patch.define(patch.reshape(patch.node.inputs[0], result->shape));
}

// The nodes that computed the shape are then of no use.
void settle_reshape(Patch& patch) {
  if (has_input(patch.node, 1) && patch.view.constant(patch.node.inputs[1]) == nullptr) to_reshape(patch);
}

}  // namespace

Rules layout_rules() {
  return {
      {"channel shuffle to Split", {"Reshape"}, shuffle_to_split, false},
      {"shuffle in fewer dimensions", {"Reshape"}, merge_shuffled_axes},
      {"Reshape to a constant shape", {"Reshape"}, settle_reshape, false},
      {"joined Slices to Conv", {"Concat"}, joined_slices_to_conv, false},
      {"Slice to Conv", {"Slice"}, slice_to_conv},
      {"SpaceToDepth to Conv", {"SpaceToDepth"}, space_to_depth_to_conv},
      {"Split to Slices", {"Split"}, split_to_slices},
      {"change of rank to Reshape", {"Flatten", "Squeeze", "Unsqueeze"}, to_reshape},
  };
}

}  // namespace canopy::fitting
