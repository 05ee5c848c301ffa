// Operators that move, cut and join tensors.

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include <algorithm>
#include <numeric>

#include "tasks/models/libtorch/operator.h"

namespace canopy::libtorch {
namespace {

Integers sorted_axes(Integers axes, std::int64_t rank) {
  for (std::int64_t& axis : axes) axis = wrap_axis(axis, rank);
  std::ranges::sort(axes);
  return axes;
}

Kernel reshape(NodeReader& node) {
  return
      [zero_copies = node.integer("allowzero", 0) == 0, constant = node.is_constant(1)](const Operands& in) {
        Integers shape = in.integers(1);
        // A constant shape has a batch of one baked into its first extent, unless -1 takes up the batch.
        if (constant && !shape.empty() && (shape[0] == 1 || std::ranges::count(shape, -1) == 0))
          shape[0] *= in.stacked;
        for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
          if (shape[axis] == 0 && zero_copies) shape[axis] = in[0].size(axis);
        }
        return Tensors{in[0].reshape(shape)};
      };
}

Kernel flatten(NodeReader& node) {
  return [axis = node.integer("axis", 1)](const Operands& in) {
    const Shape shape = in[0].sizes().vec();
    const auto cut = shape.begin() + (axis == in[0].dim() ? axis : wrap_axis(axis, in[0].dim()));
    return Tensors{in[0].reshape({element_count({shape.begin(), cut}), element_count({cut, shape.end()})})};
  };
}

Kernel transpose(NodeReader& node) {
  return [given = node.integers("perm")](const Operands& in) {
    Integers reversed(in[0].dim());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    return Tensors{in[0].permute(given.empty() ? reversed : given)};
  };
}

Kernel squeeze(NodeReader& node) {
  return [axes = node.list("axes", 1)](const Operands& in) {
    const Integers chosen = sorted_axes(axes(in), in[0].dim());
    for (const std::int64_t axis : chosen) {
      if (in[0].size(axis) != 1) throw Error("axis {} has {} elements, not one", axis, in[0].size(axis));
    }
    return Tensors{chosen.empty() ? in[0].squeeze() : in[0].squeeze(chosen)};
  };
}

Kernel unsqueeze(NodeReader& node) {
  return [axes = node.list("axes", 1)](const Operands& in) {
    const Integers chosen = axes(in);
    at::Tensor result = in[0];
    for (const std::int64_t axis : sorted_axes(chosen, result.dim() + std::ssize(chosen))) {
      result = result.unsqueeze(axis);
    }
    return Tensors{result};
  };
}

Kernel split(NodeReader& node) {
  const auto parts = static_cast<std::int64_t>(node.output_count());
  node.require("num_outputs", parts);
  return [parts, axis = node.integer("axis", 0), sizes = node.list("split", 1)](const Operands& in) {
    const Integers given = sizes(in);
    return given.empty() ? in[0].chunk(parts, axis) : in[0].split_with_sizes(given, axis);
  };
}

at::Tensor slice_axis(const at::Tensor& x, std::int64_t axis, std::int64_t start, std::int64_t end,
                      std::int64_t step) {
  const std::int64_t size = x.size(axis);
  if (size == 0) return x;
  step = std::clamp(step, -size, size);
  if (step >= 0) return x.slice(axis, start, end, step);
  start = std::clamp<std::int64_t>(start < 0 ? start + size : start, 0, size - 1);
  end = std::clamp<std::int64_t>(end < 0 ? end + size : end, -1, size - 1);
  return x.flip(axis).slice(axis, size - 1 - start, size - 1 - end, -step);
}

Kernel slice(NodeReader& node) {
  return [starts_of = node.list("starts", 1), ends_of = node.list("ends", 2),
          axes_of = node.list("axes", 3)](const Operands& in) {
    const Integers starts = starts_of(in);
    const Integers ends = ends_of(in);
    const Integers steps = in.has(4) ? in.integers(4) : Integers(starts.size(), 1);
    Integers axes = axes_of(in);
    if (axes.empty()) {
      axes.resize(starts.size());
      std::iota(axes.begin(), axes.end(), 0);
    }
    if (ends.size() != starts.size() || steps.size() != starts.size() || axes.size() != starts.size()) {
      throw Error("starts, ends, axes and steps differ in length");
    }
    at::Tensor result = in[0];
    for (std::size_t i = 0; i < starts.size(); ++i)
      result = slice_axis(result, axes[i], starts[i], ends[i], steps[i]);
    return Tensors{result};
  };
}

Kernel gather(NodeReader& node) {
  return [given = node.integer("axis", 0)](const Operands& in) {
    const std::int64_t axis = wrap_axis(given, in[0].dim());
    if (in[1].dim() == 0) return Tensors{in[0].select(axis, in[1].item().toLong())};
    const at::Tensor indices = in[1].flatten();
    const at::Tensor picked =
        in[0].index_select(axis, indices.where(indices.ge(0), indices.add(in[0].size(axis))));
    return Tensors{picked.unflatten(axis, in[1].sizes())};
  };
}

Kernel shape(NodeReader& node) {
  return [start = node.find<std::int64_t>("start"), end = node.find<std::int64_t>("end")](
             const Operands& in) { return Tensors{integer_list(in[0].sizes().vec()).slice(0, start, end)}; };
}

Kernel expand(NodeReader&) {
  return [](const Operands& in) {
    // Unlike LibTorch's, it broadcasts both ways.
    Integers extents = in.integers(1);
    if (std::ssize(extents) < in[0].dim()) extents.insert(extents.begin(), in[0].dim() - extents.size(), 1);
    std::replace(extents.end() - in[0].dim(), extents.end(), 1, -1);
    return Tensors{in[0].expand(extents)};
  };
}

Kernel constant_of_shape(NodeReader& node) {
  return [value = to_torch(node.find<Tensor>("value").value_or(Tensor::of_floats({1}, {0})))](
             const Operands& in) { return Tensors{value.reshape({}).expand(in.integers(0))}; };
}

// The even and the odd channels. Both it and its gradient stay in the channels-last layout.
Kernel deinterleave(NodeReader& node) {
  return [half = node.integers("half")](const Operands& in) {
    const at::Tensor image = in[0].reshape({-1, 2 * half.at(0), half.at(1), half.at(2)});
    Tensors halves = image.permute({0, 2, 3, 1}).unflatten(3, {-1, 2}).unbind(4);
    for (at::Tensor& part : halves) part = part.contiguous().permute({0, 3, 1, 2});
    return halves;
  };
}

}  // namespace

void add_shape_operators(OperatorTable& table) {
  table["Reshape"] = reshape;
  table["Flatten"] = flatten;
  table["Transpose"] = transpose;
  table["Squeeze"] = squeeze;
  table["Unsqueeze"] = unsqueeze;
  table["Split"] = split;
  table["Slice"] = slice;
  table["Gather"] = gather;
  table["Shape"] = shape;
  table["Expand"] = expand;
  table["ConstantOfShape"] = constant_of_shape;
  table["canopy.fused:Deinterleave"] = deinterleave;
  table["Concat"] = [](NodeReader& node) -> Kernel {
    return [axis = node.integer("axis")](const Operands& in) { return Tensors{at::cat(in.values, axis)}; };
  };
  table["Tile"] = [](NodeReader&) -> Kernel {
    return [](const Operands& in) { return Tensors{in[0].repeat(in.integers(1))}; };
  };
  table["Range"] = [](NodeReader&) -> Kernel {
    return [](const Operands& in) {
      return Tensors{at::arange(in[0].item(), in[1].item(), in[2].item(), in[0].options())};
    };
  };
}

}  // namespace canopy::libtorch
