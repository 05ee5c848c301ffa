// Profiles, what falls back, the comparison, and whole networks.

#include "base/files.h"
#include "tests/tasks/models/fitting/nets.h"

namespace canopy {
namespace {

using test::error_of;
using test::Net;
using test::profile;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kStrict = "{unsupported: [ReduceMean], max_rank: 4, limits: {strided_slice: false}}";

std::string complaint(const std::string& text) {
  return error_of(read_profile(Yaml::parse(text, "p.yaml").value()));
}

std::vector<std::string> reasons(const ModelGraph& graph, const OperatorProfile& target) {
  std::vector<std::string> lines;
  for (const Fallback& fallback : find_fallbacks(graph, target).value())
    lines.push_back(fallback.op + ": " + fallback.reason);
  return lines;
}

TEST(Profile, NamesThePlaceAndTheCauseOfAMistake) {
  EXPECT_EQ(complaint("unsupported:\n  - Relu\n  - Reducemean\n"),
            "p.yaml:3:5: 'Reducemean' is not an ONNX operator; did you mean 'ReduceMean'?");
  EXPECT_THAT(complaint("{unsuported: [Relu]}"), HasSubstr("did you mean 'unsupported'?"));
  EXPECT_THAT(complaint("{supported: [Relu], unsupported: [Add]}"), HasSubstr("not both"));
  EXPECT_THAT(complaint("{supported: []}"), HasSubstr("empty list"));
  EXPECT_THAT(complaint("{opset: [13, 11]}"), HasSubstr("from 13"));
  EXPECT_THAT(complaint("{opset: [11, 12, 13]}"), HasSubstr("[oldest, newest]"));
  EXPECT_THAT(complaint("{precisions: [fp16]}"), HasSubstr("float16"));
  EXPECT_THAT(complaint("{limits: {strided_slice: 2}}"), HasSubstr("true or false"));
  EXPECT_THAT(complaint("{format: 2}"), HasSubstr("format 1"));
  EXPECT_THAT(complaint("[ReduceMean]"), HasSubstr("such as {unsupported"));
  EXPECT_THAT(error_of(load_profile("tflit")), HasSubstr("did you mean 'tflite'?"));
}

TEST(Profile, ThoseBuiltInAreValid) {
  EXPECT_THAT(builtin_profile_names(),
              testing::UnorderedElementsAre("libtorch", "onnxruntime", "qnn", "tensorrt-dla", "tflite"));
  for (const char* name : {"qnn", "tensorrt-dla", "tflite"})
    EXPECT_TRUE(load_profile(name).value().supported->contains("Conv"));
}

TEST(Fallbacks, GiveTheReasonForEachLimit) {
  Net net({-1, 2, 8, 8});
  std::string x = net.add("MaxPool", {net.slice("x", 2, 0, 2)}, {{"kernel_shape", Integers{1, 5}}});
  x = net.add("Resize", {x, "", net.add_constant(Tensor::of_floats({4}, {1, 1, 2, 2}))});
  net.gives(net.add("Cast", {net.reshape(net.add("MatMul", {x, x}), {0, 2, 1, 1, 64})}, {{"to", 7}}));
  const auto under = [&](const std::string& text) { return reasons(net, profile(text)); };
  EXPECT_THAT(under("{}"), IsEmpty());
  EXPECT_THAT(under("{unsupported: Cast}"), ElementsAre("Cast: the target has no Cast"));
  EXPECT_THAT(under("{supported: [Slice, MaxPool, Resize, Reshape, Cast]}"),
              ElementsAre("MatMul: the target has no MatMul"));
  EXPECT_THAT(under("{opset: 13}"), ElementsAre(": its opset is 17, and the target's newest is 13"));
  EXPECT_THAT(under("{max_rank: 4}"),
              ElementsAre(HasSubstr("[?,2,1,1,64], of rank above 4"), HasSubstr("Cast")));
  EXPECT_THAT(under("{precisions: float32}"), ElementsAre(HasSubstr("is int64")));
  EXPECT_THAT(under("{limits: {strided_slice: false}}"), ElementsAre(HasSubstr("Slice: its steps are [2]")));
  EXPECT_THAT(under("{limits: {free_dimensions: false}}"), ElementsAre(HasSubstr("input 'x' is [?,2,8,8]")));
  EXPECT_THAT(under("{limits: {computed_weights: false}}"),
              ElementsAre(HasSubstr("MatMul: its second operand")));
  EXPECT_THAT(under("{limits: {max_extent: 63}}"),
              ElementsAre(HasSubstr("extent above 63"), HasSubstr("Cast")));
  EXPECT_THAT(under("{limits: {max_pool_window: 4}}"), ElementsAre(HasSubstr("window 1x5")));
  EXPECT_THAT(under("{limits: {resize_modes: linear}}"), ElementsAre(HasSubstr("no nearest resizing")));
}

TEST(Fallbacks, OfAnEngineComeFromTheEngine) {
  REQUIRE_ONNXRUNTIME();
  if (!has_engine(EngineKind::libtorch)) GTEST_SKIP() << "this build has no LibTorch";
  Net net({1, 2, 4, 4});
  const std::string x =
      net.add("Resize", {net.conv("x", 2, 2), "", net.add_constant(Tensor::of_floats({4}, {1, 1, 2, 2}))},
              {{"mode", "cubic"}});
  net.gives(net.add("SpaceToDepth", {x}, {{"blocksize", 2}}));
  EXPECT_THAT(reasons(net, load_profile("libtorch").value()),
              ElementsAre("Resize: mode 'cubic' is not supported on LibTorch",
                          "SpaceToDepth: this operator is not supported on LibTorch"));
  EXPECT_THAT(reasons(net, load_profile("onnxruntime").value()), IsEmpty());
  EXPECT_EQ(test::becomes(net, "{engine: libtorch}"), "Conv Resize Conv!");

  Net doubles({1, 2, 4, 4});
  doubles.gives(doubles.add("GlobalMaxPool", {doubles.add("Cast", {"x"}, {{"to", 11}})}));
  EXPECT_THAT(reasons(doubles, load_profile("onnxruntime").value()),
              ElementsAre(HasSubstr("GlobalMaxPool: ")));
}

TEST(Fallbacks, AreNotSoughtInAMalformedGraph) {
  Net net({1, 2, 4, 4});
  EXPECT_THAT(error_of(find_fallbacks(net.gives(net.add("Conv", {"x"})), {})),
              HasSubstr("not a valid ONNX model"));
}

TEST(Comparison, FindsSmallChangesAlsoInSmallOutputs) {
  const auto scaled = [](float factor) {
    Net net({1, 50});
    return net.gives(net.add("Mul", {"x", net.number(factor)}));
  };
  EXPECT_EQ(compare_models(scaled(1), scaled(1)).value(), 0);
  EXPECT_NEAR(compare_models(scaled(1), scaled(1.00005F)).value(), 1.5e-4, 1e-5);
  EXPECT_THAT(error_of(compare_models(scaled(1), scaled(1.0002F))), HasSubstr("beyond the tolerance"));
  EXPECT_THAT(error_of(compare_models(scaled(1e-9F), scaled(2e-9F))), HasSubstr("beyond the tolerance"));
  EXPECT_THAT(error_of(compare_models(scaled(1), scaled(NAN))), HasSubstr("beyond the tolerance"));
  EXPECT_THAT(error_of(compare_models(scaled(NAN), scaled(NAN))), HasSubstr("not a number"));
}

TEST(Comparison, DrawsEachChannelFromItsRange) {
  const auto after = [](const std::string& op) {
    Net net({1, 2, 4, 4});
    return net.gives(net.add(op, {net.slice("x", 1, 1, 1)}));
  };
  EXPECT_TRUE(compare_models(after("Relu"), after("Abs"), {{{-1, 1}, {0, 255}}}));
  EXPECT_FALSE(compare_models(after("Relu"), after("Abs"), {{{0, 255}, {-1, 1}}}));
}

// Generated miniatures with the patterns of torchvision's classifiers. PyTorch's older exporter pools with
// GlobalAveragePool and Flatten, and its newer one with ReduceMean and Reshape.
class Classifiers : public testing::TestWithParam<bool> {
 protected:
  std::string pooled(const std::string& x) {
    return GetParam() ? net.add("ReduceMean", {x}, {{"axes", Integers{-1, -2}}})
                      : net.add("GlobalAveragePool", {x});
  }
  std::string features(const std::string& x) {
    return GetParam() ? net.reshape(pooled(x), {1, 8}) : net.add("Flatten", {pooled(x)});
  }
  std::string layer(const std::string& x, int from, int to, int side, int groups = 1) {
    return net.norm(net.conv(x, from, to, side, groups), to);
  }
  std::string relu(const std::string& x) { return net.add("Relu", {x}); }

