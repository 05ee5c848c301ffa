#include "tasks/models/fitting/fit.h"

#include <fmt/ranges.h>

#include <cmath>
#include <sstream>

#include "base/files.h"
#include "base/json.h"
#include "base/numbers.h"
#include "cli/argument_checks.h"
#include "cli/model/any_model.h"
#include "cli/model/commands.h"
#include "cli/model/compress.h"
#include "cli/printing.h"
#include "tasks/vision/detection/input.h"

namespace canopy::cli {
namespace {

struct Arguments {
  DetectorArguments model;
  CompressionArguments compression;
  std::string target;
  std::string out;
  std::string shape;
  std::string range;
  std::optional<double> tolerance;
  bool free_batch = false;
  bool partial = false;
  bool overwrite = false;
  bool json = false;
};

// Empty unless all of the text is numbers with commas between them.
template <class T>
std::vector<T> numbers_in(const std::string& text) {
  std::vector<T> numbers;
  std::istringstream parts(text);
  for (std::string part; std::getline(parts >> std::ws, part, ',');) {
    const std::optional<T> number = parse_number<T>(part);
    if (!number) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

void fix_shape(AnyModel& model, const std::string& text) {
  const Shape shape = numbers_in<std::int64_t>(text);
  if (shape.empty() || std::ranges::min(shape) < 1)
    throw Error("--shape must be like 1,3,224,224, not '{}'", text);
  if (model.graph.inputs.size() != 1)
    throw Error("--shape is for a model with one input, and {} has {}", model.file,
                model.graph.inputs.size());
  Shape& declared = model.graph.inputs[0].shape;
  const auto allows = [](std::int64_t extent, std::int64_t given) {
    return extent == kFreeDimension || extent == given;
  };
  if (!std::ranges::equal(declared, shape, allows)) {
    throw Error("--shape can only fix the free dimensions of the input, which is {}", format_shape(declared));
  }
  declared = shape;
}

// What the card makes of a black pixel and of a white one.
std::vector<std::pair<float, float>> channel_ranges(const Card& card) {
  const Tensor black = to_input(Image(1, 1, 0), card.preprocessing, {1, 1});
  const Tensor white = to_input(Image(1, 1, 255), card.preprocessing, {1, 1});
  std::vector<std::pair<float, float>> ranges(3);
  for (std::size_t i = 0; i < ranges.size(); ++i) ranges[i] = {black.floats()[i], white.floats()[i]};
  return ranges;
}

FitOptions fit_options(const Arguments& arguments, const AnyModel& model) {
  FitOptions options{arguments.free_batch, {.engine = arguments.model.engine_options()}};
  ComparisonOptions& comparison = options.comparison;
  if (!arguments.range.empty()) {
    const std::vector<float> ends = numbers_in<float>(arguments.range);
    if (ends.size() != 2 || !std::isfinite(ends[1] - ends[0]) || ends[0] >= ends[1]) {
      throw Error("--range must be like 0,255, not '{}'", arguments.range);
    }
    comparison.ranges = {{ends[0], ends[1]}};
  } else if (model.card) {
    comparison.ranges = channel_ranges(*model.card);
  }
  comparison.tolerance = arguments.tolerance.value_or(comparison.tolerance);
  if (std::isnan(comparison.tolerance) || comparison.tolerance < 0 || comparison.tolerance > 1) {
    throw Error("--tolerance must be from 0 to 1, not {}", comparison.tolerance);
  }
  return options;
}

Value file_of(const ModelGraph& graph, const AnyModel& model, const Arguments& arguments) {
  Value onnx = save_onnx(graph).value();
  if (!model.card) return onnx;
  const DetectorModel detector{*model.card, std::move(onnx), model.file};
  Detector::load(detector, arguments.model.engine_options()).value();
  return pack_model(detector);
}

void print_json(const Arguments& arguments, const FittedModel& fitted, bool written) {
  std::vector<std::string> rewrites;
  rewrites.reserve(fitted.rewrites.size());
  for (const auto& [name, count] : fitted.rewrites)
    rewrites.push_back(fmt::format("{}: {}", json_string(name), count));
  fmt::print(
      R"({{"out": {}, "nodes": {}, "opset": {}, "rewrites": {{{}}}, "difference": {}, "fallbacks": {}}})"
      "\n",
      json_name(written ? arguments.out : ""), fitted.graph.nodes.size(), fitted.graph.opset,
      fmt::join(rewrites, ", "), fitted.difference, fallbacks_json(fitted.remaining));
}

void print_text(const Arguments& arguments, const AnyModel& model, const FittedModel& fitted, bool written) {
  for (const auto& [name, count] : fitted.rewrites) fmt::print("{:5}  {}\n", count, name);
  fmt::print("{} nodes became {}; on {} seeded inputs the outputs differ by at most {:.2g}\n",
             model.graph.nodes.size(), fitted.graph.nodes.size(), kComparisonTrials, fitted.difference);
  if (written) fmt::print("wrote {}\n", printable(arguments.out));
}

void explain_remaining(const Arguments& arguments, const AnyModel& model, const FittedModel& fitted) {
  std::fflush(stdout);
  fmt::print(stderr, "canopy: {}: these cannot be rewritten for {}:\n{}", printable(model.file),
             printable(arguments.target), fallbacks_text(fitted.remaining));
  const auto has_free_dimension = [](const ModelPort& port) {
    return std::ranges::count(port.shape, kFreeDimension) > 0;
  };
  if (std::ranges::any_of(model.graph.inputs, has_free_dimension)) {
    fmt::print(stderr, "some rules need a fixed input, which --shape gives\n");
  }
  if (!arguments.partial)
    fmt::print(stderr, "nothing was written; --partial keeps what could be rewritten\n");
}

int fit(const Arguments& arguments) {
  const bool compresses = arguments.compression.wanted();
  const OperatorProfile target = load_profile(arguments.target).value();
  AnyModel model = read_any_model(arguments.model.card);
  if (!arguments.shape.empty()) fix_shape(model, arguments.shape);
  check_model_output(arguments.out, {model.file}, arguments.overwrite);

  const FittedModel fitted = blame(model.file, fit_model(model.graph, target, fit_options(arguments, model)));
  if (compresses) {
    if (!arguments.json) print_text(arguments, model, fitted, false);
    model.graph = fitted.graph;
    return compress_and_choose(arguments.compression,
                               {std::move(model), target, arguments.model.engine_options(), arguments.out,
                                arguments.partial, arguments.overwrite, arguments.json});
  }
  const bool written = fitted.remaining.empty() || arguments.partial;
  if (written) replace_file(arguments.out, file_of(fitted.graph, model, arguments).text()).value();
  if (arguments.json) {
    print_json(arguments, fitted, written);
  } else {
    print_text(arguments, model, fitted, written);
  }
  if (fitted.remaining.empty()) return kAllWell;
  explain_remaining(arguments, model, fitted);
  return kSomeRunNotOk;
}

}  // namespace

Command model_fit_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {
      "fit", "Rewrites a detector, or any ONNX file, to use only what a target can run, and compresses it",
      arguments->model.around(arguments->compression.after({
          {"--target", &arguments->target, target_help(), true},
          {"--out", &arguments->out, "The new ONNX file", true},
          {"--free-batch", &arguments->free_batch, "Make a model for one item take any number"},
          {"--shape", &arguments->shape, "Fixes the input's free dimensions, such as 1,3,224,224"},
          {"--range", &arguments->range, "Of the inputs for the comparison (default: the card's, or -3,3)"},
          {"--tolerance", &arguments->tolerance, "How far an output may move (default: 0.0001)"},
          {"--partial", &arguments->partial, "Write the result even if some nodes still fall back"},
          {"--overwrite", &arguments->overwrite, "Let --out replace the model"},
          {"--json", &arguments->json, "Print JSON"},
      })),
      [arguments] {
        arguments->model.gpu |= arguments->compression.pu == kGpu;
        return fit(*arguments);
      }};
}

}  // namespace canopy::cli
