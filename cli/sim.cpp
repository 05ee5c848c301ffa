#include <algorithm>
#include <utility>

#include "base/json.h"
#include "base/printable.h"
#include "cli/argument_checks.h"
#include "cli/commands.h"
#include "cli/progress_count.h"
#include "cli/report_text.h"
#include "cli/run_arguments.h"
#include "cli/run_summary.h"
#include "cli/site_arguments.h"
#include "cli/trace.h"
#include "orchestrator/sim/play.h"
#include "tasks/graph_file.h"

namespace canopy::cli {
namespace {

struct SimArguments : RunArguments, SiteArguments {
  std::string graph;
  std::string node;
  std::string scenario;
  bool json = false;
};

void check_usage(const SimArguments& arguments) {
  if (!arguments.graph.empty()) {
    if (arguments.node.empty()) throw Error("--node is required with a GRAPH");
  } else if (arguments.scenario.empty()) {
    throw Error("give a GRAPH and --node, or a --scenario");
  } else if (!arguments.node.empty() || arguments.count || !arguments.rate.empty() ||
             !arguments.inputs.empty()) {
    throw Error("--node, --count, --rate and --input need a GRAPH; a scenario's sources have their own");
  }
}

sim::RunSource read_source(const SimArguments& arguments, const sim::Site& site) {
  const sim::NodeId node = arguments.find_node(site, arguments.node);
  const auto graph = std::make_shared<const Graph>(load_graph(arguments.graph, site.kinds).value());
  const std::vector<Value> inputs = blame(arguments.graph, bind_inputs(*graph, arguments.read_inputs()));
  sim::RunSource source{node, graph, inputs, arguments.read_count(), arguments.read_rate()};
  source.check_schedule().value();
  return source;
}

void warn_of_missing_times(const sim::Scenario& scenario, const Topology& topology) {
  for (const sim::RunSource& source : scenario.sources) {
    const auto untimed = std::ranges::find_if(source.graph->tasks, [&](const Task& task) {
      const auto has_time = [&](const NodeSpec& node) { return node.times.contains(task.kind); };
      return task.kind != "noop" && !task.time && task.time_by_class.empty() &&
             std::ranges::none_of(topology.nodes, has_time);
    });
    if (untimed == source.graph->tasks.end()) continue;
    fmt::print(stderr, "canopy: tasks without a 'time', such as '{}', take none here\n",
               printable(untimed->id));
    return;
  }
}

// With a scenario, a line also says where and when its run was released.
std::string line_for(const SimArguments& arguments, const sim::PlayedRun& run, const std::string& node) {
  const bool with_origin = !arguments.scenario.empty();
  if (arguments.json) {
    std::string more =
        fmt::format(R"("messages": {})", run.messages ? std::to_string(*run.messages) : "null");
    if (with_origin) {
      more += fmt::format(R"(, "source": {}, "node": {}, "release_s": {})", run.source, json_string(node),
                          json_seconds(run.release));
    }
    return fmt::format("{{{}, {}}}", json_fields(run.report), more);
  }
  std::string text = with_origin ? fmt::format("{} at {}, ", node, format_duration(run.release)) : "";
  text += to_text(run.report);
  if (run.messages) text += "; " + counted(*run.messages, "message");
  return text;
}

int simulate(const SimArguments& arguments) {
  check_usage(arguments);
  sim::Options options = arguments.read_options();
  sim::Site site = arguments.read_site();
  const bool has_profiles = !arguments.add_profiles(site).empty();

  sim::Scenario scenario;
  if (!arguments.scenario.empty())
    scenario = sim::read_scenario(Yaml::load(arguments.scenario).value(), site).value();
  if (!arguments.graph.empty()) scenario.sources.push_back(read_source(arguments, site));
  if (scenario.sources.empty())
    throw Error("{}: it has no 'sources', and no GRAPH is given", arguments.scenario);
  if (!has_profiles) warn_of_missing_times(scenario, site.topology);

  std::uint64_t runs = 0;
  for (const sim::RunSource& source : scenario.sources) runs += source.count;
  ProgressCount progress("runs");
  bool may_warn = has_profiles;
  RunSummary summary;
  Trace trace(arguments.trace);
  options.timed = trace.is_wanted();
  sim::play(site, scenario, options, [&](const sim::PlayedRun& run) {
    const sim::RunSource& source = scenario.sources[run.source];
    const std::string& node = site.nodes[source.node].config.name;
    const bool unknown = source.graph->deadline && run.report.outcome == Outcome::ok && !run.report.predicted;
    if (unknown && std::exchange(may_warn, false))
      fmt::print(stderr, "canopy: some tasks have neither a profile nor a 'time', and take none here\n");
    summary.add(run.report);
    trace.add(node, run.release, *source.graph, run.report);
    progress.make_room();
    print_line(line_for(arguments, run, node));
    progress.show(summary.runs(), runs);
  }).value();
  trace.write();
  if (!arguments.json) print_line("simulated " + summary.text());
  return summary.all_ok() ? kAllWell : kSomeRunNotOk;
}

}  // namespace

Command sim_command() {
  const auto arguments = std::make_shared<SimArguments>();
  return {"sim", "Run a task graph on a simulated tree, in virtual time",
          arguments->with_run_options(arguments->with_site_options({
              {"GRAPH", &arguments->graph, "A task graph file, or a WfFormat workflow"},
              {"--node", &arguments->node, "The node to submit the graph to"},
              {"--scenario", &arguments->scenario, "A file of sources and faults, with or without a GRAPH"},
              {"--json", &arguments->json, "Print JSON"},
          })),
          [arguments] { return simulate(*arguments); }};
}

}  // namespace canopy::cli
