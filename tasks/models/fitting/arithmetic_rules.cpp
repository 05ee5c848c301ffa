// Activations and normalisations, written with simpler operators. All are for float32.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "tasks/models/fitting/surgery.h"

namespace canopy::fitting {
namespace {

template <void (*Propose)(Patch&, const std::string& x)>
void on_floats(Patch& patch) {
  if (patch.view.is_float(patch.node.inputs[0])) Propose(patch, patch.node.inputs[0]);
}

std::string with(Patch& patch, const std::string& op, const std::string& x, float number) {
  return patch.add(op, {x, patch.number(number)});
}

void hard_swish(Patch& patch, const std::string& x) {
  patch.define(patch.add("Mul", {x, patch.add("HardSigmoid", {x}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}})}));
}

void hard_sigmoid(Patch& patch, const std::string& x) {
  const std::string scaled = with(patch, "Mul", x, patch.node.attribute_or("alpha", 0.2F));
  const std::string line = with(patch, "Add", scaled, patch.node.attribute_or("beta", 0.5F));
  patch.define(patch.opset() < 11 ? patch.add("Clip", {line}, {{"min", 0.0F}, {"max", 1.0F}})
                                  : patch.add("Clip", {line, patch.number(0), patch.number(1)}));
}

void clip(Patch& patch, const std::string& x) {
  constexpr float kNoBound = std::numeric_limits<float>::max();
  const auto least = patch.view.number(patch.node, "min", 1, -kNoBound);
  const auto most = patch.view.number(patch.node, "max", 2, kNoBound);
  // Before opset 8, Max and Min do not broadcast.
  if (!least || !most || patch.opset() < 8) return;
  const std::string raised = *least == 0 ? patch.add("Relu", {x}) : with(patch, "Max", x, *least);
  patch.define(*most >= kNoBound ? raised : with(patch, "Min", raised, *most));
}

void leaky_relu(Patch& patch, const std::string& x) {
  const std::string slope =
      patch.node.is("PRelu") ? patch.node.inputs[1] : patch.number(patch.node.attribute_or("alpha", 0.01F));
  const std::string positive = patch.add("Relu", {x});
  const std::string negative = patch.add("Sub", {x, positive});
  patch.define(patch.add("Add", {positive, patch.add("Mul", {negative, slope})}));
}

void mish(Patch& patch, const std::string& x) {
  patch.define(patch.add("Mul", {x, patch.add("Tanh", {patch.add("Softplus", {x})})}));
}

void gelu(Patch& patch, const std::string& x) {
  std::string step;  // from -1 to 1
  if (patch.node.attribute_or<std::string>("approximate", "none") == "tanh") {
    const std::string cube = patch.add("Mul", {x, patch.add("Mul", {x, x})});
    const std::string sum = patch.add("Add", {x, with(patch, "Mul", cube, 0.044715F)});
    step = patch.add("Tanh", {with(patch, "Mul", sum, std::sqrt(2 / std::numbers::pi_v<float>))});
  } else {
    step = patch.add("Erf", {with(patch, "Mul", x, 1 / std::numbers::sqrt2_v<float>)});
  }
  const std::string half = with(patch, "Mul", x, 0.5F);
  patch.define(patch.add("Mul", {half, with(patch, "Add", step, 1)}));
}

void negation(Patch& patch, const std::string& x) { patch.define(with(patch, "Mul", x, -1)); }

void division(Patch& patch, const std::string& x) {
  const Tensor* divisor = patch.view.constant(patch.node.inputs[1]);
  if (divisor == nullptr) return;
  std::vector<float> factors;
  for (const float value : divisor->floats()) {
    if (!std::isnormal(value) || !std::isnormal(1 / value)) return;
    factors.push_back(1 / value);
  }
  patch.define(patch.add("Mul", {x, patch.constant(Tensor::of_floats(divisor->shape, std::move(factors)))}));
}

// For each channel, x * scale + shift.
struct Affine {
  std::vector<float> scale;
  std::vector<float> shift;
};

const Tensor* float_constant(const GraphView& view, const std::string& value) {
  return view.is_float(value) ? view.constant(value) : nullptr;
}

