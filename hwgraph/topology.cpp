#include "hwgraph/topology.h"

#include <arpa/inet.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <iterator>
#include <set>
#include <unordered_map>

#include "base/numbers.h"
#include "hwgraph/declared.h"
#include "hwgraph/names.h"
#include "hwgraph/policy_spec.h"
#include "hwgraph/python_spec.h"
#include "hwgraph/retrainings_spec.h"
#include "hwgraph/standby.h"

namespace canopy {
namespace {

constexpr std::size_t kMostNodes = 100'000;
constexpr std::size_t kMostNamesListed = 20;
constexpr int kHighestCpu = 8191;
constexpr int kHighestPort = 65535;

std::optional<int> whole_number(std::string_view digits, int most) {
  const std::optional<int> number = parse_number<int>(digits);
  return number >= 0 && number <= most ? number : std::nullopt;
}

bool is_host(const std::string& host) {
  in6_addr parsed{};
  if (host.starts_with('[') && host.ends_with(']')) {
    return inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &parsed) == 1;
  }
  if (host.find_first_not_of("0123456789.") == std::string::npos) {
    return inet_pton(AF_INET, host.c_str(), &parsed) == 1;
  }
  return std::ranges::all_of(host, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
  });
}

enum class Wildcard : std::uint8_t { allowed, refused };

std::string read_address(const Yaml& value, Wildcard wildcard) {
  constexpr std::string_view kScheme = "tcp://";
  const std::string text = value.text();
  const auto fail = [&](std::string_view cause) {
    value.fail(fmt::format("'{}' is not an address such as tcp://10.0.0.5:7700: {}", printable(text), cause));
  };
  if (!text.starts_with(kScheme)) fail("it must start with tcp://");
  const std::size_t colon = text.rfind(':');
  const int port = whole_number(std::string_view(text).substr(colon + 1), kHighestPort).value_or(0);
  if (port == 0) fail("it must end with a port from 1 to 65535");
  std::string host = text.substr(kScheme.size(), colon - kScheme.size());
  if (host == "*") host = "0.0.0.0";
  if (!is_host(host)) fail("the host must be a name, an IPv4 address, or an IPv6 address in brackets");
  if (wildcard == Wildcard::refused && (host == "0.0.0.0" || host == "[::]"))
    fail("no child can dial a wildcard");
  return fmt::format("{}{}:{}", kScheme, host, port);
}

std::vector<int> read_cpus(const Yaml& list) {
  std::vector<int> cpus;
  std::set<int> seen;
  for (const Yaml& item : list.items()) {
    const std::string text = item.text();
    const std::size_t dash = text.find('-');
    const auto first = whole_number(text.substr(0, dash), kHighestCpu);
    const auto last = dash == std::string::npos ? first : whole_number(text.substr(dash + 1), kHighestCpu);
    if (!first || !last || *last < *first) {
      item.fail(
          fmt::format("expected a CPU from 0 to {} or a range such as 0-3, not '{}'", kHighestCpu, text));
    }
    for (int cpu = *first; cpu <= *last; ++cpu) {
      if (!seen.insert(cpu).second) item.fail(fmt::format("CPU {} is listed twice", cpu));
      cpus.push_back(cpu);
    }
  }
  if (cpus.empty()) list.fail("'cpus' is empty; for a node that runs nothing, write 'hardware: none'");
  return cpus;
}

std::vector<int> read_gpus(const Yaml& list) {
  constexpr int kHighestGpu = 1023;
  std::vector<int> gpus;
  for (const Yaml& item : list.items()) {
    const auto gpu = static_cast<int>(item.integer(0, kHighestGpu));
    if (std::ranges::count(gpus, gpu) > 0) item.fail(fmt::format("GPU {} is listed twice", gpu));
    gpus.push_back(gpu);
  }
  return gpus;
}

LinkSpec read_link(const Yaml& map) {
  map.allow_keys({"bandwidth", "latency"});
  LinkSpec link;
  if (const auto bandwidth = map.find("bandwidth")) link.bandwidth = read_bandwidth(*bandwidth);
  if (const auto latency = map.find("latency")) link.latency = latency->duration();
  return link;
}

