#include "orchestrator/sim/site.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "hwgraph/hardware.h"
#include "orchestrator/core/node_entry.h"
#include "tasks/builtin.h"

namespace canopy::sim {
namespace {

using namespace std::chrono_literals;

constexpr ByteCount kUndeclaredMemory = 1ULL << 60;

HwGraph with_executors(const HwGraph& declared) {
  HwParts parts{declared.components(), declared.links(), declared.power()};
  for (Component& component : parts.components) {
    if (component.role == Role::pu) component.os_cpu = 0;
    component.gpu.reset();
  }
  return HwGraph(std::move(parts));
}

// No live node drives an accelerator that has only a profile. Here it takes the kinds that have a time for
// it.
void run_on_accelerators(CoreConfig& config) {
  for (const Component& pu : config.hardware.components()) {
    if (!pu.operators) continue;
    for (KindDescriptor& kind : config.kinds) {
      if (kind.times.contains(pu.kind) && std::ranges::count(kind.pu_classes, pu.kind) == 0)
        kind.pu_classes.push_back(pu.kind);
    }
  }
}

// Reads each description once, however many nodes have it.
class Modeller {
 public:
  Modeller(Site& site, const KindLoader& load_kinds) : site_(site), load_kinds_(load_kinds) {}

  Site::Node model(const NodeSpec& spec) {
    if (spec.link.latency > kLongestLatency)
      spec.entry->at("link").fail("a simulated link's latency is at most 1min");
    Site::Node node{core_config_of(spec, hardware(spec))};
    CoreConfig& config = node.config;
    config.memory = host_capacity(config.hardware).value_or(kUndeclaredMemory);
    for (const ComponentId pu : config.hardware.pus())
      node.pu_classes.push_back(config.hardware.component(pu).kind);

    std::vector<std::string> classes = node.pu_classes;
    std::ranges::sort(classes);
    classes.erase(std::unique(classes.begin(), classes.end()), classes.end());
    const KindCatalog& known = kinds(spec);
    for (const KindDescriptor& kind : known.all()) {
      config.kinds.push_back(kind);
      // A kind whose time is exact stands in for any work.
      if (kind.time_is_exact) config.kinds.back().pu_classes = classes;
    }
    take_times(config, spec, known);
    run_on_accelerators(config);
    if (spec.streams) config.streams = read_streams(*spec.streams, known).value();
    return node;
  }

 private:
  const HwGraph& hardware(const NodeSpec& spec) {
    const std::string power = spec.entry && spec.power ? spec.entry->at("power").json() : "";
    const auto [entry, is_new] =
        hardware_.try_emplace({(spec.hardware ? spec.hardware->json() : "") + power, spec.cpus});
    if (is_new) entry->second = with_executors(modelled_hardware(spec).value());
    return entry->second;
  }

  const KindCatalog& kinds(const NodeSpec& spec) {
    const auto [entry, is_new] = kinds_.try_emplace({spec.commands, spec.trust_peers, spec.plugins});
    if (!is_new) return entry->second;
    entry->second = load_kinds_ ? load_kinds_(spec) : builtin_kinds({spec.commands, spec.trust_peers});
    for (const Kind& kind : entry->second.all()) {
      if (site_.kinds.find(kind.name) == nullptr) site_.kinds.add(kind).value();
    }
    return entry->second;
  }

  Site& site_;
  const KindLoader& load_kinds_;
  std::map<std::pair<std::string, std::vector<int>>, HwGraph> hardware_;
  std::map<std::tuple<decltype(NodeSpec::commands), bool, decltype(NodeSpec::plugins)>, KindCatalog> kinds_;
};

Duration longest_way_to_a_root(const Site& site) {
  Duration longest{};
  for (NodeId start = 0; start < site.nodes.size(); ++start) {
    Duration way{};
    std::size_t hops = 0;
    for (const Site::Node* node = &site.nodes[start]; node->parent; node = &site.nodes[*node->parent]) {
      way += node->config.link.latency.value_or(0ms);
      if (++hops > kLongestRoute) {
        site.topology.nodes[start].entry->fail(fmt::format(
            "a simulated tree is at most {} links deep, the longest route of a message", kLongestRoute));
      }
    }
    longest = std::max(longest, way);
  }
  return longest;
}

}  // namespace

Result<NodeId> Site::find(std::string_view name) const {
  return attempt([&] { return static_cast<NodeId>(topology.find(name).value() - topology.nodes.data()); });
}

Result<Site> model_site(Topology topology, const KindLoader& load_kinds) {
  return attempt([&] {
    Site site{std::move(topology)};
    std::unordered_map<std::string_view, NodeId> ids;
    for (const NodeSpec& spec : site.topology.nodes) ids.emplace(spec.name, static_cast<NodeId>(ids.size()));
    Modeller modeller(site, load_kinds);
    site.nodes.reserve(ids.size());
    for (const NodeSpec& spec : site.topology.nodes) {
      site.nodes.push_back(modeller.model(spec));
      if (!spec.parent.empty()) site.nodes.back().parent = ids.at(spec.parent);
      for (const std::string& name : spec.standby) site.nodes.back().standby.push_back(ids.at(name));
    }
    // Three round trips measure a link, and news of a kind then goes up the tree and down again.
    site.settling_time = 1s + 8 * longest_way_to_a_root(site);
    return site;
  });
}

}  // namespace canopy::sim