// Nothing unless the node uses stored statistics, one of each for a channel.
std::optional<Affine> affine_of(const GraphView& view, const ModelNode& norm) {
  if (norm.outputs.size() != 1 || norm.attribute_or<std::int64_t>("training_mode", 0) != 0)
    return std::nullopt;
  std::vector<std::span<const float>> parts;  // scale, bias, mean, variance
  for (std::size_t i = 1; i <= 4; ++i) {
    const Tensor* part = float_constant(view, norm.inputs.at(i));
    if (part == nullptr || part->shape.size() != 1 || part->shape != view.shape(norm.inputs[1]))
      return std::nullopt;
    parts.push_back(part->floats());
  }
  const double epsilon = norm.attribute_or("epsilon", 1e-5F);
  Affine affine;
  for (std::size_t channel = 0; channel < parts[0].size(); ++channel) {
    const double scale = parts[0][channel] / std::sqrt(parts[3][channel] + epsilon);
    affine.scale.push_back(static_cast<float>(scale));
    affine.shift.push_back(static_cast<float>(parts[1][channel] - parts[2][channel] * scale));
  }
  return affine;
}

// The axis of a layer's weight that runs over its output's channels, if one does.
std::optional<std::size_t> channel_axis(const ModelNode& layer) {
  if (layer.is("Conv")) return 0;
  if (layer.is("ConvTranspose") && layer.attribute_or<std::int64_t>("group", 1) == 1) return 1;
  if (layer.is("Gemm") && layer.attribute_or("beta", 1.0F) == 1)
    return layer.attribute_or<std::int64_t>("transB", 0) != 0 ? 0 : 1;
  return std::nullopt;
}

void fold_into(Patch& patch, const ModelNode& layer, Affine affine) {
  const auto channels = std::ssize(affine.scale);
  const auto axis = channel_axis(layer);
  const Tensor* weight = float_constant(patch.view, layer.inputs[1]);
  if (!axis || weight == nullptr || weight->shape.size() < 2 || weight->shape[*axis] != channels) return;
  if (has_input(layer, 2)) {
    const Tensor* bias = float_constant(patch.view, layer.inputs[2]);
    if (bias == nullptr || bias->shape != Shape{channels}) return;
    for (std::int64_t i = 0; i < channels; ++i) affine.shift[i] += bias->floats()[i] * affine.scale[i];
  }
  const std::int64_t run = element_count({weight->shape.begin() + *axis + 1, weight->shape.end()});
  std::vector<float> scaled(weight->floats().begin(), weight->floats().end());
  for (std::int64_t i = 0; i < std::ssize(scaled); ++i) scaled[i] *= affine.scale[i / run % channels];
  patch.define(
      patch.add(layer.op,
                {layer.inputs[0], patch.constant(Tensor::of_floats(weight->shape, std::move(scaled))),
                 patch.constant(Tensor::of_floats({channels}, std::move(affine.shift)))},
                layer.attributes));
}

void fold_batch_norm(Patch& patch, const std::string& x) {
  // With another reader, the layer would be computed twice.
  if (patch.view.readers(x).size() != 1 || patch.view.is_output(x)) return;
  const auto affine = affine_of(patch.view, patch.node);
  for (const char* op : {"Conv", "ConvTranspose", "Gemm"}) {
    if (const ModelNode* layer = patch.view.producer(x, op); layer != nullptr && affine)
      fold_into(patch, *layer, *affine);
  }
}

void batch_norm(Patch& patch, const std::string& x) {
  const auto affine = affine_of(patch.view, patch.node);
  const std::size_t rank = patch.view.shape(x).size();
  if (!affine || rank < 2) return;
  Shape per_channel(rank, 1);
  per_channel[1] = std::ssize(affine->scale);
  const std::string scaled =
      patch.add("Mul", {x, patch.constant(Tensor::of_floats(per_channel, affine->scale))});
  patch.define(patch.add("Add", {scaled, patch.constant(Tensor::of_floats(per_channel, affine->shift))}));
}

}  // namespace

Rules arithmetic_rules() {
  return {
      {"batch norm folded", {"BatchNormalization"}, on_floats<fold_batch_norm>, false},
      {"batch norm to Mul and Add", {"BatchNormalization"}, on_floats<batch_norm>},
      {"HardSwish to HardSigmoid and Mul", {"HardSwish"}, on_floats<hard_swish>},
      {"HardSigmoid to Clip", {"HardSigmoid"}, on_floats<hard_sigmoid>},
      {"Clip to Max and Min", {"Clip"}, on_floats<clip>},
      {"leaky activation to Relu", {"LeakyRelu", "PRelu"}, on_floats<leaky_relu>},
      {"Mish to Softplus and Tanh", {"Mish"}, on_floats<mish>},
      {"Gelu to Erf or Tanh", {"Gelu"}, on_floats<gelu>},
      {"Neg to Mul", {"Neg"}, on_floats<negation>},
      {"Div to Mul", {"Div"}, on_floats<division>},
  };
}

}  // namespace canopy::fitting
