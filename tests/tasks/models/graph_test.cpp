// The graph and its file, batches, and the trainer.

#include <filesystem>

#include "tasks/models/trainer.h"
#include "tests/tasks/models/tensors.h"

namespace canopy {
namespace {

using test::error_of;
using test::expect_close;
using test::noise;
using test::run_on;
using testing::ElementsAre;
using testing::HasSubstr;

std::string conv(ModelGraph& graph, const std::string& input, const std::string& name, const Shape& shape,
                 Attributes attributes = {}) {
  const std::string weight = graph.add_weight(name, noise(shape, graph.weights.size(), -0.4F, 0.4F));
  const std::string bias = graph.add_weight(name + ".bias", noise({shape[0]}, graph.weights.size()));
  return graph.add("Conv", {input, weight, bias}, std::move(attributes));
}

std::string reshape(ModelGraph& graph, const std::string& input, const Integers& shape) {
  return graph.add("Reshape", {input, graph.add_constant(Tensor::of_integers({std::ssize(shape)}, shape))});
}

// A small ShuffleNet as PyTorch exports it, with a batch of one and the size in its Reshapes.
ModelGraph shuffle_net() {
  ModelGraph graph;
  std::string x = graph.add_input("image", {1, 3, 6, 8});
  x = graph.add("Tanh", {conv(graph, x, "stem", {8, 3, 3, 3}, {{"pads", Integers{1, 1, 1, 1}}})});
  x = graph.add("Transpose", {reshape(graph, x, {4, 2, 48})}, {{"perm", Integers{1, 0, 2}}});
  x = reshape(graph, x, {2, -1, 4, 6, 8});
  const std::string odd = graph.add("Gather", {x, graph.add_constant(Tensor::of_integers({}, {1}))});
  const std::string even = graph.add("Gather", {x, graph.add_constant(Tensor::of_integers({}, {0}))});
  x = conv(graph, odd, "wide", {4, 1, 5, 3}, {{"group", 4}, {"pads", Integers{2, 1, 2, 1}}});
  x = conv(graph, graph.add("Concat", {even, x}, {{"axis", 1}}), "last", {2, 8, 1, 1});
  graph.add_output(reshape(graph, x, {1, 2, -1}), {1, 2, 48});
  return graph;
}

void expect_batch_equals_items(const ModelGraph& graph, const Tensor& batch) {
  const Tensor together = run_on(EngineKind::libtorch, graph, batch);
  for (std::int64_t i = 0; i < batch.shape[0]; ++i) {
    expect_close(together.item(i), run_on(default_engine(), graph, batch.item(i)));
  }
}

TEST(ModelFile, KeepsTheGraphThroughSavingAndLoading) {
  ModelGraph graph = shuffle_net();
  graph.metadata["author"] = "someone";
  const Value file = save_onnx(graph).value();
  const ModelGraph loaded = load_onnx(file.text()).value();
  EXPECT_EQ(loaded.metadata, graph.metadata);
  EXPECT_EQ(loaded.parameter_count(), 216 + 8 + 60 + 4 + 16 + 2);
  EXPECT_EQ(save_onnx(loaded).value().text(), file.text());
  const Tensor input = noise({1, 3, 6, 8}, 1);
  expect_close(run_on(default_engine(), loaded, input), run_on(EngineKind::libtorch, graph, input));
}

TEST(ModelFile, HoldsConstantNodesAsWeights) {
  ModelGraph graph;
  const std::string two = graph.add("Constant", {}, {{"value_float", 2.0F}});
  graph.add_output(graph.add("Mul", {graph.add_input("x", {2}), two}), {2});
  const ModelGraph loaded = load_onnx(save_onnx(graph).value().text()).value();
  expect_close(run_on(EngineKind::libtorch, loaded, Tensor::of_floats({2}, {1, 3})),
               Tensor::of_floats({2}, {2, 6}));
}

TEST(ModelFile, IsRefusedWhereverItIsCut) {
  const Value file = save_onnx(shuffle_net()).value();
  for (std::size_t size = 0; size < file.size(); ++size)
    ASSERT_FALSE(load_onnx(file.text().substr(0, size))) << size;
}

TEST(ModelFile, SurvivesDamagedBytes) {
  const Value file = save_onnx(shuffle_net()).value();
  const Tensor input = noise({1, 3, 6, 8}, 1);
  int refused = 0;
  for (std::size_t at = 0; at < file.size(); ++at) {
    std::string damaged(file.text());
    damaged[at] = static_cast<char>(damaged[at] ^ 5);
    if (!attempt([&] { return run_on(EngineKind::libtorch, load_onnx(damaged).value(), input); })) ++refused;
  }
  EXPECT_GT(refused, 500);
}

TEST(ModelGraph, NamesWhatIsWrong) {
  ModelGraph graph = shuffle_net();
  graph.weights["wide"].shape = {4, 1, 5, 5};
  EXPECT_EQ(error_of(graph.check()), "weight 'wide': 240 bytes do not fit the shape [4,1,5,5]");
  graph.weights.erase("wide");
  EXPECT_THAT(error_of(graph.check()), HasSubstr("(Conv) reads 'wide', which nothing before it defines"));
}

TEST(ModelGraph, TakesAnotherSizeThoughItsShufflesHoldTheOldOne) {
  ModelGraph graph = shuffle_net();
  const Tensor input = noise({1, 3, 6, 8}, 1);
  const Tensor before = run_on(default_engine(), graph, input);
  graph.set_input_size(10, 4).value();
  EXPECT_THAT(run_on(default_engine(), graph, noise({1, 3, 4, 10}, 1)).shape, ElementsAre(1, 2, 40));
  graph.set_input_size(8, 6).value();
  expect_close(run_on(default_engine(), graph, input), before);
}

TEST(LibTorchEngine, TakesAnyBatchSize) { expect_batch_equals_items(shuffle_net(), noise({3, 3, 6, 8}, 1)); }

TEST(LibTorchEngine, KeepsItemsApartInAGraphThatWouldMixThem) {
  ModelGraph graph;
  const std::string x = graph.add_input("x", {1, 5});
  graph.add_output(graph.add("Sub", {x, graph.add("ReduceMean", {x})}), {1, 5});
  expect_batch_equals_items(graph, noise({3, 5}, 1));
}

TEST(Engines, RefuseAnInputOfAnotherShape) {
  const Tensor input = noise({1, 3, 8, 6}, 1);
  for (const EngineKind kind : {default_engine(), EngineKind::libtorch}) {
    EXPECT_THAT(error_of(make_engine(shuffle_net(), {kind}).value()->run({&input, 1})), HasSubstr("image"));
  }
}

TEST(Engines, GivenOneCoreStartNoThread) {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  ModelGraph graph = shuffle_net();
  graph.set_input_size(256, 256).value();
  run_on(EngineKind::libtorch, graph, noise({2, 3, 256, 256}, 1));
  run_on(default_engine(), graph, noise({1, 3, 256, 256}, 1));
  EXPECT_EQ(threads(), 1);
}

class Training : public testing::Test {
 protected:
  static Tensor input_of(std::size_t example) { return noise({1, 3, 6, 8}, example); }

