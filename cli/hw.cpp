#include <fmt/ranges.h>

#include <memory>

#include "cli/commands.h"
#include "hwgraph/catalogue.h"
#include "hwgraph/hardware.h"
#include "hwgraph/render.h"
#include "hwgraph/topology.h"

namespace canopy::cli {
namespace {

struct HwOptions {
  std::string source = "discover";
  std::string node;
  std::pair<std::string, std::string> shared;
  bool live = false;
  bool json = false;
  bool dot = false;
};

HwGraph node_hardware(const Yaml& document, const HwOptions& options) {
  const Topology topology = read_topology(document).value();
  if (options.node.empty() && topology.nodes.size() > 1) {
    throw Error("{}: choose one of its {} nodes, as with --node '{}'", options.source, topology.nodes.size(),
                topology.nodes.front().name);
  }
  const NodeSpec& node =
      options.node.empty() ? topology.nodes.front() : *document.unwrap(topology.find(options.node));
  return options.live ? live_hardware(node).value().graph : modelled_hardware(node).value();
}

HwGraph chosen_hardware(const HwOptions& options) {
  const bool wants_node = !options.node.empty() || options.live;
  if (options.source == "discover" && options.node.empty()) return live_hardware({}).value().graph;
  if (!wants_node && !is_yaml_source(options.source)) return load_hardware(options.source).value();
  if (!is_yaml_source(options.source) && !std::filesystem::exists(options.source)) {
    throw Error("--node and --live need a topology file, and '{}' is not one", options.source);
  }
  const Yaml document = Yaml::load(options.source).value();
  const bool is_hardware_file = !wants_node && (document.find("components") || document.find("base"));
  return is_hardware_file ? read_hardware(document).value() : node_hardware(document, options);
}

ComponentId pu_named(const HwGraph& graph, const std::string& name) {
  if (const auto id = graph.find(name); id && graph.component(*id).role == Role::pu) return *id;
  std::vector<std::string_view> names;
  for (const ComponentId pu : graph.pus()) names.emplace_back(graph.component(pu).name);
  throw Error("--shared: no PU is named '{}' (the PUs: {})", name, fmt::join(names, ", "));
}

std::string shown(const HwOptions& options) {
  const bool compare = !options.shared.first.empty() || !options.shared.second.empty();
  if (options.dot && (options.json || compare))
    throw Error("--dot cannot be combined with --json or --shared");
  const HwGraph graph = chosen_hardware(options);
  if (compare) {
    const ComponentId first = pu_named(graph, options.shared.first);
    const ComponentId second = pu_named(graph, options.shared.second);
    return options.json ? shared_json(graph, first, second) : shared_text(graph, first, second);
  }
  if (options.json) return hardware_json(graph);
  if (options.dot) return hardware_dot(graph);
  return hardware_tree(graph, options.live ? Executors::shown : Executors::hidden);
}

}  // namespace

Command hw_command() {
  const auto options = std::make_shared<HwOptions>();
  return {"hw",
          "Show a HW-graph; this machine's by default",
          {{"SOURCE", &options->source,
            fmt::format("An hwloc XML file, a hardware or topology file, or a device: {}",
                        fmt::join(device_names(), ", "))},
           {"--node", &options->node, "The node of a topology file"},
           {"--live", &options->live, "As the node would run on this machine: which PUs have an executor"},
           {"--shared", &options->shared, "Show where the compute paths of two PUs meet"},
           {"--json", &options->json, "Print JSON"},
           {"--dot", &options->dot, "Print a Graphviz graph"}},
          [options] {
            fmt::print("{}", shown(*options));
            return kAllWell;
          }};
}

}  // namespace canopy::cli
