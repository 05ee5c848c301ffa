#include "base/files.h"
#include "cli/argument_checks.h"
#include "cli/client_arguments.h"
#include "cli/commands.h"
#include "cli/report_text.h"
#include "cli/stop_signal.h"

namespace canopy::cli {
namespace {

struct Arguments : ClientArguments {
  std::string stream;
  std::string out;
};

int retrain(const Arguments& arguments) {
  if (!arguments.out.empty()) check_writable("--out", arguments.out);
  Client client = arguments.connect().value();
  const StopSignal stop([&] { client.cancel_all(); });
  const Ticket ticket = client.retrain(arguments.stream, !arguments.out.empty()).value();
  if (stop.raised()) ticket.cancel();
  const RunReport report = ticket.wait().value();

  Result<> saved;
  if (report.outcome == Outcome::ok && !arguments.out.empty()) {
    saved = report.outputs.empty() ? Error("the node returned no model")
                                   : replace_file(arguments.out, report.outputs.front().value.text());
  }
  print_line(arguments.json ? to_json(report) : to_text(report));
  saved.value();
  return report.outcome == Outcome::ok ? kAllWell : kSomeRunNotOk;
}

}  // namespace

Command retrain_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {"retrain", "Retrain a stream's model where the tree finds room, and swap it in",
          arguments->with({
              {"STREAM", &arguments->stream, "One of the node's streams", true},
              {"--out", &arguments->out, "Also save the new model to this file"},
          }),
          [arguments] { return retrain(*arguments); }};
}

}  // namespace canopy::cli
