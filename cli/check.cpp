#include <algorithm>

#include "base/files.h"
#include "base/json.h"
#include "base/printable.h"
#include "cli/commands.h"
#include "cli/report_text.h"
#include "hwgraph/hardware.h"
#include "orchestrator/node/setup.h"
#include "orchestrator/sim/scenario.h"
#include "tasks/builtin.h"
#include "tasks/graph_file.h"
#include "tasks/vision/kinds/checker.h"

namespace canopy::cli {
namespace {

struct Arguments {
  std::vector<std::string> files;
  bool json = false;
};

std::string_view kind_of(const Yaml& document) {
  const auto has_any = [&](std::initializer_list<std::string_view> keys) {
    return document.is_map() &&
           std::ranges::any_of(keys, [&](auto key) { return document.find(key).has_value(); });
  };
  if (has_any({"nodes"})) return "topology";
  if (has_any({"sources", "faults", "events"})) return "scenario";
  if (has_any({"tasks", "workflow", "deadline", "inputs", "outputs"})) return "graph";
  if (has_any({"head", "file"})) return "card";
  if (has_any({"components", "base"})) return "hardware";
  document.fail(
      "this is none of a topology (which has 'nodes'), a graph ('tasks'), a scenario ('sources', 'faults' "
      "or 'events'), a card ('head') and a description of hardware ('components' or 'base')");
}

// A pin that nothing matches would show only as a refusal, once the tree runs.
void check_pins(const Task& task, const sim::Site& site) {
  for (const std::string& name : {task.node, task.within}) {
    if (!name.empty()) site.find(name).value();
  }
  const auto has_pu = [&](const sim::Site::Node& node) {
    const HwGraph& hardware = node.config.hardware;
    const auto part = hardware.find(task.pu);
    return part && hardware.component(*part).role == Role::pu;
  };
  // What a node discovers depends on the machine that it runs on.
  const auto may_have_pu = [&](const sim::Site::Node& node) {
    const NodeSpec& spec = site.topology.nodes[&node - site.nodes.data()];
    const bool discovers = !spec.hardware || spec.hardware->json().find(R"("discover")") != std::string::npos;
    return (task.node.empty() || task.node == spec.name) && (discovers || has_pu(node));
  };
  if (!task.pu.empty() && std::ranges::none_of(site.nodes, may_have_pu)) {
    throw Error("{} PU named '{}'", task.node.empty() ? "no node has a" : task.node + " has no",
                printable(task.pu));
  }
}

// Reads files as the commands that use them would. Each method says what its file holds, or throws.
class FileChecker {
 public:
  std::string check(std::string_view kind, const Yaml& document) {
    if (kind == "topology") return topology(document);
    if (kind == "graph") return graph(document);
    if (kind == "scenario") return scenario(document);
    if (kind == "card") return card(document);
    return "hardware with " + counted(read_hardware(document)->pus().size(), "PU");
  }

 private:
  std::string topology(const Yaml& document) {
    site_.reset();

    site_.emplace(sim::model_site(read_topology(document).value(), describe_kinds).value());
    std::size_t streams = 0;
    for (const sim::Site::Node& node : site_->nodes) streams += node.config.streams.size();
    return "a topology of " + counted(site_->nodes.size(), "node") +
           (streams == 0 ? "" : " and " + counted(streams, "stream"));
  }

  std::string graph(const Yaml& document) const {
    std::vector<std::string> places;
    const Graph graph = load_graph(document.file(), site_ ? site_->kinds : builtin_kinds(), &places).value();
    for (std::size_t task = 0; site_ && task < graph.tasks.size(); ++task) {
      if (const Result<> pinned = attempt([&] { check_pins(graph.tasks[task], *site_); }); !pinned)
        throw Error("{}: task '{}': {}", places[task], printable(graph.tasks[task].id),
                    pinned.error().what());
    }
    return fmt::format("a graph of {}, {}", counted(graph.tasks.size(), "task"),
                       graph.deadline ? "due in " + format_duration(*graph.deadline) : "with no deadline");
  }

  std::string scenario(const Yaml& document) const {
    if (!site_) document.fail("a scenario is checked against a sound topology: name one before it");
    const sim::Scenario scenario = sim::read_scenario(document, *site_).value();
    return fmt::format("a scenario of {} and {}", counted(scenario.sources.size(), "source"),
                       counted(scenario.faults.size(), "fault"));
  }

  static std::string card(const Yaml& document) {
    Checker checker(program_folder() / "canopy-model");
    const std::string head = checker.model(document).head;
    return fmt::format("a card of a {} model, which {}", head,
                       checker.has_worker() ? "was run once" : "cannot be run without canopy-model");
  }

  std::optional<sim::Site> site_;  // of the last topology
};

struct File {
  std::string path;
  std::string_view kind;
  Result<Yaml> document;
};

int check(const Arguments& arguments) {
  std::vector<File> files;
  for (const std::string& path : arguments.files) {
    std::string_view kind;
    Result<Yaml> document = attempt([&] {
      Yaml loaded = Yaml::load(path).value();
      kind = kind_of(loaded);
      return loaded;
    });
    files.push_back({path, kind, std::move(document)});
  }
  // A lone topology serves every other file, wherever it is named.
  if (std::ranges::count(files, "topology", &File::kind) == 1)
    std::ranges::stable_partition(files, [](const File& file) { return file.kind == "topology"; });

  FileChecker checker;
  int status = kAllWell;
  for (const File& file : files) {
    const Result<std::string> held = attempt([&] { return checker.check(file.kind, *file.document); });
    if (!held) {
      status = kBadInput;
      fmt::print(stderr, "canopy: {}\n", held.error().what());
    }
    if (arguments.json) {
      print_line(fmt::format(R"({{"file": {}, "kind": {}, "ok": {}, "error": {}}})", json_string(file.path),
                             json_name(file.kind), static_cast<bool>(held),
                             json_name(held ? "" : held.error().what())));
    } else if (held) {
      print_line(printable(fmt::format("{}: ok, {}", file.path, *held)));
    }
  }
  return status;
}

}  // namespace

Command check_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {
      "check",
      "Check topologies, graphs, scenarios and cards without starting a node",
      {{"FILE", &arguments->files, "A graph or scenario is checked against the topology named with it", true},
       {"--json", &arguments->json, "Print JSON"}},
      [arguments] { return check(*arguments); }};
}

}  // namespace canopy::cli
