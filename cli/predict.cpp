#include <fmt/ranges.h>

#include <algorithm>
#include <memory>

#include "base/json.h"
#include "base/watts.h"
#include "cli/commands.h"
#include "cli/report_text.h"
#include "cli/trace.h"
#include "tasks/builtin.h"
#include "tasks/graph_file.h"
#include "traverser/prediction.h"

namespace canopy::cli {
namespace {

struct PredictArguments {
  std::string topology;
  std::string graph;
  std::string trace;
  bool unlimited = false;
  bool json = false;
};

void print_json(const Graph& graph, const Prediction& prediction) {
  fmt::print(R"({{"makespan_s": {}, "energy_j": {}, "tasks": [)", to_seconds(prediction.makespan),
             json_number(prediction.energy));
  for (std::size_t i = 0; i < graph.tasks.size(); ++i) {
    const PredictedTask& task = prediction.tasks[i];
    fmt::print(R"({}{{"id": {}, "node": {}, "pu": {}, "start_s": {}, "end_s": {}}})", i > 0 ? ", " : "",
               json_string(graph.tasks[i].id), json_name(task.node), json_name(task.pu),
               to_seconds(task.start), to_seconds(task.end));
  }
  fmt::print("]}}\n");
}

std::string verdict(Duration end, std::optional<Duration> deadline) {
  if (!deadline) return "";
  if (end <= *deadline) return fmt::format("  within the deadline of {}", format_duration(*deadline));
  return fmt::format("  {} past the deadline of {}", format_duration(end - *deadline),
                     format_duration(*deadline));
}

void print_table(const Graph& graph, const Prediction& prediction) {
  std::size_t id_width = 4;
  std::size_t node_width = 4;
  std::size_t pu_width = 2;
  for (std::size_t i = 0; i < graph.tasks.size(); ++i) {
    id_width = std::max(id_width, graph.tasks[i].id.size());
    node_width = std::max(node_width, prediction.tasks[i].node.size());
    pu_width = std::max(pu_width, prediction.tasks[i].pu.size());
  }
  const auto print_row = [&](const std::array<std::string, 7>& cells) {
    fmt::print("{:{}}  {:{}}  {:{}}  {:>11}  {:>11}  {:>8}{}\n", cells[0], id_width, cells[1], node_width,
               cells[2], pu_width, cells[3], cells[4], cells[5], cells[6]);
  };
  const auto name = [](const std::string& text) { return text.empty() ? "-" : text; };
  const bool long_run = prediction.makespan >= std::chrono::seconds(10);
  const auto time = [&](Duration value) {
    return fmt::format("{:.3f}{}", to_seconds(value) * (long_run ? 1 : 1e3), long_run ? "s" : "ms");
  };

  print_row({"task", "node", "pu", "start", "end", "slowdown"});
  for (std::size_t i = 0; i < graph.tasks.size(); ++i) {
    const auto& [node, pu, alone, start, end] = prediction.tasks[i];
    const std::string slowdown =
        alone > Duration::zero() ? fmt::format("{:.2f}x", to_seconds(end - start) / to_seconds(alone)) : "-";
    print_row({graph.tasks[i].id, name(node), name(pu), time(start), time(end), slowdown,
               verdict(end, graph.tasks[i].deadline)});
  }
  fmt::print("\nmakespan {}{}\n", time(prediction.makespan), verdict(prediction.makespan, graph.deadline));
  if (prediction.energy) fmt::print("energy {}\n", format_energy(*prediction.energy));
}

// A task counts as ready when its parents have ended, so its wait includes its transfers.
RunReport as_report(const Graph& graph, const Prediction& prediction) {
  const bool is_late = graph.deadline && prediction.makespan > *graph.deadline;
  RunReport report{1, is_late ? Outcome::late : Outcome::ok, "", prediction.makespan, prediction.makespan};
  for (std::uint32_t index = 0; index < graph.tasks.size(); ++index) {
    const PredictedTask& task = prediction.tasks[index];
    Duration ready{};
    for (const Source& source : graph.tasks[index].after) {
      if (source.is_task()) ready = std::max(ready, prediction.tasks[source.index].end);
    }
    report.tasks.push_back({graph.tasks[index].id, task.node, task.pu});
    report.timings.push_back({index, ready, task.start, task.end, task.alone, task.end});
  }
  return report;
}

int run(const PredictArguments& arguments) {
  Trace trace(arguments.trace);
  const Topology topology = load_topology(arguments.topology).value();
  const KindCatalog kinds = builtin_kinds();
  std::vector<std::string> places;
  const Graph graph = load_graph(arguments.graph, kinds, &places).value();
  const Prediction prediction = predict(topology, graph, kinds, {arguments.unlimited, places}).value();
  (arguments.json ? print_json : print_table)(graph, prediction);
  if (trace.is_wanted()) trace.add("prediction", {}, graph, as_report(graph, prediction));
  trace.write();
  return kAllWell;
}

}  // namespace

Command predict_command() {
  const auto arguments = std::make_shared<PredictArguments>();
  return {"predict",
          "Predict when each task of a pinned graph starts and ends",
          {{"TOPOLOGY", &arguments->topology, "A topology file", true},
           {"GRAPH", &arguments->graph, "A task graph or WfFormat file", true},
           {"--unlimited", &arguments->unlimited,
            "Give each unpinned task a PU of its own, with free communication"},
           Trace::option(&arguments->trace),
           {"--json", &arguments->json, "Print JSON"}},
          [arguments] { return run(*arguments); }};
}

}  // namespace canopy::cli
