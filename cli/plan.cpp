#include <algorithm>
#include <filesystem>

#include "base/json.h"
#include "base/printable.h"
#include "cli/argument_checks.h"
#include "cli/commands.h"
#include "cli/report_text.h"
#include "cli/run_arguments.h"
#include "cli/site_arguments.h"
#include "orchestrator/plan/planner.h"
#include "orchestrator/wire/home.h"
#include "tasks/graph_file.h"

namespace canopy::cli {
namespace {

using namespace plan;

constexpr std::size_t kMostResourcesShown = 8;
constexpr std::size_t kMostFiguresShown = 20;

struct PlanArguments : RunArguments, SiteArguments {
  std::string graph;
  std::string stream;
  std::vector<std::string> nodes;
  std::vector<std::string> costs;
  bool no_changes = false;
  bool json = false;
};

Workload read_workload(const PlanArguments& arguments, sim::Site& site) {
  if (arguments.graph.empty() == arguments.stream.empty()) throw Error("give either a GRAPH or a --stream");
  Workload workload;
  if (arguments.graph.empty()) {
    if (!arguments.inputs.empty()) throw Error("--input needs a GRAPH");
    workload = blame(arguments.topology, take_stream(site, arguments.stream));
  } else {
    if (arguments.nodes.empty() || arguments.rate.empty())
      throw Error("--node and --rate are required with a GRAPH");
    workload.each.graph = load_graph(arguments.graph, site.kinds).value();
    if (!workload.each.graph.deadline)
      throw Error("{}: a plan needs a graph with a 'deadline'", arguments.graph);
    workload.inputs = arguments.read_inputs();
    blame(arguments.graph, bind_inputs(workload.each.graph, workload.inputs));
  }
  workload.each.rate = arguments.read_rate().value_or(workload.each.rate);
  if (!arguments.nodes.empty()) workload.nodes.clear();
  for (const std::string& name : arguments.nodes) workload.nodes.push_back(arguments.find_node(site, name));
  return workload;
}

// Those that nodes of the same names have learned on this machine.
std::vector<std::string> stored_profiles(const sim::Site& site) {
  std::vector<std::string> files;
  for (const std::string& name : known_node_names()) {
    if (!site.find(name)) continue;
    const std::filesystem::path file = node_state_folder(name) / "profiles";
    if (std::filesystem::exists(file)) files.push_back(file);
  }
  return files;
}

std::string describe(const Usage& usage, const sim::Site& site) {
  const CoreConfig& node = site.nodes[usage.node].config;
  switch (usage.of) {
    case Usage::Of::pus:
      return fmt::format("the {} of {}", usage.name, node.name);
    case Usage::Of::link_up:
      return fmt::format("the link from {} to {}", node.name, node.parent);
    case Usage::Of::link_down:
      return fmt::format("the link from {} to {}", node.parent, node.name);
    case Usage::Of::memory_bandwidth:
      return fmt::format("the bandwidth of {} on {}", usage.name, node.name);
    default:
      return fmt::format("the {} of {}", to_string(usage.of), node.name);
  }
}

Duration mean_time(const TaskFigure& figure) { return figure.total / static_cast<std::int64_t>(figure.runs); }

std::string to_json(const Plan& plan, const Question& question,
                    const std::vector<std::string>& profile_files) {
  const auto node_name = [&](sim::NodeId id) { return json_string(question.site.nodes[id].config.name); };
  const auto usage = [&](const Usage& used) {
    return fmt::format(R"({{"resource": "{}", "node": {}, "name": {}, "used": {:.4f}}})", to_string(used.of),
                       node_name(used.node), json_name(used.name), used.share);
  };
  const auto gain = [](const Gain& change) {
    return fmt::format(R"({{"change": "{}", "text": {}, "count": {}, "at_least": {}}})",
                       to_string(change.kind), json_string(change.text), change.capacity.sources,
                       change.capacity.at_least);
  };
  const auto figure = [&](const TaskFigure& task) {
    return fmt::format(
        R"({{"task": {}, "node": {}, "pu": {}, "time_s": {}, "output_bytes": {}, "from": "{}"}})",
        json_string(task.task), node_name(task.node), json_string(task.pu_class),
        json_seconds(mean_time(task)), task.output, to_string(task.basis));
  };
  const RuntimeCosts& costs = question.costs;
  return fmt::format(
      R"({{"count": {}, "at_least": {}, "on_time": {:.4f}, "limit": {}, "first_miss": {}, "usage": [{}], )"
      R"("changes": [{}], "tasks": [{}], "profiles": [{}], )"
      R"("costs_s": {{"run": {}, "task": {}, "message": {}, "kB": {}, "activity": {}}}}})",
      plan.capacity.sources, plan.capacity.at_least, plan.served.on_time,
      plan.limit      ? usage(plan.served.usage[*plan.limit])
      : plan.too_many ? R"({"resource": "deadline"})"
                      : "null",
      json_name(plan.too_many ? plan.too_many->first_miss : ""), comma_separated(plan.served.usage, usage),
      comma_separated(plan.gains, gain), comma_separated(plan.served.figures, figure),
      comma_separated(profile_files, json_string), json_seconds(costs.run), json_seconds(costs.task),
      json_seconds(costs.message), json_seconds(costs.kilobyte), json_seconds(costs.activity));
}

std::string count_text(const Capacity& capacity) {
  return fmt::format("{}{}", capacity.at_least ? "at least " : "", capacity.sources);
}

template <class T, class Format>
void print_list(std::string_view title, const std::vector<T>& items, std::size_t most, Format format) {
  if (items.empty()) return;
  print_line(fmt::format("\n{}:", title));
  for (std::size_t i = 0; i < std::min(items.size(), most); ++i)
    print_line("  " + printable(format(items[i])));
  if (items.size() > most) print_line(fmt::format("  and {} more, which --json lists", items.size() - most));
}

void print_text(const Plan& plan, const Question& question, const std::vector<std::string>& profile_files) {
  const Stream& each = question.workload.each;
  print_line(fmt::format("Sources served at {:g}Hz, with {:g}% of frames within {}: {} (simulated)",
                         each.rate, 100 * each.graph.confidence, format_duration(*each.graph.deadline),
                         count_text(plan.capacity)));
  if (plan.too_many) {
    print_line(
        "First to give out: " +
        (plan.limit ? printable(describe(plan.served.usage[*plan.limit], question.site)) : "the deadline"));
    const std::string& reason = plan.too_many->first_miss;
    print_line(fmt::format("First miss with {}: {}", plan.too_many->sources,
                           printable(reason.substr(0, reason.find("; ")))));
  }
  print_list(fmt::format("Use with {}", plan.served.sources), plan.served.usage, kMostResourcesShown,
             [&](const Usage& used) {
               return fmt::format("{:3.0f}%  {}", 100 * used.share, describe(used, question.site));
             });
  print_list("Served with a change", plan.gains, plan.gains.size(), [&](const Gain& gain) {
    const std::size_t more = gain.capacity.sources - plan.capacity.sources;
    return fmt::format("{:<14}  {}",
                       more == 0 ? "no more" : fmt::format("{} (+{})", count_text(gain.capacity), more),
                       gain.text);
  });
  print_list(
      "Mean time alone, and output", plan.served.figures, kMostFiguresShown, [&](const TaskFigure& task) {
        return fmt::format("{:>7} {:>7}  {} on the {} of {}, by the {}", format_duration(mean_time(task)),
                           format_size(task.output), task.task, task.pu_class,
                           question.site.nodes[task.node].config.name, to_string(task.basis));
      });
  print_list("Profiles", profile_files, kMostFiguresShown, std::identity());
  const RuntimeCosts& costs = question.costs;
  print_line(
      fmt::format("\nThe runtime's CPU time, as --cost sets it: run={} task={} message={} kB={} activity={}",
                  format_duration(costs.run), format_duration(costs.task), format_duration(costs.message),
                  format_duration(costs.kilobyte), format_duration(costs.activity)));
}

int make_and_print(const PlanArguments& arguments) {
  Question question{.options = arguments.read_options()};
  for (const std::string& cost : arguments.costs) blame("--cost", question.costs.set(cost));
  question.site = arguments.read_site();
  const std::vector<std::string> profiles =
      arguments.add_profiles(question.site, stored_profiles(question.site));
  question.workload = read_workload(arguments, question.site);
  const Plan plan = make_plan(question, !arguments.no_changes).value();
  if (arguments.json) {
    print_line(to_json(plan, question, profiles));
  } else {
    print_text(plan, question, profiles);
  }
  return plan.capacity.sources > 0 ? kAllWell : kSomeRunNotOk;
}

}  // namespace

Command plan_command() {
  const auto arguments = std::make_shared<PlanArguments>();
  return {
      "plan", "Find how many sensors or cameras a topology serves, what gives out, and what would help",
      arguments->with_site_options({
          {"GRAPH", &arguments->graph, "The task graph of one frame, with a deadline"},
          {"--stream", &arguments->stream, "A stream of the topology to copy, in place of a GRAPH"},
          {"--node", &arguments->nodes, "Where the sources are; given several times, the nodes take turns"},
          {"--rate", &arguments->rate, "Frames a second from each source, such as 10 or 30Hz"},
          {"--input", &arguments->inputs, "NAME=FILE: a typical value of an input, new with each frame"},
          {"--cost", &arguments->costs,
           "NAME=TIME: the runtime's CPU time for a run, task, message, kB or activity"},
          {"--no-changes", &arguments->no_changes, "Do not try what changes would gain"},
          {"--json", &arguments->json, "Print JSON"},
      }),
      [arguments] { return make_and_print(*arguments); }};
}

}  // namespace canopy::cli
