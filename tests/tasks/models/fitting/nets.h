#pragma once

#include "tasks/models/fitting/fit.h"
#include "tasks/models/fitting/onnx_library.h"
#include "tests/tasks/models/tensors.h"

namespace canopy::test {

#define REQUIRE_OPSET(opset) \
  if (fitting::newest_opset() < (opset)) GTEST_SKIP() << "this build's ONNX library is older"

inline OperatorProfile profile(const std::string& text) {
  return read_profile(Yaml::parse(text, "target.yaml").value()).value();
}

// A generated graph, built node by node from its input `x`.
struct Net : ModelGraph {
  explicit Net(const Shape& shape, std::int64_t its_opset = 17) {
    opset = its_opset;
    add_input("x", shape);
  }

  std::string list(const Integers& values) {
    return add_constant(Tensor::of_integers({std::ssize(values)}, values));
  }
  std::string index(std::int64_t value) { return add_constant(Tensor::of_integers({}, {value})); }
  std::string number(float value) { return add_constant(Tensor::of_floats({}, {value})); }
  std::string random(const Shape& shape, float least = -0.5F, float most = 0.5F) {
    return add_constant(noise(shape, weights.size(), least, most));
  }
  std::string reshape(const std::string& x, const Integers& shape) {
    return add("Reshape", {x, list(shape)});
  }
  std::string slice(const std::string& x, std::int64_t axis, std::int64_t start, std::int64_t step,
                    std::int64_t end = INT64_MAX) {
    return add("Slice", {x, list({start}), list({end}), list({axis}), list({step})});
  }
  std::string conv(const std::string& x, std::int64_t from, std::int64_t to, std::int64_t side = 1,
                   std::int64_t groups = 1) {
    return add("Conv", {x, random({to, from / groups, side, side}), random({to})},
               {{"pads", Integers(4, side / 2)}, {"group", groups}});
  }
  std::string norm(const std::string& x, std::int64_t channels) {
    return add("BatchNormalization",
               {x, random({channels}), random({channels}), random({channels}), random({channels}, 0.1F, 2)},
               {{"epsilon", 0.01F}});
  }
  std::string dense(const std::string& x, std::int64_t from, std::int64_t to) {
    return add("Gemm", {x, random({to, from}), random({to})}, {{"transB", 1}});
  }

  Net& gives(const std::string& value) {
    add_output(value, {});
    return *this;
  }
};

inline std::string operators_of(const ModelGraph& graph) {
  std::string text;
  for (const ModelNode& node : graph.nodes) text += (text.empty() ? "" : " ") + node.op;
  return text;
}

// Also compares the two here, on another input, and after a way through a file.
inline FittedModel fit(const ModelGraph& graph, const std::string& target, const FitOptions& options = {}) {
  FittedModel fitted = fit_model(graph, profile(target), options).value();
  Shape shape = graph.inputs[0].shape;
  std::ranges::replace(shape, kFreeDimension, 5);
  const Tensor input = noise(shape, 77, -4, 4);
  const ModelGraph loaded = load_onnx(save_onnx(fitted.graph).value().text()).value();
  expect_close(run_on(default_engine(), loaded, input), run_on(default_engine(), graph, input));
  return fitted;
}

// The operators that the graph becomes, with a "!" for each fallback that is left.
inline std::string becomes(const ModelGraph& graph, const std::string& target) {
  const FittedModel fitted = fit(graph, target);
  return operators_of(fitted.graph) + std::string(fitted.remaining.size(), '!');
}

}  // namespace canopy::test
