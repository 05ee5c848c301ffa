#include <algorithm>
#include <numeric>

#include "tasks/models/compression/compress.h"
#include "tasks/models/compression/histogram.h"
#include "tasks/models/compression/integers.h"
#include "tasks/models/compression/training_form.h"
#include "tasks/models/rewrites.h"
#include "tasks/models/trainer.h"
#include "tests/tasks/models/fitting/nets.h"

namespace canopy::test {
namespace {

using compression::integer_tensor;
using compression::integers_of;
using testing::HasSubstr;

Tensor frame(std::size_t number) { return noise({1, 3, 12, 12}, 100 + number); }
Tensor unseen() { return frame(99); }

// A residual branch, a depthwise layer, a pool, and a Concat.
ModelGraph branching() {
  Net net({1, 3, 12, 12});
  const std::string stem = net.add("Relu", {net.conv("x", 3, 32, 3)});
  const std::string inner = net.conv(net.add("Relu", {net.conv(stem, 32, 48)}), 48, 48, 3, 48);
  const std::string sum = net.add("Relu", {net.add("Add", {stem, net.conv(inner, 48, 32)})});
  const std::string pooled =
      net.add("MaxPool", {sum}, {{"kernel_shape", Integers{3, 3}}, {"pads", Integers(4, 1)}});
  const std::string joined = net.add("Concat", {sum, pooled}, {{"axis", 1}});
  net.add_output(net.conv(net.add("Relu", {net.conv(joined, 64, 16, 3)}), 16, 4), {1, 4, 12, 12});
  return net;
}

Result<ModelGraph> try_to_compress(const ModelGraph& graph, std::string_view how,
                                   const std::string& target = "{}") {
  return compress_model(graph, parse_compression(how).value(), {32, frame}, profile(target));
}

ModelGraph compressed(const ModelGraph& graph, std::string_view how, const std::string& target = "{}") {
  return load_onnx(save_onnx(try_to_compress(graph, how, target).value()).value().text()).value();
}

// Relative to the spread of `expected`.
double error_of(const Tensor& actual, const Tensor& expected) {
  const auto values = expected.floats();
  const double mean = std::reduce(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  double wrong = 0;
  double all = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    wrong += std::pow(actual.floats()[i] - values[i], 2);
    all += std::pow(values[i] - mean, 2);
  }
  return std::sqrt(wrong / all);
}

double error_of(const ModelGraph& changed, const ModelGraph& original, EngineKind engine = default_engine()) {
  return error_of(run_on(engine, changed, unseen()), run_on(engine, original, unseen()));
}

std::vector<float> kernels_of(const ModelGraph& graph) {
  std::vector<float> all;
  const ModelGraph plain = float_form(graph);
  for (const ModelNode& node : plain.nodes) {
    if (node.is("Conv"))
      std::ranges::copy(plain.weights.at(node.inputs[1]).floats(), std::back_inserter(all));
  }
  return all;
}

std::vector<bool> zeros_of(const ModelGraph& graph) {
  std::vector<bool> zeros;
  std::ranges::transform(kernels_of(graph), std::back_inserter(zeros),
                         [](float weight) { return weight == 0; });
  return zeros;
}

// Of each quantised kernel, from the smallest.
std::multiset<std::int64_t> greatest_weights(const ModelGraph& graph) {
  std::multiset<std::int64_t> found;
  for (const auto& [name, tensor] : graph.weights) {
    if (tensor.type != DataType::i8 || tensor.shape.size() != 4) continue;
    const auto [least, most] = std::ranges::minmax(integers_of(tensor));
    found.insert(std::max(-least, most));
  }
  return found;
}

// Trains towards the outputs of `teacher` with their sign changed, which needs every layer to move.
ModelGraph retrained(ModelGraph graph, const ModelGraph& teacher, int frozen_layers = 0) {
  const auto trainer = make_trainer(graph, {.input_of = frame, .frozen_layers = frozen_layers}).value();
  const Tensor wanted = run_on(default_engine(), teacher, frame(0));
  const std::size_t example = 0;
  for (int step = 0; step < 25; ++step) {
    const Tensor output = trainer->forward({&example, 1}).value();
    std::vector<float> gradient(output.floats().size());
    std::ranges::transform(output.floats(), wanted.floats(), gradient.begin(), std::plus());
    trainer->step(Tensor::of_floats(output.shape, gradient), 0.01).value();
  }
  for (auto& [name, weight] : trainer->weights()) graph.weights.at(name) = std::move(weight);
  // What was trained is what is stored.
  const Tensor stored = run_on(default_engine(), graph, frame(0));
  EXPECT_LT(error_of(stored, trainer->forward({&example, 1}).value()), 0.1);
  EXPECT_GT(error_of(stored, wanted), 0.7);
  return graph;
}

TEST(Compression, IsNamedAndRecorded) {
  EXPECT_EQ(parse_compression("int8+prune50").value(), (Compression{.pruned = 50, .bits = 8}));
  EXPECT_EQ(parse_compression("int4+sparse30+prune5").value().name(), "prune5+sparse30+int4");
  for (const char* bad :
       {"", "int", "int3", "int16", "int8+", "int8+int4", "prune0", "prune-5", "prune50%", "half"})
    EXPECT_FALSE(parse_compression(bad)) << bad;

  ModelGraph graph = branching();
  EXPECT_FALSE(compression_of(graph).any());
  record_compression(graph, {.sparse = 70});
  EXPECT_EQ(compression_of(graph).name(), "sparse70");
  graph.metadata.at("canopy.compression") = "2 sparse70";
  EXPECT_THROW(compression_of(graph), Error);
}

TEST(QuantisedOperators, RoundHalfToEvenAndSaturateAlongAnAxis) {
  Net net({2, 4});
  const std::vector<std::string> grid = {net.add_constant(Tensor::of_floats({2}, {1, 0.5F})),
                                         net.add_constant(integer_tensor(DataType::i8, {2}, {1, -100}))};
  const std::string levels = net.add("QuantizeLinear", {"x", grid[0], grid[1]}, {{"axis", -2}});
  net.gives(net.add("DequantizeLinear", {levels, grid[0], grid[1]}, {{"axis", 0}}));
  const Tensor input = Tensor::of_floats({2, 4}, {0.5F, 1.5F, -2.5F, 1000, 0.75F, -20, 100, 200});
  expect_close(run_on(EngineKind::libtorch, net, input),
               Tensor::of_floats({2, 4}, {0, 2, -2, 126, 1, -14, 100, 113.5F}), 0);
  net.nodes[0].attributes["block_size"] = 2;
  EXPECT_THAT(make_engine(net, {EngineKind::libtorch}).error().what(),
              HasSubstr("(QuantizeLinear): block_size"));
}

TEST(Calibration, ClipsARareValueButNotACommonOne) {
  const auto most_with = [](std::size_t outliers) {
    compression::Histogram histogram;
    const Tensor usual = noise({1'000'000}, 1, 0, 1);
    histogram.add(usual.floats());
    histogram.add(std::vector<float>(outliers, 4));
    EXPECT_EQ(histogram.best_range().least, 0);
    return histogram.best_range().most;
  };
  EXPECT_LT(most_with(1), 3);
  EXPECT_EQ(most_with(1000), 4);
}

TEST(Quantisation, StaysCloseOnBothEngines) {
  const ModelGraph original = branching();
  const ModelGraph small = compressed(original, "int8");
  EXPECT_LT(error_of(small, original), 0.04);
  EXPECT_LT(
      error_of(run_on(EngineKind::libtorch, small, unseen()), run_on(default_engine(), small, unseen())),
      0.01);
  EXPECT_EQ(greatest_weights(small).size(), 5);
  EXPECT_EQ(count_layers(small), count_layers(original));
  EXPECT_LT(save_onnx(small).value().size(), save_onnx(original).value().size() / 2);
  EXPECT_LT(error_of(float_form(small), original), 0.02);
}

TEST(Quantisation, RespectsTheTarget) {
  const ModelGraph original = branching();
  const auto refusal = [&](const std::string& target) {
    return std::string(try_to_compress(original, "int8", target).error().what());
  };
  EXPECT_THAT(refusal("{precisions: [float32, float16]}"), HasSubstr("without int8"));
  EXPECT_THAT(refusal("{opset: 12}"), HasSubstr("opset 13"));

  const std::string signed_only = "{precisions: [float32, int8], limits: {computed_weights: false}}";
  const ModelGraph small = compressed(original, "int8", signed_only);
  EXPECT_LT(error_of(small, original), 0.04);
  EXPECT_TRUE(find_fallbacks(small, profile(signed_only)).value().empty());
  EXPECT_FALSE(find_fallbacks(compressed(original, "int8"), profile(signed_only)).value().empty());

  // The last layer stays in float only where the target has it.
  const std::string no_float = "{precisions: [int8]}";
  EXPECT_FALSE(find_fallbacks(small, profile(no_float)).value().empty());
  const ModelGraph whole = compressed(original, "int6", no_float);
  EXPECT_TRUE(find_fallbacks(whole, profile(no_float)).value().empty());
  EXPECT_LT(error_of(whole, original), 0.1);
  EXPECT_EQ(greatest_weights(retrained(whole, original)),
            (std::multiset<std::int64_t>{31, 31, 31, 31, 31, 127}));
}

TEST(Quantisation, RefusesWhatWouldGoWrong) {
  ModelGraph graph = branching();
  EXPECT_THAT(try_to_compress(compressed(graph, "int8"), "int4").error().what(), HasSubstr("already int8"));
  EXPECT_THAT(try_to_compress(graph, "sparse50+int4").error().what(), HasSubstr("needs 8 bits"));
  graph.add_weight(graph.nodes[0].inputs[2], Tensor::of_floats({32}, std::vector(32, INFINITY)));
  for (const char* how : {"int8", "prune30", "sparse30"})
    EXPECT_THAT(try_to_compress(graph, how).error().what(), HasSubstr("not finite"));
}

TEST(Quantisation, KeepsItsBitsThroughRetraining) {
  const ModelGraph original = branching();
  for (const auto& [how, most] : {std::pair("int8", 127), {"int6", 31}, {"int4", 7}}) {
    const ModelGraph before = compressed(original, how);
    const ModelGraph after = retrained(before, original);
    const std::multiset<std::int64_t> expected = {most, most, most, most, 127};
    EXPECT_EQ(greatest_weights(before), expected);
    EXPECT_EQ(greatest_weights(after), expected);
    EXPECT_EQ(compression_of(after).name(), how);
    for (const auto& [name, weight] : before.weights) {
      if (weight.shape.size() != 4) continue;
      EXPECT_NE(weight.data.text(), after.weights.at(name).data.text()) << name;
    }
  }
}

TEST(Quantisation, FreezesTheSameLayersAsInFloat) {
  const ModelGraph original = branching();
  const ModelGraph before = compressed(original, "int8");
  const ModelGraph after = retrained(before, original, 2);
  int layer = 0;
  for (const Layer& one : layers_of(before)) {
    EXPECT_EQ(before.weights.at(one.weights[0]).data.text() == after.weights.at(one.weights[0]).data.text(),
              layer < 2);
    ++layer;
  }
  EXPECT_EQ(layer, 6);
}

TEST(Quantisation, OfAnotherToolIsRetrainedOrRefused) {
  Net net({1, 3, 12, 12});
  const std::string step = net.number(0.01F);
  const std::string zero = net.add_constant(integer_tensor(DataType::i8, {}, {3}));
  const std::string levels = net.add("QuantizeLinear", {net.random({4, 3, 1, 1}), step, zero});
  net.gives(net.add("Conv", {"x", net.add("DequantizeLinear", {levels, step, zero})}));
  EXPECT_EQ(compression_of(retrained(net, net)).bits, 8);
  net.nodes[1].inputs[1] = net.number(0.02F);
  EXPECT_THAT(make_trainer(net, {.input_of = frame}).error().what(), HasSubstr("cannot be retrained"));
}

TEST(Compression, SparesAClassBranchThatIsJoinedToBoxesWithAFurtherLayer) {
  // As in YOLOv8's head.
  Net net({1, 3, 12, 12});
  const std::string stem = net.add("Relu", {net.conv("x", 3, 32, 3)});
  const std::string classes = net.conv(stem, 32, 4);
  const std::string kernel = net.nodes.back().inputs[1];
  const std::string both = net.add("Concat", {net.conv(stem, 32, 8), classes}, {{"axis", 1}});
  const std::string boxes = net.conv(net.slice(both, 1, 0, 1, 8), 8, 4);
  net.add_output(net.add("Concat", {boxes, net.slice(both, 1, 8, 1)}, {{"axis", 1}}), {1, 8, 12, 12});
  EXPECT_LT(std::ranges::count(compressed(net, "sparse30").weights.at(kernel).floats(), 0), 64);
  EXPECT_EQ(greatest_weights(compressed(net, "int8")).size(), 1);
}

TEST(Pruning, LosesNothingWithChannelsThatOthersImply) {
  // The 32 channels are made of three without an activation between.
  Net net({1, 3, 12, 12});
  const std::string wide = net.add("Add", {net.conv("x", 3, 32), net.conv("x", 3, 32)});
  const std::string twice = net.add("Concat", {wide, "x", wide}, {{"axis", 1}});
  net.add_output(net.conv(twice, 67, 4), {1, 4, 12, 12});
  const ModelGraph pruned = compressed(net, "prune70");
  EXPECT_EQ(compression_of(pruned).name(), "prune70");
  EXPECT_EQ(kernels_of(pruned).size(), 2 * 8 * 3 + 19 * 4);
  EXPECT_LT(error_of(pruned, net), 0.03);
}

TEST(Pruning, RemovesTheShareThatWasAskedFor) {
  const ModelGraph original = branching();
  for (const std::size_t percent : {30, 50, 70}) {
    const ModelGraph pruned = compressed(original, fmt::format("prune{}", percent));
    EXPECT_LE(100 * kernels_of(pruned).size(), (100 - percent) * kernels_of(original).size());
    EXPECT_LT(error_of(pruned, original), 0.7) << percent;
    EXPECT_EQ(kernels_of(retrained(pruned, original)).size(), kernels_of(pruned).size());
  }
}

TEST(Pruning, SetsWeightsToZeroWhereChannelsMustStay) {
  Net net({1, 3, 12, 12});
  const std::string turned =
      net.add("Transpose", {net.conv("x", 3, 24, 3)}, {{"perm", Integers{0, 1, 3, 2}}});
  net.add_output(net.conv(turned, 24, 4), {1, 4, 12, 12});
  const ModelGraph pruned = compressed(net, "prune50");
  EXPECT_EQ(compression_of(pruned).name(), "sparse50");
  EXPECT_EQ(2 * std::ranges::count(kernels_of(pruned), 0), kernels_of(net).size());
}

TEST(Sparsity, CostsLessThanDroppingTheSmallestWeights) {
  const ModelGraph original = branching();
  ModelGraph plain = original;
  for (auto& [name, tensor] : plain.weights) {
    if (tensor.shape.size() != 4) continue;
    std::vector<float> values(tensor.floats().begin(), tensor.floats().end());
    std::ranges::replace_if(values, [](float value) { return std::abs(value) < 0.25F; }, 0);
    tensor = Tensor::of_floats(tensor.shape, values);
  }
  EXPECT_LT(error_of(compressed(original, "sparse50"), original), 0.6 * error_of(plain, original));
}

TEST(Sparsity, KeepsItsZerosThroughRetraining) {
  const ModelGraph original = branching();
  for (const char* how : {"sparse70", "sparse70+int8"}) {
    const ModelGraph before = compressed(original, how);
    const std::vector<float> weights = kernels_of(before);
    EXPECT_NEAR(std::ranges::count(weights, 0), 0.7 * weights.size(), 1);
    EXPECT_EQ(zeros_of(retrained(before, original)), zeros_of(before));
  }
}

}  // namespace
}  // namespace canopy::test