NodeSpec read_node(const Yaml& entry) {
  entry.allow_keys({"name",    "parent",   "listen",      "advertise",  "link",   "cpus",
                    "gpus",    "commands", "trust_peers", "plugins",    "python", "policy",
                    "power",   "hardware", "streams",     "times",      "count",  "limits",
                    "retries", "standby",  "private",     "retrainings"});
  NodeSpec node{.name = entry.at("name").text(),
                .hardware = entry.find("hardware"),
                .streams = entry.find("streams"),
                .entry = entry};
  entry.at("name").unwrap(check_node_name(node.name));
  if (const auto parent = entry.find("parent")) {
    node.parent = parent->text();
    parent->unwrap(check_node_name(node.parent));
  }
  if (const auto listen = entry.find("listen")) node.listen = read_address(*listen, Wildcard::allowed);
  const auto advertise = entry.find("advertise");
  node.advertise = advertise ? read_address(*advertise, Wildcard::refused) : node.listen;
  if (const auto link = entry.find("link")) {
    node.link = read_link(*link);
    if (node.parent.empty()) link->fail("'link' is the way to the parent, and this node has no 'parent'");
  }
  if (const auto standby = entry.find("standby")) node.standby = read_standby(*standby, node);
  if (const auto is_private = entry.find("private")) node.is_private = is_private->boolean();
  if (const auto limits = entry.find("limits")) node.limits = read_limits(*limits);
  if (const auto cpus = entry.find("cpus")) node.cpus = read_cpus(*cpus);
  if (const auto gpus = entry.find("gpus")) node.gpus = read_gpus(*gpus);
  if (const auto commands = entry.find("commands")) {
    for (const auto& [name, argv] : commands->entries()) node.commands[name] = read_command(argv);
  }
  if (const auto times = entry.find("times")) {
    for (const auto& [kind, by_class] : times->entries()) {
      for (const auto& [pu_class, time] : by_class.entries()) node.times[kind][pu_class] = time.duration();
    }
  }
  if (const auto trust = entry.find("trust_peers")) node.trust_peers = trust->boolean();
  if (const auto python = entry.find("python")) node.python = read_python(*python);
  if (const auto plugins = entry.find("plugins")) {
    for (const Yaml& plugin : plugins->items()) node.plugins.push_back(plugin.path());
  }
  if (const auto policy = entry.find("policy")) node.policy = read_policy(*policy);
  if (const auto retrainings = entry.find("retrainings")) node.retrainings = read_retrainings(*retrainings);
  if (const auto power = entry.find("power")) node.power = read_power(*power);
  return node;
}

using NodeIndex = std::unordered_map<std::string_view, const NodeSpec*>;

void check_no_loop(const Topology& topology, const NodeIndex& index) {
  // Each node is marked with the first node that climbed through it, so none is climbed through twice.
  std::unordered_map<const NodeSpec*, const NodeSpec*> climber;
  for (const NodeSpec& start : topology.nodes) {
    const NodeSpec* node = &start;
    if (climber.contains(node)) continue;
    while (!node->parent.empty() && climber.emplace(node, &start).second) node = index.at(node->parent);
    if (node->parent.empty() || climber.at(node) != &start) continue;

    std::vector<std::string_view> loop = {node->name, node->parent};
    while (loop.back() != node->name && loop.size() < kMostNamesListed) {
      loop.emplace_back(index.at(loop.back())->parent);
    }
    if (loop.back() != node->name) loop.emplace_back("...");
    node->entry->at("parent").fail(
        fmt::format("the parents form a loop (a cycle): {}", fmt::join(loop, " -> ")));
  }
}

NodeIndex index_by_name(const Topology& topology) {
  NodeIndex index;
  for (const NodeSpec& node : topology.nodes) {
    const auto [first, is_new] = index.emplace(node.name, &node);
    if (is_new) continue;
    node.entry->at("name").fail(
        fmt::format("duplicate node '{}'; the first is at {}", node.name, first->second->entry->place()));
  }
  return index;
}

// Gives each entry its copies: `count` of them under each copy of its parent.
class Stamper {
 public:
  explicit Stamper(const Topology& entries) : entries_(entries), copies_(entries.nodes.size()) {}

