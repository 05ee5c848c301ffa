#include <fmt/ranges.h>

#include "cli/argument_checks.h"
#include "cli/model/commands.h"
#include "tasks/vision/hub/hub.h"

namespace canopy::cli {
namespace {

struct Arguments {
  std::string name;
  std::string out;
  std::string size;
  bool overwrite = false;
};

int fetch(const Arguments& arguments) {
  std::optional<InputSize> size;
  if (!arguments.size.empty()) size = blame("--size", parse_input_size(arguments.size));
  const auto card = fetch_model(arguments.name, size, arguments.out, arguments.overwrite).value();
  fmt::print("{}\n", printable(card.string()));
  return kAllWell;
}

}  // namespace

Command model_fetch_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {"fetch",
          "Builds a detector from weights on huggingface.co, and prints the path of its card",
          {{"NAME", &arguments->name, fmt::to_string(fmt::join(hub_model_names(), " or ")), true},
           {"--out", &arguments->out, "The folder for NAME.onnx and NAME.yaml", true},
           {"--size", &arguments->size, "Of the input, such as 640x384"},
           {"--overwrite", &arguments->overwrite, "Replace files of those names that differ"}},
          [arguments] { return fetch(*arguments); }};
}

}  // namespace canopy::cli
