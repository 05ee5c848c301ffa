#include <fmt/ranges.h>

#include "base/json.h"
#include "base/printable.h"
#include "cli/client_arguments.h"
#include "cli/commands.h"
#include "cli/report_text.h"

namespace canopy::cli {
namespace {

int reload(const ClientArguments& arguments) {
  const Reloaded reloaded = arguments.connect()->reload().value();
  if (arguments.json) {
    print_line(fmt::format(R"({{"node": {}, "applied": [{}], "need_restart": [{}]}})",
                           json_string(arguments.node), comma_separated(reloaded.applied, json_string),
                           comma_separated(reloaded.need_restart, json_string)));
    return kAllWell;
  }
  for (const std::string& change : reloaded.applied) print_line(printable(change));
  if (!reloaded.need_restart.empty()) {
    print_line(printable(fmt::format("waiting for a restart: {}", fmt::join(reloaded.need_restart, ", "))));
  } else if (reloaded.applied.empty()) {
    print_line("nothing has changed");
  }
  return kAllWell;
}

}  // namespace

Command reload_command() {
  const auto arguments = std::make_shared<ClientArguments>();
  return {"reload", "Have a node read its link, CPUs and streams from its topology file again",
          arguments->with({}), [arguments] { return reload(*arguments); }};
}

}  // namespace canopy::cli
