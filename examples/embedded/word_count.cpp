// A program that embeds a node and runs a plain function as a task.

#include <iostream>
#include <iterator>
#include <sstream>

#include "orchestrator/node/node.h"
#include "tasks/graph_builder.h"

using namespace canopy;
using namespace canopy::literals;

namespace {

Value count_words(TaskContext& context) {
  std::istringstream text{std::string(context.inputs()[0].text())};
  return Value(std::to_string(std::distance(std::istream_iterator<std::string>(text), {})));
}

}  // namespace

int main() {
  NodeOptions options;
  options.kinds.add("count_words", count_words).value();
  const auto node = Node::start(std::move(options)).value();

  GraphBuilder builder;
  builder.deadline(1s).input("text").output("words");
  builder.task("words", "count_words").after("text");
  const auto graph = std::make_shared<const Graph>(builder.build(node->kinds()).value());

  const RunReport report = node->submit(graph, {{"text", Value("a tree of unlike machines")}}).value().get();
  if (report.outcome != Outcome::ok) {
    std::cerr << to_string(report.outcome) << ": " << report.reason << '\n';
    return 1;
  }
  std::cout << report.outputs[0].value.text() << " words, counted on " << report.tasks[0].pu << '\n';
}
