#include "orchestrator/node/node.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <span>
#include <tuple>

#include "cli/commands.h"
#include "cli/log.h"
#include "orchestrator/wire/home.h"
#include "orchestrator/wire/keys.h"

namespace canopy::cli {
namespace {

struct Arguments : LogArguments {
  std::string topology;
  std::string name;
  std::vector<std::string> tokens;
  std::string listen;
  std::string parent_address;
  std::vector<std::string> standby_addresses;
  bool emulate_link = false;
};

std::string parent_address(const Topology& topology, const std::string& name, const NodeSpec& spec) {
  const NodeSpec& parent = *topology.find(name).value();
  if (!parent.advertise.empty()) return parent.advertise;
  if (auto recorded = recorded_address(parent.name)) return *std::move(recorded);
  parent.entry->fail(fmt::format("node '{}' needs `listen`, the address at which '{}' can reach it",
                                 parent.name, spec.name));
}

NodeOptions read_options(const Arguments& arguments) {
  const Topology topology = load_topology(arguments.topology).value();
  NodeOptions options{*topology.find(arguments.name).value(), arguments.parent_address};
  NodeSpec& spec = options.spec;
  const bool has_children = std::ranges::any_of(topology.nodes, [&](const NodeSpec& other) {
    return other.parent == spec.name || std::ranges::count(other.standby, spec.name) > 0;
  });
  if (!arguments.listen.empty()) spec.listen = arguments.listen;
  if (spec.listen.empty() && has_children) spec.listen = recorded_address(spec.name).value_or("");
  if (spec.listen.empty() && has_children) {
    spec.entry->fail(fmt::format("node '{}' has children or is a standby, so it needs `listen`", spec.name));
  }
  if (!spec.parent.empty() && options.parent_address.empty())
    options.parent_address = parent_address(topology, spec.parent, spec);
  options.standby_addresses = arguments.standby_addresses;
  for (std::size_t index = options.standby_addresses.size(); index < spec.standby.size(); ++index)
    options.standby_addresses.push_back(parent_address(topology, spec.standby[index], spec));
  options.read_spec = [path = arguments.topology, name = spec.name] {
    return attempt([&] {
      const Topology edited = load_topology(path).value();
      const Result<const NodeSpec*> own = edited.find(name);
      if (!own) throw Error("{}: {}", path, own.error().what());
      return **own;
    });
  };
  options.owns_process = true;
  options.serves = true;
  options.emulates_link = arguments.emulate_link;
  options.log = [log = arguments.logger(spec.name)](bool is_warning, std::string_view text) {
    log(is_warning ? LogLevel::warning : LogLevel::info, text);
  };
  return options;
}

void accept_tokens(const NodeSpec& spec, std::vector<std::string> tokens) {
  std::vector<std::string> parents = spec.standby;
  parents.insert(parents.begin(), spec.parent);
  for (std::string& token : tokens) {
    if (token == "-") std::cin >> token;
    if (!token.empty()) accept_invitation(spec.name, parents, token).value();
  }
}

using Segments = std::vector<std::span<std::byte>>;

// The first segment of each library, which holds its tables of symbols and relocations. Nothing writes to it.
Segments loader_tables() {
  const auto collect = [](dl_phdr_info* library, std::size_t, void* found) {
    for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || segment.p_offset != 0 || segment.p_flags != PF_R) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      auto* start = reinterpret_cast<std::byte*>(library->dlpi_addr + segment.p_vaddr);
      static_cast<Segments*>(found)->emplace_back(start, segment.p_memsz);
    }
    return 0;
  };
  Segments tables;
  dl_iterate_phdr(collect, &tables);
  return tables;
}

int run_node(const Arguments& arguments) {
  const Segments tables = loader_tables();  // before any plug-in is loaded
  NodeOptions options = read_options(arguments);
  accept_tokens(options.spec, arguments.tokens);

  sigset_t awaited;
  sigemptyset(&awaited);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&awaited, number);
  pthread_sigmask(SIG_BLOCK, &awaited, nullptr);
  // A log that nobody reads any more is no reason to stop.
  std::signal(SIGPIPE, SIG_IGN);

  const auto log = options.log;
  const std::unique_ptr<Node> node = Node::start(std::move(options)).value();
  // The dynamic loader has read them, and they would stay resident. A page that it needs again comes from its
  // file.
  for (const auto table : tables) madvise(table.data(), table.size(), MADV_DONTNEED);
  log(false, "running");
  // The node logs what comes of a reload.
  for (int number = 0; sigwait(&awaited, &number) == 0 && number == SIGHUP;) std::ignore = node->reload();
  // A task that hangs on a thread would keep the node from ending. The journal is written before that wait.
  constexpr unsigned kSecondsToEnd = 20;
  alarm(kSecondsToEnd);
  return kAllWell;
}

}  // namespace

Command node_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {"node", "Run one node of a topology",
          arguments->with_log_options(
              {{"TOPOLOGY", &arguments->topology, "The topology file", true},
               {"--name", &arguments->name, "Which of its nodes this is", true},
               {"--token", &arguments->tokens,
                "From `canopy invite` on the parent's machine, and again for each standby; - reads one from "
                "standard input"},
               {"--listen", &arguments->listen, "Listen here, whatever the file says"},
               {"--parent-address", &arguments->parent_address, "Dial this, whatever the file says"},
               {"--standby-address", &arguments->standby_addresses, "The same for each standby, in order"},
               {"--emulate-link", &arguments->emulate_link,
                "Slow the link to the parent to what the file declares"}}),
          [arguments] { return arguments->logging_failure([&] { return run_node(*arguments); }); }};
}

}  // namespace canopy::cli
