#include "hwgraph/hardware.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "hwgraph/allowance.h"
#include "hwgraph/catalogue.h"
#include "hwgraph/declared.h"
#include "hwgraph/discovery.h"
#include "hwgraph/gpu_parts.h"
#include "hwgraph/node_error.h"
#include "hwgraph/python_spec.h"
#include "hwgraph/topology.h"

namespace canopy {
namespace {

constexpr int kMostBases = 8;

// Follows a description through its bases.
class Resolver {
 public:
  explicit Resolver(std::vector<int> cpus = {}, bool asks_cuda = true)
      : cpus_(std::move(cpus)), asks_cuda_(asks_cuda) {}

  HwParts read(const Yaml& hardware) {
    if (hardware.is_scalar()) {
      return hardware.unwrap(attempt([&] { return load(hardware.text(), hardware.path()); }));
    }
    hardware.allow_keys({"base", "components", "links", "power"});
    const auto base = hardware.find("base");
    if (!base && !hardware.find("components")) hardware.fail("hardware needs 'components' or a 'base'");
    if (base && ++bases_ > kMostBases) {
      base->fail(fmt::format("more than {} bases deep; is a file its own base?", kMostBases));
    }
    HwParts parts = base ? read(*base) : HwParts{};
    add_declared(hardware, parts);
    if (const auto power = hardware.find("power")) parts.power = read_power(*power);
    return parts;
  }

  HwParts load(const std::string& source, const std::filesystem::path& file) {
    if (source == "discover") return discover_hardware(cpus_, asks_cuda_).value();
    if (source == "none") return {};
    if (const auto device = device_model(source)) return read(*device);
    if (is_yaml_source(source)) {
      const Yaml document = Yaml::load(file).value();
      if (!document.is_map()) document.fail("a hardware file is a map of base, components and links");
      return read(document);
    }
    if (source.find_first_of("./") == std::string::npos && !std::filesystem::is_regular_file(file)) {
      std::vector<std::string_view> known = device_names();
      known.insert(known.begin(), {"discover", "none"});
      throw Error("unknown hardware '{}' (known: {}, or an XML or YAML file){}", source,
                  fmt::join(known, ", "), suggestion(source, known));
    }
    return load_hwloc_xml(file).value();
  }

 private:
  std::vector<int> cpus_;
  bool asks_cuda_;
  int bases_ = 0;
};

HwParts machine_of(const NodeSpec& node) {
  const bool asks_cuda = !node.gpus || !node.gpus->empty();
  if (node.hardware) return Resolver(node.cpus, asks_cuda).read(*node.hardware);
  auto discovered = discover_hardware(node.cpus, asks_cuda);
  if (!discovered) fail_at(node, "cpus", discovered.error().what());
  return std::move(discovered).value();
}

HwParts parts_for(const NodeSpec& node) {
  HwParts parts = machine_of(node);
  add_executors(node, parts);
  if (node.power) parts.power = *node.power;
  // PUs that have a power of their own need no curve.
  if (!parts.power.known() &&
      std::ranges::any_of(parts.components, [](const Component& part) { return part.power.has_value(); }))
    parts.power.curve = {0, 0};
  return parts;
}

std::vector<int> usable_cpus(const NodeSpec& node) {
  std::vector<int> allowed = allowed_cpus();
  check_cpus(node, allowed).value();
  if (node.cpus.empty()) return allowed;
  return node.cpus;
}

// Discovered CPUs keep their own; declared ones take, in order, the OS CPUs that are left.
void assign_os_cpus(HwParts& parts, std::vector<int> vacant) {
  for (const Component& component : parts.components) {
    if (component.os_cpu) std::erase(vacant, *component.os_cpu);
  }
  auto next = vacant.begin();
  for (Component& component : parts.components) {
    if (component.is_cpu() && !component.os_cpu && next != vacant.end()) component.os_cpu = *next++;
  }
}

}  // namespace

std::optional<ByteCount> host_capacity(const HwGraph& graph) {
  std::optional<ByteCount> total;
  for (const ComponentId memory : graph.host_memories()) {
    const auto capacity = graph.component(memory).capacity;
    if (!capacity) return std::nullopt;
    total = total.value_or(0) + *capacity;
  }
  return total;
}

bool is_yaml_source(const std::string& source) {
  std::string extension = std::filesystem::path(source).extension();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return extension == ".yaml" || extension == ".yml" || extension == ".json";
}

Result<> check_cpus(const NodeSpec& node, const std::vector<int>& allowed) {
  return attempt([&] {
    for (const int cpu : node.cpus) {
      if (std::ranges::binary_search(allowed, cpu)) continue;
      fail_at(node, "cpus",
              fmt::format("this process may not use CPU {} (it may use {})", cpu, fmt::join(allowed, ", ")));
    }
  });
}

Result<HwGraph> read_hardware(const Yaml& hardware) {
  return attempt([&] { return HwGraph(Resolver().read(hardware)); });
}

Result<HwGraph> load_hardware(const std::string& source) {
  return attempt([&] { return HwGraph(Resolver().load(source, source)); });
}

Result<HwGraph> modelled_hardware(const NodeSpec& node) {
  return attempt([&] { return HwGraph(parts_for(node)); });
}

Result<LiveHardware> live_hardware(const NodeSpec& node) {
  return attempt([&] {
    std::vector<int> cpus = usable_cpus(node);
    HwParts parts = parts_for(node);
    assign_os_cpus(parts, cpus);
    assign_gpus(node, parts);
    LiveHardware live{HwGraph(std::move(parts)), std::move(cpus), allowed_memory()};
    live.memory = std::min(live.memory, host_capacity(live.graph).value_or(live.memory));
    return live;
  });
}

}  // namespace canopy
