#include <algorithm>

#include "base/json.h"
#include "base/printable.h"
#include "cli/argument_checks.h"
#include "cli/client_arguments.h"
#include "cli/commands.h"
#include "cli/progress_bar.h"
#include "cli/report_text.h"
#include "cli/run_arguments.h"
#include "cli/stop_signal.h"
#include "tasks/graph_file.h"

namespace canopy::cli {
namespace {

using namespace std::chrono_literals;
using Status = Finding::Status;

constexpr Duration kPollPeriod = 200ms;
constexpr int kRunsOfAGraph = 5;
constexpr Duration kDeadlineOfAGraph = 30s;
// No further run of the graphs starts after this.
constexpr Duration kTimeForGraphs = 5s;
constexpr std::array<std::string_view, 3> kSubjectNames = {"pu", "resource", "task"};
constexpr std::array<std::string_view, 4> kStatusNames = {"fitted", "none", "disturbed", "skipped"};

struct Arguments : ClientArguments {
  std::vector<std::string> graphs;
  RunArguments run;
  std::string within = "45s";
  bool force = false;
};

struct Example {
  std::string file;
  std::shared_ptr<const Graph> graph;
  std::vector<NamedValue> inputs;
};

// A calibration runs a graph again and again, so its tasks with effects go, with all that come after them.
void leave_out_effects(Graph& graph, const std::string& file, const KindCatalog& kinds) {
  std::vector<Task> kept;
  std::vector<std::optional<std::uint32_t>> new_index(graph.tasks.size());
  for (const std::uint32_t index : execution_order(graph).value()) {
    Task& task = graph.tasks[index];
    const auto is_gone = [&](const Source& source) { return source.is_task() && !new_index[source.index]; };
    if (std::ranges::any_of(task.after, is_gone)) continue;
    if (!kinds.find(task.kind)->pure || task.retry == Retry::never) {
      fmt::print(stderr, "canopy: {}: task '{}' has effects, so it and those after it are left out\n",
                 printable(file), printable(task.id));
      continue;
    }
    for (Source& source : task.after) {
      if (source.is_task()) source.index = *new_index[source.index];
    }
    new_index[index] = kept.size();
    kept.push_back(std::move(task));
  }
  if (kept.empty()) throw Error("{}: no task is left to measure", file);
  graph.tasks = std::move(kept);
  graph.outputs.clear();
}

Example read_example(const Arguments& arguments, const std::string& file, const KindCatalog& kinds) {
  Graph graph = load_graph(file, kinds).value();
  leave_out_effects(graph, file, kinds);
  if (graph.deadline) graph.deadline = std::max(*graph.deadline, kDeadlineOfAGraph);
  for (Task& task : graph.tasks) {
    if (task.node != arguments.node) task.pu.clear();
    task.node = arguments.node;
    task.deadline.reset();
  }
  std::vector<NamedValue> inputs = arguments.run.read_inputs();
  std::erase_if(inputs, [&](const NamedValue& input) {
    return std::ranges::count(graph.inputs, input.name, &GraphInput::name) == 0;
  });
  blame(file, bind_inputs(graph, inputs));
  return {file, std::make_shared<const Graph>(std::move(graph)), std::move(inputs)};
}

// The node measures the tasks that it has run, and so learns their times too.
void run_examples(Client& client, const std::vector<Example>& examples, const StopSignal& stop,
                  ProgressBar& bar) {
  const Instant end = std::chrono::steady_clock::now() + kTimeForGraphs;
  for (int round = 0; round < kRunsOfAGraph && std::chrono::steady_clock::now() < end; ++round) {
    for (const Example& example : examples) {
      bar.show(0, example.file);
      const Ticket ticket = client.submit(example.graph, example.inputs).value();
      if (stop.raised()) ticket.cancel();
      const RunReport report = ticket.wait().value();
      if (stop.raised()) return;
      if (report.outcome != Outcome::ok)
        throw Error("{}: its run is {}: {}", example.file, to_string(report.outcome), report.reason);
    }
  }
}

CalibrationState measure(Client& client, const Arguments& arguments, Duration limit) {
  const KindCatalog kinds = client.kinds();
  std::vector<Example> examples;
  examples.reserve(arguments.graphs.size());
  for (const std::string& file : arguments.graphs) examples.push_back(read_example(arguments, file, kinds));

  StopSignal stop([&] { client.cancel_all(); });
  ProgressBar bar;
  run_examples(client, examples, stop, bar);
  if (stop.raised()) return {.failure = "it was stopped"};
  CalibrationState state = client.calibrate(limit, arguments.force).value();
  while (state.running) {
    bar.show(state.progress, state.doing);
    if (stop.sleep_until(std::chrono::steady_clock::now() + kPollPeriod)) {
      state = client.calibration_state().value();
    } else {
      state = client.stop_calibration().value();
      std::this_thread::sleep_for(kPollPeriod / 10);
    }
  }
  return state;
}

std::string finding_json(const Finding& finding) {
  const std::string readings = comma_separated(finding.readings, [](const Reading& reading) {
    return json_string(reading.name) + ": " + json_number(reading.value);
  });
  return fmt::format(
      R"({{"of": "{}", "name": {}, "law": {}, "pu": {}, "status": "{}", "stored": {}, "readings": {{{}}}, "note": {}}})",
      kSubjectNames.at(static_cast<std::size_t>(finding.of)), json_string(finding.name),
      json_name(finding.law), json_name(finding.pu),
      kStatusNames.at(static_cast<std::size_t>(finding.status)), finding.stored, readings,
      json_name(finding.note));
}

std::string reading_text(const Reading& reading) {
  constexpr std::string_view kBandwidth = "_bytes_per_s";
  if (!reading.name.ends_with(kBandwidth)) return fmt::format("{} {:.3g}", reading.name, reading.value);
  return reading.name.substr(0, reading.name.size() - kBandwidth.size()) + " " +
         format_bandwidth(reading.value);
}

std::string finding_text(const Finding& finding) {
  std::string text = finding.name + (finding.law.empty() ? ": " : ", " + finding.law + ": ");
  if (finding.status == Status::skipped) return text + "not measured: " + finding.note;
  if (finding.status == Status::none) return text + "no slowdown beyond the noise";
  if (finding.stored) text += comma_separated(finding.readings, reading_text);
  if (finding.status != Status::disturbed) return text;
  return text + (finding.stored ? "; stored although " : "not stored: ") + finding.note;
}

int calibrate(const Arguments& arguments) {
  const Duration limit = blame("--within", parse_duration(arguments.within));
  Client client = arguments.connect().value();
  const CalibrationState state = measure(client, arguments, limit);

  if (arguments.json) {
    print_line(fmt::format(R"({{"node": {}, "failure": {}, "findings": [{}]}})", json_string(arguments.node),
                           json_name(state.failure), comma_separated(state.findings, finding_json)));
  } else {
    for (const Finding& finding : state.findings) print_line(printable(finding_text(finding)));
  }
  // A task that cannot be measured keeps its first guess, which is no fault of the node's.
  const auto missing = std::ranges::count_if(state.findings, [](const Finding& finding) {
    return !finding.stored && (finding.of != Finding::Of::task || finding.status == Status::disturbed);
  });
  if (!state.failure.empty()) {
    fmt::print(stderr, "canopy: the calibration was not stored: {}\n", printable(state.failure));
  } else if (missing > 0) {
    fmt::print(
        stderr,
        "canopy: {} of {} measurements were not stored. Try again when the node is quiet, or with a longer "
        "--within; --force stores disturbed ones.\n",
        missing, state.findings.size());
  }
  return state.failure.empty() && missing == 0 ? kAllWell : kSomeRunNotOk;
}

}  // namespace

Command calibrate_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {"calibrate", "Measure how a node's shared resources slow its tasks",
          arguments->with({
              {"--graph", &arguments->graphs, "Also measure this graph's tasks; may be repeated"},
              {"--input", &arguments->run.inputs, "NAME=FILE, for each of those graphs' inputs"},
              {"--within", &arguments->within, "The most time to spend measuring (default 45s)"},
              {"--force", &arguments->force, "Store a fit although other load disturbed it"},
          }),
          [arguments] { return calibrate(*arguments); }};
}

}  // namespace canopy::cli