  std::unique_ptr<Trainer> make(int frozen_layers, ByteCount cache_limit = 1 << 20) {
    const auto counted = [this](std::size_t example) { return ++inputs_made_, input_of(example); };
    return make_trainer(graph_, {counted, frozen_layers, cache_limit}).value();
  }

  // The loss is the output's dot product with slopes_.
  void step(Trainer& trainer) {
    trainer.forward(batch_).value();
    trainer.step(slopes_, 1e-3).value();
  }

  double loss(const ModelGraph& graph) const {
    double sum = 0;
    for (std::int64_t i = 0; i < 2; ++i) {
      const Tensor output = run_on(EngineKind::libtorch, graph, input_of(batch_[i]));
      for (std::size_t j = 0; j < 96; ++j) sum += output.floats()[j] * slopes_.item(i).floats()[j];
    }
    return sum;
  }

  ModelGraph graph_ = shuffle_net();
  std::vector<std::size_t> batch_ = {5, 2};
  Tensor slopes_ = noise({2, 2, 48}, 9);
  int inputs_made_ = 0;
};

// Adam's first step moves each weight by the learning rate, against its gradient.
TEST_F(Training, MovesEveryWeightAgainstItsMeasuredSlope) {
  const auto trainer = make(0);
  step(*trainer);
  const double base = loss(graph_);
  int compared = 0;
  for (const auto& [name, after] : trainer->weights()) {
    const Tensor& before = graph_.weights.at(name);
    for (std::size_t i = 0; i < before.floats().size(); ++i) {
      std::vector<float> nudged(before.floats().begin(), before.floats().end());
      nudged[i] += 1e-3F;
      ModelGraph changed = graph_;
      changed.weights[name] = Tensor::of_floats(before.shape, nudged);
      const double slope = (loss(changed) - base) / 1e-3;
      if (std::abs(slope) < 0.05) continue;
      ++compared;
      ASSERT_NEAR(after.floats()[i] - before.floats()[i], slope > 0 ? -1e-3 : 1e-3, 1e-5) << name << " " << i;
    }
  }
  EXPECT_GT(compared, 250);
}

TEST_F(Training, ComputesFrozenLayersOnceIfThereIsRoom) {
  const auto cached = make(-1);
  for (int i = 0; i < 3; ++i) step(*cached);
  EXPECT_EQ(inputs_made_, 2);
  EXPECT_THAT(cached->weights(), ElementsAre(testing::Key("last"), testing::Key("last.bias")));

  const auto uncached = make(2, 0);
  for (int i = 0; i < 3; ++i) step(*uncached);
  EXPECT_EQ(inputs_made_, 2 + 6);
  EXPECT_EQ(uncached->state(), cached->state());
}

TEST_F(Training, RefusesToFreezeEverything) {
  EXPECT_THAT(error_of(make_trainer(graph_, {input_of, 3})), HasSubstr("leaves none of the model's 3"));
}

TEST_F(Training, IsUnharmedByAGradientThatIsNotFinite) {
  const auto trainer = make(0);
  const std::string before = trainer->state();
  trainer->forward(batch_).value();
  EXPECT_THAT(error_of(trainer->step(Tensor::of_floats({2, 2, 48}, std::vector<float>(192, NAN)), 1e-3)),
              HasSubstr("diverged"));
  EXPECT_EQ(trainer->state(), before);
}

}  // namespace
}  // namespace canopy
