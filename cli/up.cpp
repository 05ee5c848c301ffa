#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <map>
#include <set>

#include "cli/commands.h"
#include "cli/log.h"
#include "cli/report_text.h"
#include "cli/stop_signal.h"
#include "hwgraph/topology.h"
#include "orchestrator/client/client.h"
#include "orchestrator/wire/address.h"
#include "orchestrator/wire/home.h"
#include "orchestrator/wire/keys.h"
#include "orchestrator/wire/store.h"

namespace canopy::cli {
namespace {

using namespace std::chrono_literals;
using wire::now;

constexpr Duration kTimeToStart = 120s;
constexpr Duration kTimeToStop = 5s;
constexpr Duration kBetweenChecks = 20ms;

struct Arguments : LogArguments {
  std::string topology;
};

// Reading each node's hardware also finds its faults before any node starts.
void warn_of_shared_cpus(const Topology& topology, const Logger& log) {
  std::map<int, std::vector<std::string_view>> users;
  for (const NodeSpec& node : topology.nodes) {
    const HwGraph hardware = live_hardware(node).value().graph;
    std::set<int> cpus;
    for (const ComponentId pu : hardware.pus()) {
      if (const auto cpu = hardware.component(pu).os_cpu) cpus.insert(*cpu);
    }
    for (const int cpu : cpus) users[cpu].emplace_back(node.name);
  }
  std::map<std::vector<std::string_view>, std::vector<int>> shared;
  for (const auto& [cpu, names] : users) {
    if (names.size() > 1) shared[names].push_back(cpu);
  }
  for (const auto& [names, cpus] : shared) {
    log(LogLevel::warning,
        fmt::format(
            "the nodes {} share CPU{} {}, and each predicts as if it were alone; give them separate `cpus`",
            fmt::join(names, ", "), cpus.size() == 1 ? "" : "s", fmt::join(cpus, ", ")));
  }
}

// Every node of a topology, as a process on this machine.
class Site {
 public:
  Site(const Topology& topology, const Arguments& arguments, const Logger& log, wire::Poller& poller)
      : topology_(topology), log_(log), poller_(poller) {
    for (const NodeSpec& node : topology.nodes) {
      if (wire::LocalSocket::is_served(node.name)) {
        throw Error("a node named '{}' is already running under {}", node.name, canopy_home().string());
      }
    }
    for (const NodeSpec& node : topology.nodes) {
      node_keys(node.name).value();
      forget_address(node.name);
    }
    for (const NodeSpec& node : topology.nodes) {
      if (!node.parent.empty()) give_address(*topology.find(node.parent).value());
      for (const std::string& standby : node.standby) give_address(*topology.find(standby).value());
    }
    for (const NodeSpec& node : topology.nodes) start(node, arguments);
  }

  ~Site() {
    for (const auto& [name, process] : running_) kill(process.id(), SIGTERM);
    const Instant limit = now() + kTimeToStop;
    for (const auto& [name, process] : running_) {
      if (process.exits_within(std::max(limit - now(), Duration::zero()))) continue;
      log_(LogLevel::error, "node '" + name + "' did not stop when asked, and was killed");
    }
  }

  // Says how a node has ended, if one has since the last call.
  std::optional<std::string> take_exit() {
    for (auto& [name, process] : running_) {
      if (!process.exits_within(0s)) continue;
      poller_.remove(process.exit_descriptor());
      process.stop();
      std::string ending = fmt::format("node '{}' {}", name, process.ending());
      running_.erase(running_.find(name));
      return ending;
    }
    return std::nullopt;
  }

  // Those that their root, or the private node above them, does not yet show as up.
  std::set<std::string> missing() const {
    std::set<std::string> names;
    for (const auto& [name, process] : running_) names.insert(name);
    for (const NodeSpec& root : topology_.nodes) {
      if (!root.parent.empty() && !root.is_private) continue;
      const auto nodes =
          attempt([&] { return Client::connect(root.name, {.patience = 2s})->status().value(); });
      if (!nodes) continue;
      for (const NodeStatus& node : *nodes) {
        if (node.name == root.name && !root.parent.empty()) continue;
        const auto ours = running_.find(node.name);
        if (node.state == PeerState::up && ours != running_.end() && node.pid == ours->second.id())
          names.erase(node.name);
      }
    }
    return names;
  }

 private:
  void give_address(const NodeSpec& parent) {
    if (addresses_.contains(parent.name)) return;
    const std::string address =
        parent.listen.empty() ? ports_.emplace_back().address() : wire::without_wildcard(parent.listen);
    record_address(parent.name, address).value();
    addresses_[parent.name] = address;
  }

  void start(const NodeSpec& node, const Arguments& arguments) {
    std::vector<std::string> command = {std::filesystem::read_symlink("/proc/self/exe"),
                                        "node",
                                        arguments.topology,
                                        "--name",
                                        node.name,
                                        "--emulate-link"};
    command.insert(command.end(), {"--log-format", arguments.log_format, "--log-level", arguments.log_level});
    if (node.listen.empty() && addresses_.contains(node.name)) {
      command.insert(command.end(), {"--listen", addresses_.at(node.name)});
    }
    if (!node.parent.empty()) command.insert(command.end(), {"--parent-address", addresses_.at(node.parent)});
    for (const std::string& standby : node.standby)
      command.insert(command.end(), {"--standby-address", addresses_.at(standby)});
    const Descriptor nothing(checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
    // Standard output is kept for `ready`.
    const std::vector descriptors = {nothing.get(), STDERR_FILENO, STDERR_FILENO};
    poller_.add(running_.try_emplace(node.name, command, descriptors).first->second.exit_descriptor(), 1);
  }

  const Topology& topology_;
  const Logger& log_;
  wire::Poller& poller_;
  std::list<wire::ReservedPort> ports_;
  std::map<std::string, std::string> addresses_;  // of parents, as their children dial them
  std::map<std::string, ChildProcess> running_;
};

int up(const Arguments& arguments) {
  const Topology topology = load_topology(arguments.topology).value();
  const Logger log = arguments.logger();
  if (topology.nodes.size() > 1) warn_of_shared_cpus(topology, log);
  wire::Poller poller;
  const StopSignal stop([&] { poller.wake(); });
  Site site(topology, arguments, log, poller);

  const Instant begun = now();
  for (int times_whole = 0; times_whole < 2;) {
    // Most trees are whole within a few of the longer pauses, so the first checks come sooner.
    const Duration pause = std::clamp<Duration>((now() - begun) / 8, 2ms, kBetweenChecks);
    poller.wait(now() + (times_whole > 0 ? kBetweenChecks : pause));
    if (stop.raised()) return kAllWell;
    if (const auto ending = site.take_exit()) throw Error("{} before the tree was ready", *ending);
    const std::set<std::string> missing = site.missing();
    times_whole = missing.empty() ? times_whole + 1 : 0;
    if (!missing.empty() && now() > begun + kTimeToStart) {
      throw Error("these nodes were not up after {}: {}", format_duration(kTimeToStart),
                  fmt::join(missing, ", "));
    }
  }
  print_line("ready");

  while (!stop.raised()) {
    while (const auto ending = site.take_exit()) log(LogLevel::error, *ending + "; the others go on");
    poller.wait(wire::kNever);
  }
  return kAllWell;
}

}  // namespace

Command up_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {"up", "Run every node of a topology on this machine, with its links emulated",
          arguments->with_log_options({{"TOPOLOGY", &arguments->topology, "A topology file", true}}),
          [arguments] { return arguments->logging_failure([&] { return up(*arguments); }); }};
}

}  // namespace canopy::cli
