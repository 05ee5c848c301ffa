#include <fmt/ranges.h>

#include <thread>

#include "base/json.h"
#include "base/printable.h"
#include "cli/argument_checks.h"
#include "cli/client_arguments.h"
#include "cli/commands.h"
#include "cli/report_text.h"

namespace canopy::cli {
namespace {

constexpr std::chrono::milliseconds kBetweenQuestions(20);

struct Arguments : ClientArguments {
  std::vector<std::string> pus;
  bool resume = false;
  bool wait = false;
  std::string timeout;
};

Duration read_patience(const Arguments& arguments) {
  return arguments.timeout.empty() ? kForever : blame("--timeout", parse_duration(arguments.timeout));
}

std::string state_text(const Arguments& arguments, const DrainState& state) {
  const std::string what = arguments.pus.empty()
                               ? arguments.node
                               : fmt::format("{}/{}", arguments.node, fmt::join(arguments.pus, ","));
  if (!state.draining) return what + " takes work";
  if (state.work_left == 0) return what + " is drained";
  return fmt::format("{} is draining, with {} left", what, counted(state.work_left, "task"));
}

int drain(const Arguments& arguments) {
  const bool waits = arguments.wait || !arguments.timeout.empty();
  if (arguments.resume && waits) throw Error("there is nothing to wait for with --resume");
  const Instant limit = std::chrono::steady_clock::now() + read_patience(arguments);

  Client client = arguments.connect().value();
  DrainState state = (arguments.resume ? client.resume(arguments.pus) : client.drain(arguments.pus)).value();
  while (waits && state.draining && state.work_left > 0 && std::chrono::steady_clock::now() < limit) {
    std::this_thread::sleep_for(kBetweenQuestions);
    state = client.drain_state(arguments.pus).value();
  }
  print_line(arguments.json ? fmt::format(R"({{"node": {}, "draining": {}, "tasks_left": {}}})",
                                          json_string(arguments.node), state.draining, state.work_left)
                            : printable(state_text(arguments, state)));
  return !waits || (state.draining && state.work_left == 0) ? kAllWell : kSomeRunNotOk;
}

}  // namespace

Command drain_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {"drain", "Give a node's PUs no new work, and let what they have end",
          arguments->with({
              {"--pu", &arguments->pus, "Only this PU; may be repeated"},
              {"--wait", &arguments->wait, "Return when nothing is left"},
              {"--timeout", &arguments->timeout, "Wait at most this long, such as 30s"},
              {"--resume", &arguments->resume, "Take work again"},
          }),
          [arguments] { return drain(*arguments); }};
}

}  // namespace canopy::cli
