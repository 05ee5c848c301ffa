#include "orchestrator/node/node.h"

#include <sched.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <iostream>

#include "cli/commands.h"
#include "orchestrator/wire/home.h"
#include "orchestrator/wire/keys.h"

namespace canopy::cli {
namespace {

struct Arguments {
  std::string topology;
  std::string name;
  std::string token;
  std::string listen;
  std::string parent_address;
  bool emulate_link = false;
};

std::string parent_address(const Topology& topology, const NodeSpec& spec) {
  const NodeSpec& parent = *topology.find(spec.parent).value();
  if (!parent.advertise.empty()) return parent.advertise;
  if (auto recorded = recorded_address(parent.name)) return *std::move(recorded);
  parent.entry->fail(fmt::format("node '{}' needs `listen`, the address at which '{}' can reach it",
                                 parent.name, spec.name));
}

NodeOptions read_options(const Arguments& arguments) {
  const Topology topology = load_topology(arguments.topology).value();
  NodeOptions options{*topology.find(arguments.name).value(), arguments.parent_address};
  NodeSpec& spec = options.spec;
  const bool has_children =
      std::ranges::find(topology.nodes, spec.name, &NodeSpec::parent) != topology.nodes.end();
  if (!arguments.listen.empty()) spec.listen = arguments.listen;
  if (spec.listen.empty() && has_children) spec.listen = recorded_address(spec.name).value_or("");
  if (spec.listen.empty() && has_children) {
    spec.entry->fail(fmt::format("node '{}' has children, so it needs `listen`", spec.name));
  }
  if (!spec.parent.empty() && options.parent_address.empty())
    options.parent_address = parent_address(topology, spec);
  options.serves = true;
  options.emulates_link = arguments.emulate_link;
  options.log = [name = spec.name](bool is_warning, std::string_view text) {
    std::cerr << fmt::format("{}: {}{}\n", name, is_warning ? "warning: " : "", text);
  };
  return options;
}

// Before any thread starts, so that all of them keep to the node's CPUs.
void confine_process(const NodeSpec& spec) {
  if (spec.cpus.empty()) return;
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  const LiveHardware hardware = live_hardware(spec).value();
  for (const int cpu : hardware.cpus) CPU_SET(cpu, &cpus);
  if (sched_setaffinity(0, sizeof(cpus), &cpus) != 0)
    throw Error("cannot keep to the node's CPUs: {}", std::strerror(errno));
}

int run_node(Arguments& arguments) {
  NodeOptions options = read_options(arguments);
  if (arguments.token == "-") std::cin >> arguments.token;
  if (!arguments.token.empty())
    accept_invitation(options.spec.name, options.spec.parent, arguments.token).value();
  confine_process(options.spec);

  sigset_t ending;
  sigemptyset(&ending);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&ending, number);
  pthread_sigmask(SIG_BLOCK, &ending, nullptr);
  // A log that nobody reads any more is no reason to stop.
  std::signal(SIGPIPE, SIG_IGN);

  const auto log = options.log;
  const std::unique_ptr<Node> node = Node::start(std::move(options)).value();
  log(false, "running");
  int number = 0;
  sigwait(&ending, &number);
  return kAllWell;
}

}  // namespace

Command node_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {
      "node",
      "Run one node of a topology",
      {{"TOPOLOGY", &arguments->topology, "The topology file", true},
       {"--name", &arguments->name, "Which of its nodes this is", true},
       {"--token", &arguments->token,
        "From `canopy invite` on the parent's machine; - reads it from standard input"},
       {"--listen", &arguments->listen, "Listen here, whatever the file says"},
       {"--parent-address", &arguments->parent_address, "Dial this, whatever the file says"},
       {"--emulate-link", &arguments->emulate_link, "Slow the link to the parent to what the file declares"}},
      [arguments] { return run_node(*arguments); }};
}

}  // namespace canopy::cli
