#include "cli/run_arguments.h"

#include "base/files.h"
#include "cli/argument_checks.h"
#include "cli/trace.h"
#include "tasks/graph.h"

namespace canopy::cli {

std::vector<Option> RunArguments::with_run_options(std::vector<Option> own) {
  own.push_back({"--count", &count, "How many runs (default 1)"});
  own.push_back(
      {"--rate", &rate, "Release runs on a fixed schedule, such as 10 or 30Hz, not one after another"});
  own.push_back({"--input", &inputs, "NAME=FILE, for each of the graph's inputs"});
  own.push_back(Trace::option(&trace));
  return own;
}

std::uint64_t RunArguments::read_count() const {
  if (count == 0) throw Error("--count must be at least 1");
  return count.value_or(1);
}

std::optional<double> RunArguments::read_rate() const {
  if (rate.empty()) return std::nullopt;
  const double frequency = blame("--rate", parse_frequency(rate));
  if (frequency <= 0) throw Error("--rate must be above 0");
  return frequency;
}

std::vector<NamedValue> RunArguments::read_inputs() const {
  std::vector<NamedValue> values;
  for (const std::string& assignment : inputs) {
    const std::size_t equals = assignment.find('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == assignment.size()) {
      throw Error("--input takes NAME=FILE, not '{}'", assignment);
    }
    values.push_back({assignment.substr(0, equals),
                      Value(read_file(assignment.substr(equals + 1), kLargestValue).value())});
  }
  return values;
}

}  // namespace canopy::cli