  Topology stamp() && {
    const NodeIndex index = index_by_name(entries_);
    std::unordered_multimap<std::string_view, const NodeSpec*> children;
    std::vector<const NodeSpec*> stamped;
    for (const NodeSpec& entry : entries_.nodes) {
      if (index.contains(entry.parent)) {
        children.emplace(entry.parent, &entry);
      } else {
        add_copies(entry, entry.parent, "");
        stamped.push_back(&entry);
      }
    }
    while (!stamped.empty()) {
      const NodeSpec& parent = *stamped.back();
      stamped.pop_back();
      for (auto [child, end] = children.equal_range(parent.name); child != end; ++child) {
        for (const NodeSpec& copy : copies_of(parent))
          add_copies(*child->second, copy.name, copy.name.substr(parent.name.size()));
        stamped.push_back(child->second);
      }
    }

    Topology topology;
    for (const NodeSpec& entry : entries_.nodes) {
      // An entry in a loop has none, and is kept for the check that reports the loop.
      if (copies_of(entry).empty()) topology.nodes.push_back(entry);
      std::ranges::move(copies_of(entry), std::back_inserter(topology.nodes));
    }
    return topology;
  }

 private:
  std::vector<NodeSpec>& copies_of(const NodeSpec& entry) { return copies_[&entry - entries_.nodes.data()]; }

  void add_copies(const NodeSpec& spec, const std::string& parent, const std::string& parent_suffix) {
    const Yaml& entry = *spec.entry;
    const auto count = entry.find("count");
    const std::size_t copies = count ? count->integer(1, kMostNodes) : 1;
    total_ += copies;
    if (total_ > kMostNodes)
      count.value_or(entry).fail(fmt::format("this makes more than {} nodes", kMostNodes));
    if (copies_of(spec).size() + copies > 1 && !spec.advertise.empty())
      entry.fail(fmt::format("the copies of '{}' cannot share one `listen` or `advertise`", spec.name));
    for (std::size_t number = 0; number < copies; ++number) {
      NodeSpec& copy = copies_of(spec).emplace_back(spec);
      copy.name += count ? fmt::format("{}-{}", parent_suffix, number) : parent_suffix;
      copy.parent = parent;
      // One list serves all the copies, so it may name this one or its parent.
      if (copy.name != spec.name)
        std::erase_if(copy.standby,
                      [&](const std::string& name) { return name == copy.name || name == parent; });
      if (const Result<> checked = check_node_name(copy.name); !checked)
        entry.at("name").fail(fmt::format("its copy '{}': {}", copy.name, checked.error().what()));
    }
  }

  const Topology& entries_;
  std::vector<std::vector<NodeSpec>> copies_;
  std::size_t total_ = 0;
};

void check_tree(const Topology& topology) {
  const NodeIndex index = index_by_name(topology);
  for (const NodeSpec& node : topology.nodes) {
    if (node.parent.empty() || index.contains(node.parent)) continue;
    node.entry->at("parent").fail(
        fmt::format("unknown parent: {}", topology.find(node.parent).error().what()));
  }
  check_no_loop(topology, index);
  check_standbys(topology);
}

}  // namespace

Result<const NodeSpec*> Topology::find(std::string_view name) const {
  const auto found = std::ranges::find(nodes, name, &NodeSpec::name);
  if (found != nodes.end()) return &*found;
  std::vector<std::string_view> names;
  names.reserve(nodes.size());
  for (const NodeSpec& node : nodes) names.emplace_back(node.name);
  const std::string hint = suggestion(name, names);
  if (names.size() > kMostNamesListed) {
    names.resize(kMostNamesListed);
    names.emplace_back("...");
  }
  return Error("no node is named '{}' (the nodes: {}){}", printable(name), fmt::join(names, ", "), hint);
}

Result<> check_node_name(std::string_view name) {
  if (auto checked = check_name(name); !checked) return checked;
  if (name.find('/') != std::string_view::npos) return Error("the node name '{}' cannot contain '/'", name);
  if (name.starts_with('.')) return Error("the node name '{}' cannot start with a dot", name);
  return {};
}

Result<Topology> read_topology(const Yaml& document) {
  return attempt([&] {
    document.allow_keys({"nodes"});
    const Yaml list = document.at("nodes");
    const std::vector<Yaml> entries = list.items();
    if (entries.empty()) list.fail("'nodes' is empty");
    if (entries.size() > kMostNodes) list.fail(fmt::format("more than {} nodes", kMostNodes));
    Topology topology;
    topology.nodes.reserve(entries.size());
    for (const Yaml& entry : entries) topology.nodes.push_back(read_node(entry));
    topology = Stamper(topology).stamp();
    check_tree(topology);
    return topology;
  });
}

Result<Topology> load_topology(const std::filesystem::path& path) {
  const auto document = Yaml::load(path);
  if (!document) return document.error();
  return read_topology(*document);
}

}  // namespace canopy
