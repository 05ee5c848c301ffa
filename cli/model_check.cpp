#include <fmt/ranges.h>

#include "base/json.h"
#include "cli/model_commands.h"
#include "cli/model_fit.h"
#include "tasks/models/model_graph.h"
#include "tasks/models/rewrites.h"

namespace canopy::cli {
namespace {

struct Arguments {
  DetectorArguments detector;
  std::string target;
  bool json = false;
};

int check_target(const Arguments& arguments) {
  const OperatorProfile target = load_profile(arguments.target).value();
  const AnyModel model = read_any_model(arguments.detector.card);
  const std::vector<Fallback> fallbacks = about(model, find_fallbacks(model.graph, target));
  const std::size_t nodes = model.graph.nodes.size();
  if (arguments.json) {
    fmt::print(R"({{"file": {}, "target": {}, "nodes": {}, "fallbacks": {}}})"
               "\n",
               json_string(model.file), json_string(arguments.target), nodes, fallbacks_json(fallbacks));
  } else if (fallbacks.empty()) {
    fmt::print("all {} nodes run on {}\n", nodes, printable(arguments.target));
  } else {
    const auto count = std::ranges::count_if(fallbacks, [](const Fallback& one) { return !one.op.empty(); });
    fmt::print("on {}, {}{} of {} nodes would fall back to the CPU:\n{}", printable(arguments.target),
               fallbacks[0].op.empty() ? "the model would be refused, and " : "", count, nodes,
               fallbacks_text(fallbacks));
  }
  return fallbacks.empty() ? kAllWell : kSomeRunNotOk;
}

int check(const Arguments& arguments) {
  if (!arguments.target.empty()) return check_target(arguments);
  const DetectorModel model = read_model(arguments.detector.card).value();
  const Detector detector = Detector::load(model, arguments.detector.engine_options()).value();
  const ModelGraph graph = load_onnx(model.onnx.text()).value();
  const auto [width, height] = detector.input_size();

  std::vector<std::string> outputs(detector.setup().outputs.size());
  std::ranges::transform(detector.setup().outputs, outputs.begin(), format_shape);
  std::map<std::string, int> counts;
  for (const ModelNode& node : graph.nodes) ++counts[node.op];
  std::vector<std::string> operators;
  operators.reserve(counts.size());
  for (const auto& [op, count] : counts) {
    operators.push_back(fmt::format("{} {}", arguments.json ? json_string(op) + ":" : printable(op), count));
  }

  if (arguments.json) {
    fmt::print(
        R"({{"file": {}, "bytes": {}, "opset": {}, "parameters": {}, "layers": {}, "input": [1,3,{},{}], )"
        R"("outputs": [{}], "engine": "{}", "operators": {{{}}}, "card": {}}})"
        "\n",
        json_string(model.name), model.onnx.size(), graph.opset, graph.parameter_count(), count_layers(graph),
        height, width, fmt::join(outputs, ", "), engine_name(detector.engine()), fmt::join(operators, ", "),
        card_json(model.card));
    return kAllWell;
  }
  fmt::print("file       {} ({}, opset {})\n", printable(model.name), format_size(model.onnx.size()),
             graph.opset);
  fmt::print("head       {}, {} labels\n", model.card.head, model.card.labels.size());
  fmt::print("input      {}x{}\n", width, height);
  fmt::print("outputs    {}\n", fmt::join(outputs, " "));
  fmt::print("weights    {} in {} layers\n", graph.parameter_count(), count_layers(graph));
  fmt::print("operators  {}\n", fmt::join(operators, ", "));
  fmt::print("runs on    {}\n", engine_name(detector.engine()));
  return kAllWell;
}

}  // namespace

Command model_check_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {"check", "Loads a model, runs it once and says what it is; or lists what a target cannot run",
          arguments->detector.around(
              {{"--target", &arguments->target, target_help()}, {"--json", &arguments->json, "Print JSON"}}),
          [arguments] { return check(*arguments); }};
}

}  // namespace canopy::cli
