#include "tasks/models/weight_delta.h"

#include <gmock/gmock.h>

namespace canopy {
namespace {

using testing::HasSubstr;

Tensor filled(float value) { return Tensor::of_floats({1000}, std::vector(1000, value)); }

ModelGraph model(float frozen, float learnt, const std::string& integers) {
  ModelGraph graph;
  const std::string input = graph.add_input("x", {1000});
  graph.add_weight("integers", {DataType::i8, {4}, Value(integers)});
  const std::string scaled = graph.add("Mul", {input, graph.add_weight("frozen", filled(frozen))});
  graph.add_output(graph.add("Add", {scaled, graph.add_weight("learnt", filled(learnt))}), {1000});
  return graph;
}

TEST(WeightDelta, HoldsOnlyWhatChangedAndGivesTheSameModel) {
  const ModelGraph changed = model(1, 3, "abcX");
  const Value delta = make_delta(model(1, 2, "abcd"), changed).value();
  EXPECT_LT(delta.size(), 4200);
  EXPECT_EQ(save_onnx(apply_delta(model(1, 2, "abcd"), delta).value())->text(), save_onnx(changed)->text());
}

TEST(WeightDelta, FitsNoOtherModelAndShowsAnyDamage) {
  const ModelGraph base = model(1, 2, "abcd");
  const std::string delta(make_delta(base, model(1, 3, "abcd"))->text());
  EXPECT_THAT(apply_delta(model(5, 2, "abcd"), Value(delta)).error().what(), HasSubstr("another model"));
  for (std::size_t at = 0; at < delta.size(); at += 37) {
    std::string damaged = delta;
    damaged[at] ^= 1;
    EXPECT_FALSE(apply_delta(base, Value(damaged))) << at;
    EXPECT_FALSE(apply_delta(base, Value(delta.substr(0, at)))) << at;
  }
}

TEST(WeightDelta, CannotChangeTheGraph) {
  ModelGraph other = model(1, 2, "abcd");
  other.nodes.back().op = "Sub";
  EXPECT_THAT(make_delta(model(1, 2, "abcd"), other).error().what(), HasSubstr("differ in more than"));
}

}  // namespace
}  // namespace canopy
