#include <algorithm>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/report_text.h"
#include "hwgraph/topology.h"
#include "orchestrator/wire/address.h"
#include "orchestrator/wire/home.h"
#include "orchestrator/wire/keys.h"

namespace canopy::cli {
namespace {

struct Arguments {
  std::string topology;
  std::string name;
  std::string node;
  bool client = false;
  bool json = false;
};

const NodeSpec& host_of_child(const Topology& topology, const Arguments& arguments) {
  if (arguments.name.empty()) throw Error("say whom to invite: --name CHILD, or --client");
  const NodeSpec& child = *topology.find(arguments.name).value();
  if (child.parent.empty()) child.entry->fail(fmt::format("'{}' has no parent to invite it", child.name));
  if (!arguments.node.empty() && arguments.node != child.parent) {
    throw Error("the parent of '{}' is '{}', not '{}'", child.name, child.parent, arguments.node);
  }
  return *topology.find(child.parent).value();
}

const NodeSpec& host_of_client(const Topology& topology, const Arguments& arguments) {
  if (!arguments.node.empty()) return *topology.find(arguments.node).value();
  const auto is_root = [](const NodeSpec& node) { return node.parent.empty(); };
  if (std::ranges::count_if(topology.nodes, is_root) != 1)
    throw Error("say with --node which node the client will use");
  return *std::ranges::find_if(topology.nodes, is_root);
}

std::string address_of(const NodeSpec& host) {
  const std::string address = host.listen.empty() ? recorded_address(host.name).value_or("") : host.advertise;
  if (address.empty()) {
    host.entry->fail(
        fmt::format("'{}' needs `listen`, such as tcp://10.0.0.5:7700, to be dialled", host.name));
  }
  if (wire::without_wildcard(address) != address) {
    host.entry->fail(
        fmt::format("'{}' listens on every address, so it needs `advertise`: the one to dial", host.name));
  }
  return address;
}

int invite_guest(const Arguments& arguments) {
  const Topology topology = load_topology(arguments.topology).value();
  const NodeSpec& host =
      arguments.client ? host_of_client(topology, arguments) : host_of_child(topology, arguments);
  const Guest guest{arguments.client ? PeerRole::client : PeerRole::child,
                    arguments.name.empty() ? "client" : arguments.name};
  check_node_name(guest.name).value();
  const std::string address = address_of(host);
  const std::string token = invite(host.name, address, guest).value();
  if (arguments.json) {
    print_line(fmt::format(R"({{"node": {}, "address": {}, "name": {}, "role": "{}", "token": {}}})",
                           json_string(host.name), json_string(address), json_string(guest.name),
                           arguments.client ? "client" : "child", json_string(token)));
    return kAllWell;
  }
  print_line(token);
  fmt::print(
      stderr,
      "This token is a secret. It lets '{0}' use '{1}' at {2}, in place of any earlier token for '{0}'.\n"
      "On the other machine, run once:\n  canopy {3} --token TOKEN\n",
      guest.name, host.name, address,
      arguments.client ? "status --node " + host.name : "node TOPOLOGY --name " + guest.name);
  return kAllWell;
}

}  // namespace

Command invite_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {"invite",
          "Print a token that lets a child or a client on another machine reach a node on this one",
          {
              {"TOPOLOGY", &arguments->topology, "A topology file", true},
              {"--name", &arguments->name, "The child to invite; with --client, a name for the client"},
              {"--client", &arguments->client, "Invite a client, not a child"},
              {"--node", &arguments->node, "The node that the client will use (default: the root)"},
              {"--json", &arguments->json, "Print JSON"},
          },
          [arguments] { return invite_guest(*arguments); }};
}

}  // namespace canopy::cli