  void expect_fits(const std::string& output) {
    net.gives(output);
    for (const char* target : {kStrict,
                               "{supported: [Add, AveragePool, Clip, Concat, Conv, Gemm, MaxPool, Mul, Relu, "
                               "Reshape], opset: 11}"}) {
      const FittedModel fitted = test::fit(net, target, {.free_batch = target == kStrict});
      EXPECT_THAT(fitted.remaining, IsEmpty());
      EXPECT_LE(fitted.difference, 1e-4);
      EXPECT_THAT(test::operators_of(fitted.graph),
                  testing::Not(testing::ContainsRegex("ReduceMean|BatchNorm|Dropout")));
    }
  }

  Net net{{1, 3, 14, 14}};
};

TEST_P(Classifiers, ResNet) {
  const std::string x =
      net.add("MaxPool", {relu(layer("x", 3, 8, 7))},
              {{"kernel_shape", Integers{3, 3}}, {"strides", Integers{2, 2}}, {"pads", Integers(4, 1)}});
  expect_fits(net.dense(features(relu(net.add("Add", {layer(relu(layer(x, 8, 8, 3)), 8, 8, 3), x}))), 8, 5));
}

TEST_P(Classifiers, MobileNetV2) {
  const auto relu6 = [&](const std::string& x) { return net.add("Clip", {x, net.number(0), net.number(6)}); };
  const std::string x = relu6(layer("x", 3, 8, 3));
  const std::string block = layer(relu6(layer(relu6(layer(x, 8, 24, 1)), 24, 24, 3, 24)), 24, 8, 1);
  expect_fits(net.dense(net.add("Dropout", {features(net.add("Add", {x, block}))}), 8, 5));
}

TEST_P(Classifiers, MobileNetV3) {
  const std::string x =
      net.add("HardSwish", {layer(net.add("HardSwish", {layer("x", 3, 8, 3)}), 8, 8, 5, 8)});
  const std::string gate =
      net.add("HardSigmoid", {net.conv(relu(net.conv(pooled(x), 8, 4)), 4, 8)}, {{"alpha", 1.0F / 6}});
  expect_fits(net.dense(net.add("HardSwish", {net.dense(features(net.add("Mul", {gate, x})), 8, 6)}), 6, 5));
}

TEST_P(Classifiers, SqueezeNet) {
  std::string x = net.add("MaxPool", {relu(net.conv("x", 3, 8, 3))},
                          {{"kernel_shape", Integers{3, 3}}, {"strides", Integers{2, 2}}, {"ceil_mode", 1}});
  x = relu(net.conv(x, 8, 4));
  x = net.add("Concat", {relu(net.conv(x, 4, 6)), relu(net.conv(x, 4, 6, 3))}, {{"axis", 1}});
  expect_fits(features(relu(net.conv(net.add("Dropout", {x}), 12, 8))));
}

INSTANTIATE_TEST_SUITE_P(BothExporters, Classifiers, testing::Bool());

TEST(SharedDetectors, FitAStrictProfileWithAFreeBatch) {
  REQUIRE_SHARED_DATA();
  REQUIRE_ONNXRUNTIME();
  struct Case {
    const char* file;
    float brightest;
    std::size_t fallbacks;
  };
  for (const auto& [file, brightest, fallbacks] :
       {Case{"fastestdet_352.onnx", 1, 39}, {"yolox_nano_416.onnx", 255, 8}}) {
    SCOPED_TRACE(file);
    const ModelGraph original =
        load_onnx(read_file(test::shared_data() / "vision/models" / file, 1 << 24).value()).value();
    EXPECT_EQ(reasons(original, profile(kStrict)).size(), fallbacks);
    const FittedModel fitted = fit_model(original, profile(kStrict), {true, {{{0, brightest}}}}).value();
    EXPECT_THAT(fitted.remaining, IsEmpty());
    EXPECT_LE(fitted.difference, 1e-4);
    const ModelGraph stored = load_onnx(save_onnx(fitted.graph).value().text()).value();
    EXPECT_NO_THROW(fitting::check_fully(stored));
    EXPECT_THAT(test::operators_of(stored), testing::Not(testing::ContainsRegex("Slice|Gather")));
  }
}

}  // namespace
}  // namespace canopy
