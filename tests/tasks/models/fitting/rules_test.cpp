// Each rewrite alone, on generated graphs: where it applies, and where it must not.

#include "tests/tasks/models/fitting/nets.h"

namespace canopy {
namespace {

using test::becomes;
using test::Net;
using testing::HasSubstr;

const Shape kImage = {1, 4, 6, 8};
constexpr const char* kNoMean = "{unsupported: [ReduceMean]}";
constexpr const char* kNoStrides = "{limits: {strided_slice: false}}";

Net one(const std::string& op, Attributes attributes = {}, const Shape& shape = kImage,
        std::int64_t opset = 17) {
  Net net(shape, opset);
  return net.gives(net.add(op, {"x"}, std::move(attributes)));
}

Net mean(const Integers& axes, int keep, const Shape& shape = kImage) {
  return one("ReduceMean", {{"axes", axes}, {"keepdims", keep}}, shape);
}

Net pool(const std::string& op, std::int64_t side, std::int64_t stride, std::int64_t pad,
         Attributes more = {}) {
  more.insert(
      {{"kernel_shape", Integers(2, side)}, {"strides", Integers(2, stride)}, {"pads", Integers(4, pad)}});
  return one(op, more, {1, 2, 13, 26});
}

TEST(Reduction, BecomesPooling) {
  EXPECT_EQ(becomes(mean({2, 3}, 1), kNoMean), "AveragePool");
  EXPECT_EQ(becomes(mean({-1, -2}, 0), kNoMean), "AveragePool Reshape");
  EXPECT_EQ(becomes(mean({3}, 0, {-1, 4, 6, 8}), kNoMean), "AveragePool Reshape");
  EXPECT_EQ(becomes(one("GlobalAveragePool"), "{unsupported: GlobalAveragePool}"), "AveragePool");
  EXPECT_EQ(becomes(one("GlobalMaxPool"), "{unsupported: GlobalMaxPool}"), "MaxPool");
  EXPECT_EQ(becomes(one("ReduceMax", {{"axes", Integers{2}}}), "{unsupported: ReduceMax}"), "MaxPool");
}

TEST(Reduction, OverOtherNeighbouringAxesIsReshapedFirst) {
  for (const Net& net : {mean({1, 2}, 0, {-1, 4, 4, 20}), mean({1}, 1), mean({0, 1}, 1, {2, 3, 4}),
                         mean({-1}, 1, {2, 7}), one("ReduceMean", {{"keepdims", 0}})}) {
    EXPECT_EQ(becomes(net, kNoMean), "Reshape AveragePool Reshape");
  }
}

TEST(Reduction, TakesItsAxesFromAnInput) {
  REQUIRE_OPSET(18);
  Net net(kImage, 18);
  EXPECT_EQ(becomes(net.gives(net.add("ReduceMean", {"x", net.list({-1, -2})})), kNoMean), "AveragePool");
  EXPECT_EQ(becomes(one("ReduceMean", {{"noop_with_empty_axes", 1}}, kImage, 18), kNoMean), "ReduceMean!");
}

TEST(Reduction, OfAFreeSizeBecomesGlobalPooling) {
  const Net net = mean({2, 3}, 0, {-1, 4, -1, -1});
  EXPECT_EQ(becomes(net, kNoMean), "GlobalAveragePool Reshape");
  EXPECT_EQ(becomes(net, "{unsupported: [ReduceMean, GlobalAveragePool]}"), "ReduceMean!");
}

TEST(Reduction, StaysWhereItMust) {
  EXPECT_EQ(becomes(mean({2, 3}, 1), "{}"), "ReduceMean");
  EXPECT_EQ(becomes(mean({1, 3}, 1), kNoMean), "ReduceMean!");
  EXPECT_EQ(becomes(mean({2, 3}, 0), "{unsupported: [ReduceMean, Reshape]}"), "ReduceMean!");
}

TEST(Pooling, KeepsWithinTheLargestWindow) {
  const std::string small = "{limits: {max_pool_window: 5}}";
  EXPECT_EQ(becomes(pool("AveragePool", 6, 6, 0), small), "AveragePool AveragePool");
  EXPECT_EQ(becomes(pool("MaxPool", 12, 12, 0), small), "MaxPool MaxPool");
  EXPECT_EQ(becomes(pool("MaxPool", 13, 1, 6), small), "MaxPool MaxPool MaxPool");
  EXPECT_EQ(becomes(pool("AveragePool", 13, 13, 0), small), "Conv");
  EXPECT_EQ(becomes(pool("AveragePool", 7, 2, 3, {{"count_include_pad", 1}}), small), "Conv");
  EXPECT_EQ(becomes(pool("AveragePool", 7, 2, 3), small), "AveragePool!");
  EXPECT_EQ(becomes(pool("MaxPool", 6, 2, 0), small), "MaxPool!");
  EXPECT_EQ(becomes(pool("MaxPool", 6, 6, 0, {{"ceil_mode", 1}}), small), "MaxPool!");
}

TEST(Pad, OfZerosIsAbsorbed) {
  const auto padded = [](const std::string& op, float value) {
    Net net(kImage);
    const std::string x = net.add("Pad", {"x", net.list({0, 0, 1, 2, 0, 0, 0, 1}), net.number(value)});
    const Attributes window = {{"kernel_shape", Integers{3, 3}}};
    return net.gives(op == "Conv" ? net.add(op, {x, net.random({2, 4, 3, 3})}) : net.add(op, {x}, window));
  };
  EXPECT_EQ(becomes(padded("Conv", 0), "{unsupported: Pad}"), "Conv");
  EXPECT_EQ(becomes(padded("AveragePool", 0), "{unsupported: Pad}"), "AveragePool");
  EXPECT_EQ(becomes(padded("Conv", 1), "{unsupported: Pad}"), "Pad Conv!");
  EXPECT_EQ(becomes(padded("MaxPool", 0), "{unsupported: Pad}"), "Pad MaxPool!");
}

Net gathered_shuffle(const Integers& last_shape) {
  Net net(kImage, 11);
  const std::string x = net.reshape(
      net.add("Transpose", {net.reshape("x", {2, 2, 48})}, {{"perm", Integers{1, 0, 2}}}), last_shape);
  return net.gives(
      net.add("Sub", {net.add("Gather", {x, net.index(-1)}), net.add("Gather", {x, net.index(0)})}));
}

TEST(Shuffle, WithGathersBecomesASplit) {
  EXPECT_EQ(becomes(gathered_shuffle({2, -1, 2, 6, 8}), "{max_rank: 4}"), "Reshape Split Sub");
  EXPECT_EQ(becomes(gathered_shuffle({2, 1, 2, 6, 8}), "{unsupported: [Gather, Split]}"),
            "Reshape Slice Slice Sub");
  EXPECT_EQ(becomes(gathered_shuffle({2, 1, 2, 8, 6}), "{max_rank: 4}"),
            "Reshape Transpose Reshape Gather Gather Sub!!!");
}

TEST(Shuffle, InFiveDimensionsNeedsOnlyFour) {
  const auto shuffle = [](const Integers& order) {
    Net net({-1, 6, 4, 5});
    return net.gives(net.reshape(net.add("Transpose", {net.reshape("x", {0, 2, 3, 4, 5})}, {{"perm", order}}),
                                 {0, 6, 4, 5}));
  };
  EXPECT_EQ(becomes(shuffle({0, 2, 1, 3, 4}), "{max_rank: 4}"), "Reshape Transpose Reshape");
  EXPECT_EQ(becomes(shuffle({0, 3, 4, 1, 2}), "{max_rank: 3}"), "Reshape Transpose Reshape!!!");
  EXPECT_EQ(becomes(shuffle({0, 2, 1, 4, 3}), "{max_rank: 4}"), "Reshape Transpose Reshape!!!");
}

TEST(Slices, OfAFocusLayerBecomeOneConv) {
  Net net(kImage);
  std::vector<std::string> parts;
  for (const int corner : {0, 1, 2, 3})
    parts.push_back(net.slice(net.slice("x", 2, corner % 2, 2), 3, corner / 2, 2));
  net.gives(net.add("Concat", parts, {{"axis", 1}}));
  EXPECT_EQ(becomes(net, kNoStrides), "Conv");
  EXPECT_EQ(test::fit(net, "{unsupported: Conv, limits: {strided_slice: false}}").remaining.size(), 8);
  EXPECT_EQ(becomes(one("SpaceToDepth", {{"blocksize", 2}}), "{unsupported: SpaceToDepth}"), "Conv");
}

TEST(Slices, BecomeAConvForAnyStartStepAndEnd) {
  for (const std::int64_t axis : {1, -2, 3}) {
    for (const auto& [start, step, end] :
         {std::array{0, 2, 99}, {1, 2, 99}, {-5, 3, -1}, {2, 2, 3}, {0, 50, 99}}) {
      Net net({2, 5, 7, 8});
      EXPECT_EQ(becomes(net.gives(net.slice("x", axis, start, step, end)), kNoStrides), "Conv");
    }
  }
  Net backwards(kImage);
  EXPECT_EQ(becomes(backwards.gives(backwards.slice("x", 2, -1, -2, 0)), kNoStrides), "Slice!");
  Net batch({4, 2, 3, 3});
  EXPECT_EQ(becomes(batch.gives(batch.slice("x", 0, 0, 2)), kNoStrides), "Slice!");
}

TEST(Flatten, BecomesAReshape) {
  EXPECT_EQ(becomes(one("Flatten", {{"axis", 2}}), "{unsupported: Flatten}"), "Reshape");
  EXPECT_EQ(becomes(one("Flatten", {}, {-1, 4, -1}), "{unsupported: Flatten}"), "Flatten!");
}

TEST(Activation, BecomesWhateverTheTargetHas) {
  EXPECT_EQ(becomes(one("HardSwish"), "{unsupported: HardSwish}"), "HardSigmoid Mul");
  EXPECT_EQ(becomes(one("HardSwish"), "{supported: [Add, Clip, Mul]}"), "Mul Add Clip Mul");
  EXPECT_EQ(becomes(one("HardSwish"), "{supported: [Add, Min, Mul, Relu]}"), "Mul Add Relu Min Mul");
  EXPECT_EQ(becomes(one("HardSwish"), "{supported: [Add, Mul]}"), "HardSwish!");
  EXPECT_EQ(becomes(one("HardSigmoid", {{"beta", 0.3F}}, kImage, 9), "{unsupported: HardSigmoid}"),
            "Mul Add Clip");
  EXPECT_EQ(becomes(one("Clip", {{"min", -1.0F}, {"max", 2.0F}}, kImage, 9), "{unsupported: Clip}"),
            "Max Min");
  EXPECT_EQ(becomes(one("LeakyRelu", {{"alpha", 1.5F}}), "{unsupported: LeakyRelu}"), "Relu Sub Mul Add");
  EXPECT_EQ(becomes(one("Neg"), "{unsupported: Neg}"), "Mul");
  Net net(kImage);
  EXPECT_EQ(becomes(net.gives(net.add("PRelu", {"x", net.random({4, 1, 1})})), "{unsupported: PRelu}"),
            "Relu Sub Mul Add");
}

TEST(Activation, OfRecentOpsetsBecomesPrimitives) {
  REQUIRE_OPSET(20);
  REQUIRE_ONNXRUNTIME();
  EXPECT_EQ(becomes(one("Mish", {}, kImage, 18), "{unsupported: Mish}"), "Softplus Tanh Mul");
  EXPECT_EQ(becomes(one("Gelu", {}, kImage, 20), "{unsupported: Gelu}"), "Mul Erf Mul Add Mul");
  EXPECT_THAT(becomes(one("Gelu", {{"approximate", "tanh"}}, kImage, 20), "{unsupported: Gelu}"),
              testing::EndsWith("Tanh Mul Add Mul"));
}

TEST(Division, ByAConstantBecomesAProduct) {
  const auto divided = [](float by) {
    Net net(kImage);
    return net.gives(net.add("Tanh", {net.add("Div", {"x", net.number(by)})}));
  };
  EXPECT_EQ(becomes(divided(6), "{unsupported: Div}"), "Mul Tanh");
  EXPECT_EQ(becomes(divided(0), "{unsupported: Div}"), "Div Tanh!");
}

TEST(BatchNorm, IsFoldedIntoTheLayerBeforeIt) {
  Net conv(kImage);
  EXPECT_EQ(becomes(conv.gives(conv.norm(conv.conv("x", 4, 6, 3, 2), 6)), "{}"), "Conv");
  Net dense({2, 5});
  EXPECT_EQ(becomes(dense.gives(dense.norm(dense.dense("x", 5, 3), 3)), "{}"), "Gemm");
  Net plain({2, 3});
  EXPECT_EQ(becomes(plain.gives(plain.norm(plain.add("Gemm", {"x", plain.random({3, 3})}), 3)), "{}"),
            "Gemm");
  REQUIRE_ONNXRUNTIME();
  Net up(kImage);
  EXPECT_EQ(becomes(up.gives(up.norm(up.add("ConvTranspose", {"x", up.random({4, 4, 2, 2})}), 4)), "{}"),
            "ConvTranspose");
}

TEST(BatchNorm, LeavesSharedValuesAndWeightsAsTheyAre) {
  Net net(kImage);
  const std::string x = net.conv("x", 4, 4);
  net.gives(net.add("Add", {net.norm(x, 4), x}));
  EXPECT_EQ(becomes(net, "{}"), "Conv BatchNormalization Add");
  EXPECT_EQ(becomes(net, "{unsupported: BatchNormalization}"), "Conv Mul Add Add");
  Net tied(kImage);
  const std::string weight = tied.random({4, 4, 1, 1});
  EXPECT_EQ(
      becomes(tied.gives(tied.add("Conv", {tied.norm(tied.add("Conv", {"x", weight}), 4), weight})), "{}"),
      "Conv Conv");
}

TEST(Tidying, FoldsConstantsAndFixedShapes) {
  const auto flattened = [](const Shape& shape) {
    Net net(shape);
    const std::string batch = net.add("Gather", {net.add("Shape", {"x"}), net.list({0})});
    const std::string x =
        net.add("Reshape", {"x", net.add("Concat", {batch, net.list({192})}, {{"axis", 0}})});
    return net.gives(net.add("Mul", {x, net.add("Sqrt", {net.add("Add", {net.number(1), net.number(2)})})}));
  };
  EXPECT_EQ(becomes(flattened(kImage), "{}"), "Reshape Mul");
  EXPECT_EQ(becomes(flattened({-1, 4, 6, 8}), "{}"), "Reshape Mul");
}

TEST(Tidying, DoesNotSwellTheFile) {
  Net net({1});
  net.gives(net.add("Add", {"x", net.add("Expand", {net.number(1), net.list({300'000})})}));
  EXPECT_EQ(test::operators_of(fit_model(net, {}).value().graph), "Expand Add");
}

TEST(Tidying, RemovesTrainingOnlyAndDeadNodesAndKeepsTheOutputsName) {
  Net net(kImage);
  net.conv("x", 4, 4);
  const std::string last = net.add(
      "Identity", {net.add("Dropout", {net.add("Relu", {net.add("Identity", {"x"})}), net.number(0.5F)})});
  const FittedModel fitted = test::fit(net.gives(last), "{}");
  EXPECT_EQ(test::operators_of(fitted.graph), "Relu");
  EXPECT_EQ(fitted.graph.outputs[0].name, last);
  EXPECT_TRUE(fitted.graph.weights.empty());
  EXPECT_EQ(becomes(one("Identity"), "{}"), "Identity");
}

TEST(Opset, IsConvertedUpAndDown) {
  const FittedModel up = test::fit(one("Clip", {{"max", 1.0F}}, kImage, 9), "{opset: [13, 17]}");
  EXPECT_EQ(up.graph.opset, 13);
  EXPECT_EQ(up.graph.nodes.at(0).inputs.size(), 3);

  Net net(kImage);
  std::string x = net.add("HardSwish", {net.add("Relu", {net.conv("x", 4, 4)})});
  x = net.add("Resize", {x, "", net.add_constant(Tensor::of_floats({4}, {1, 1, 2, 2}))});
  x = net.add("Reshape", {x, net.list({1, 4, -1})}, {{"allowzero", 1}});
  const FittedModel down =
      test::fit(net.gives(net.add("Softmax", {net.add("Squeeze", {x, net.list({0})})})), "{opset: 11}");
  EXPECT_EQ(down.graph.opset, 11);
  EXPECT_EQ(test::operators_of(down.graph), "Conv Relu HardSigmoid Mul Resize Reshape Squeeze Softmax");
  EXPECT_TRUE(down.remaining.empty());
}

TEST(Opset, Before18HasOnlyEqualSplits) {
  REQUIRE_OPSET(18);
  const auto halved = [](std::int64_t extent) {
    Net net({2, extent}, 18);
    net.nodes.push_back({"Split", {"x"}, {"a", "b"}, {{"axis", -1}, {"num_outputs", 2}}});
    net.nodes.push_back({"Split", {"a"}, {"c", "d"}, {{"num_outputs", 2}}});
    return net.gives("c");
  };
  EXPECT_EQ(becomes(halved(6), "{opset: 11}"), "Split Split");
  EXPECT_EQ(becomes(halved(5), "{opset: 17}"), "Split Split!");
}

TEST(Opset, ThatCannotBeReachedIsNamed) {
  const FittedModel fitted = test::fit(one("Softmax", {{"axis", 1}}), "{opset: 12}");
  EXPECT_EQ(fitted.graph.opset, 17);
  ASSERT_EQ(fitted.remaining.size(), 1);
  EXPECT_THAT(fitted.remaining[0].reason, HasSubstr("(Softmax) is not over the last axis"));
}

TEST(Batch, IsFreedOnRequest) {
  Net net(kImage);
  const std::string x = net.add("Resize", {net.conv("x", 4, 2), "", "", net.list({1, 2, 12, 16})});
  net.gives(net.reshape(net.reshape(net.reshape(x, {1, 2, -1}), {2, 192}), {1, 384}));
  EXPECT_EQ(test::fit(net, "{}").graph.inputs[0].shape[0], 1);
  const ModelGraph freed =
      load_onnx(save_onnx(test::fit(net, "{}", {.free_batch = true}).graph).value().text()).value();
  EXPECT_EQ(freed.outputs[0].shape, (Shape{kFreeDimension, 384}));
  EXPECT_EQ(freed.inputs[0].dimension_names.at(0), "batch");
  const Tensor batch = test::noise({7, 4, 6, 8}, 1);
  test::expect_close(test::run_on(default_engine(), freed, batch).item(6),
                     test::run_on(default_engine(), net, batch.item(6)));
}

TEST(Batch, IsNotFreedIfItemsWouldMix) {
  Net net(kImage);
  net.gives(net.add("Add", {"x", net.add("ReduceMean", {"x"})}));
  EXPECT_THAT(test::error_of(fit_model(net, {}, {.free_batch = true})), HasSubstr("beyond the tolerance"));
}

}  // namespace
}  // namespace canopy
