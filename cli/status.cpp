#include <map>

#include "base/json.h"
#include "base/printable.h"
#include "base/watts.h"
#include "cli/client_arguments.h"
#include "cli/commands.h"
#include "cli/report_text.h"

namespace canopy::cli {
namespace {

std::string node_json(const NodeStatus& node) {
  const std::string pus = comma_separated(node.pus, [](const PuStatus& pu) {
    return fmt::format(R"({{"name": {}, "has_executor": {}, "tasks": {}, "drained": {}}})",
                       json_string(pu.name), pu.has_executor, pu.tasks, pu.drained);
  });
  return fmt::format(
      R"({{"name": {}, "parent": {}, "state": "{}", "pid": {}, "power_w": {}, "energy_j": {}, "pus": [{}]}})",
      json_string(node.name), json_name(node.parent), to_string(node.state),
      node.pid ? std::to_string(*node.pid) : "null", json_number(node.power), json_number(node.energy), pus);
}

std::string pu_text(const PuStatus& pu) {
  if (!pu.has_executor) return pu.name + " (no executor)";
  if (pu.tasks == 0) return pu.drained ? pu.name + " (drained)" : pu.name;
  return fmt::format("{} ({}{})", pu.name, pu.drained ? "draining, " : "", counted(pu.tasks, "task"));
}

std::string power_text(const NodeStatus& node) {
  if (!node.power) return "";
  return fmt::format("; {}{}", format_power(*node.power),
                     node.energy ? fmt::format(", {} so far", format_energy(*node.energy)) : "");
}

// Each node under its parent, indented.
void print_tree(const std::vector<NodeStatus>& nodes) {
  std::map<std::string_view, std::vector<std::size_t>> lineages;
  std::map<std::vector<std::size_t>, std::string> labels;
  std::size_t width = 4;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    std::vector<std::size_t> lineage = lineages[nodes[index].parent];
    std::string label = std::string(2 * lineage.size(), ' ') + nodes[index].name;
    width = std::max(width, label.size());
    lineage.push_back(index);
    labels[lineage] = std::move(label);
    lineages[nodes[index].name] = std::move(lineage);
  }
  print_line(fmt::format("{:{}}  {:8}  {:>7}  PUS", "NODE", width, "STATE", "PID"));
  for (const auto& [lineage, label] : labels) {
    const NodeStatus& node = nodes[lineage.back()];
    print_line(printable(fmt::format("{:{}}  {:8}  {:>7}  {}{}", label, width, to_string(node.state),
                                     node.pid ? std::to_string(*node.pid) : "-",
                                     node.pus.empty() ? "-" : comma_separated(node.pus, pu_text),
                                     power_text(node))));
  }
}

int status(const ClientArguments& arguments) {
  const std::vector<NodeStatus> nodes = arguments.connect()->status().value();
  if (arguments.json) {
    print_line(fmt::format(R"({{"nodes": [{}]}})", comma_separated(nodes, node_json)));
  } else {
    print_tree(nodes);
  }
  return kAllWell;
}

}  // namespace

Command status_command() {
  const auto arguments = std::make_shared<ClientArguments>();
  return {"status", "Show a node and its descendants", arguments->with({}),
          [arguments] { return status(*arguments); }};
}

}  // namespace canopy::cli
