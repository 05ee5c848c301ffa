#pragma once

#include <cmath>
#include <random>

#include "tasks/models/engine.h"
#include "tasks/models/model_graph.h"
#include "tests/support/support.h"

namespace canopy::test {

inline Tensor noise(const Shape& shape, unsigned seed, float least = -1, float most = 1) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> draw(least, most);
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = draw(random);
  return Tensor::of_floats(shape, std::move(values));
}

inline Tensor run_on(EngineKind kind, const ModelGraph& graph, const Tensor& input) {
  return make_engine(graph, {kind}).value()->run({&input, 1}).value().at(0);
}

// The tolerance is relative for numbers above one.
inline void expect_close(const Tensor& actual, const Tensor& expected, float tolerance = 1e-4F) {
  ASSERT_EQ(actual.shape, expected.shape);
  const auto ours = actual.floats();
  const auto theirs = expected.floats();
  for (std::size_t i = 0; i < ours.size(); ++i) {
    ASSERT_NEAR(ours[i], theirs[i], tolerance * std::max(1.0F, std::abs(theirs[i]))) << "at element " << i;
  }
}

#define REQUIRE_ONNXRUNTIME() \
  if (!has_engine(EngineKind::onnxruntime)) GTEST_SKIP() << "this build has no ONNX Runtime"

}  // namespace canopy::test
