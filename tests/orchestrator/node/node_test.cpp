#include "orchestrator/node/node.h"

#include <atomic>
#include <future>
#include <thread>

#include "tasks/graph_file.h"
#include "tests/support/support.h"

namespace canopy {
namespace {

using testing::HasSubstr;

class EmbeddedNode : public testing::Test {
 protected:
  EmbeddedNode() {
    NodeOptions options;
    const auto add = [&](const char* name, std::function<Value(TaskContext&)> function) {
      options.kinds.add(name, std::move(function)).value();
    };
    add("join", [](TaskContext& context) {
      std::string joined;
      for (const Value& input : context.inputs()) joined += input.text();
      return Value(joined + context.task().id);
    });
    add("tensor", [](TaskContext&) { return Value(std::string(24, '\0'), {ElementType::f32, {2, 3}}); });
    add("throw", [](TaskContext&) -> Value { throw std::runtime_error("out of cheese"); });
    add("linger", [this](TaskContext& context) {
      lingering = true;
      while (!context.cancelled()) std::this_thread::yield();
      return Value();
    });
    node = Node::start(std::move(options)).value();
  }

  std::shared_ptr<const Graph> graph(const std::string& text) const {
    return std::make_shared<const Graph>(
        read_graph(Yaml::parse(text, "graph").value(), node->kinds()).value());
  }

  std::atomic<bool> lingering = false;
  std::unique_ptr<Node> node;
};

TEST_F(EmbeddedNode, PassesValuesInOrderWithOrWithoutADeadline) {
  for (const std::string deadline : {"deadline: 60s\n", ""}) {
    const auto diamond = graph(deadline + R"(
inputs: [x]
outputs: [d, t]
tasks:
  - {id: d, kind: join, after: [c, b]}
  - {id: a, kind: join, after: x}
  - {id: b, kind: join, after: a}
  - {id: c, kind: join, after: a}
  - {id: t, kind: tensor}
)");
    const RunReport report = node->submit(diamond, {{"x", Value("-")}})->get();
    ASSERT_EQ(report.outcome, Outcome::ok) << report.reason;
    EXPECT_EQ(report.outputs.at(0).value.text(), "-ac-abd");
    EXPECT_EQ(report.outputs.at(1).value.layout(), (Layout{ElementType::f32, {2, 3}}));
    EXPECT_THAT(test::error_of(node->submit(diamond)), HasSubstr("input 'x' was not given"));
  }
}

TEST_F(EmbeddedNode, AnExceptionFailsItsRunAlone) {
  EXPECT_EQ(node->submit(graph("tasks: [{id: t, kind: throw}]"))->get().reason,
            "task 't' failed on local: out of cheese");
  EXPECT_EQ(node->submit(graph("tasks: [{id: t, kind: noop}]"))->get().outcome, Outcome::ok);
}

TEST(Nesting, ATaskThatSubmitsItselfForEverEndsInARefusal) {
  const std::string text = "{deadline: 60s, tasks: [{id: t, kind: again, time: 1ms}]}";
  std::atomic<int> starts = 0;
  std::promise<std::string> warning;
  NodeOptions options;
  options.kinds
      .add("again",
           [&](TaskContext& context) {
             ++starts;
             context.submit(text, {}).value();
             return Value();
           })
      .value();
  options.log = [&](bool, std::string_view line) {
    if (line.find("which a task submitted") != std::string_view::npos) warning.set_value(std::string(line));
  };
  const auto node = Node::start(std::move(options)).value();
  const Graph graph = read_graph(Yaml::parse(text, "graph").value(), node->kinds()).value();
  EXPECT_EQ(node->submit(std::make_shared<const Graph>(graph))->get().outcome, Outcome::ok);
  EXPECT_THAT(warning.get_future().get(), HasSubstr("refused: graphs that tasks submit may nest 16 deep"));
  EXPECT_EQ(starts, 17);
}

TEST_F(EmbeddedNode, ServesManyThreads) {
  const std::array graphs = {graph("{deadline: 60s, tasks: [{id: t, kind: noop}]}"),
                             graph("tasks: [{id: t, kind: join}]")};
  std::atomic<int> ok = 0;
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      std::vector<PendingRun> reports;
      std::generate_n(std::back_inserter(reports), 500,
                      [&] { return node->submit(graphs.at(i % 2)).value(); });
      for (auto& report : reports) ok += report.get().outcome == Outcome::ok ? 1 : 0;
    });
  }
  threads.clear();
  EXPECT_EQ(ok, 2000);
}

// After short jobs a submission is left to their executor, which here may be in a long job or asleep.
TEST_F(EmbeddedNode, LosesNoSubmissionThatItLeavesToAnExecutor) {
  const auto empty = graph("{deadline: 1h, tasks: [{id: t, kind: noop}]}");
  const auto endless = graph("{deadline: 1h, tasks: [{id: t, kind: linger}]}");
  for (int round = 0; round < 40; ++round) {
    for (int i = 0; i < 20; ++i) ASSERT_EQ(node->submit(empty)->get().outcome, Outcome::ok);
    std::promise<Outcome> outcome;
    const auto handle =
        node->submit(endless, {}, [&](RunReport&& report) { outcome.set_value(report.outcome); });
    node->cancel(*handle);
    ASSERT_EQ(outcome.get_future().get(), Outcome::cancelled);
  }
}

TEST_F(EmbeddedNode, CancelsOnRequestAndWhenItEnds) {
  const auto endless = graph("{deadline: 1h, tasks: [{id: t, kind: linger}]}");
  std::promise<RunReport> first;
  const auto handle =
      node->submit(endless, {}, [&](RunReport&& report) { first.set_value(std::move(report)); });
  while (!lingering) std::this_thread::yield();
  node->cancel(*handle);
  EXPECT_EQ(first.get_future().get().outcome, Outcome::cancelled);

  auto second = node->submit(graph("tasks: [{id: t, kind: linger}]")).value();
  EXPECT_FALSE(second.wait_for(std::chrono::milliseconds(1)));
  node.reset();
  EXPECT_EQ(second.get().reason, "local is shutting down");
}

}  // namespace
}  // namespace canopy
