#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>

#include "base/json.h"
#include "cli/argument_checks.h"
#include "cli/model/any_model.h"
#include "cli/model/commands.h"
#include "cli/printing.h"
#include "tasks/models/compression/compression.h"
#include "tasks/models/fitting/fallback_work.h"
#include "tasks/models/model_graph.h"
#include "tasks/models/rewrites.h"

namespace canopy::cli {
namespace {

struct Arguments {
  DetectorArguments detector;
  std::string target;
  bool json = false;
};

// The CPU time of one run on zeros, if the model can be run so.
std::optional<Duration> time_on_cpu(const ModelGraph& graph, const EngineOptions& options) {
  const Result<Duration> time = attempt([&] {
    std::vector<Tensor> inputs;
    inputs.reserve(graph.inputs.size());
    for (const ModelPort& port : graph.inputs) {
      const auto count = static_cast<ByteCount>(element_count(port.shape));
      if (count > kLargestValue / sizeof(double)) throw Error("an input is too large to try");
      inputs.push_back({port.type, port.shape, Value(std::string(count * element_size(port.type), '\0'))});
    }
    const auto engine = make_engine(graph, options).value();
    engine->run(inputs).value();
    const std::clock_t start = std::clock();
    engine->run(inputs).value();
    return from_seconds(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  });
  return time ? std::optional(*time) : std::nullopt;
}

int check_target(const Arguments& arguments) {
  const OperatorProfile target = load_profile(arguments.target).value();
  const AnyModel model = read_any_model(arguments.detector.card);
  const std::vector<Fallback> fallbacks = blame(model.file, find_fallbacks(model.graph, target));
  const std::size_t nodes = model.graph.nodes.size();
  const FallbackCost cost = blame(model.file, fallback_cost(model.graph, fallbacks, target));
  const std::optional<Duration> whole =
      fallbacks.empty() ? Duration::zero() : time_on_cpu(model.graph, arguments.detector.engine_options());
  const Duration left_to_cpu = cost.time({}, whole.value_or(Duration::zero()));
  if (arguments.json) {
    fmt::print(
        R"({{"file": {}, "target": {}, "nodes": {}, "fallback_share": {:.3g}, "fallback_s": {}, "fallbacks": {}}})"
        "\n",
        json_string(model.file), json_string(arguments.target), nodes, cost.share,
        json_seconds(whole ? std::optional(left_to_cpu) : std::nullopt), fallbacks_json(fallbacks));
  } else if (fallbacks.empty()) {
    fmt::print("all {} nodes run on {}\n", nodes, printable(arguments.target));
  } else {
    const auto count = std::ranges::count_if(fallbacks, [](const Fallback& one) { return !one.op.empty(); });
    fmt::print("on {}, {}{} of {} nodes would fall back to the CPU:\n{}", printable(arguments.target),
               fallbacks[0].op.empty() ? "the model would be refused, and " : "", count, nodes,
               fallbacks_text(fallbacks));
    fmt::print("that is an estimated {:.3g}% of its work{}\n", 100 * cost.share,
               whole ? fmt::format(", or {} on this CPU, where all of it takes {}",
                                   format_duration(left_to_cpu), format_duration(*whole))
                     : "");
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
        R"("outputs": [{}], "compression": "{}", "engine": "{}", "operators": {{{}}}, "card": {}}})"
        "\n",
        json_string(model.name), model.onnx.size(), graph.opset, graph.parameter_count(), count_layers(graph),
        height, width, fmt::join(outputs, ", "), compression_of(graph).name(), engine_name(detector.engine()),
        fmt::join(operators, ", "), card_json(model.card));
    return kAllWell;
  }
  fmt::print("file       {} ({}, opset {})\n", printable(model.name), format_size(model.onnx.size()),
             graph.opset);
  fmt::print("head       {}, {} labels\n", model.card.head, model.card.labels.size());
  fmt::print("input      {}x{}\n", width, height);
  fmt::print("outputs    {}\n", fmt::join(outputs, " "));
  fmt::print("weights    {} in {} layers, {}\n", graph.parameter_count(), count_layers(graph),
             compression_of(graph).name());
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
