#include "orchestrator/node/setup.h"

#include <unistd.h>

#include <atomic>
#include <random>
#include <semaphore>

#include "base/clock.h"
#include "hwgraph/allowance.h"
#include "orchestrator/core/node_entry.h"
#include "orchestrator/node/worker/plugins.h"
#include "orchestrator/node/worker/python_kinds.h"
#include "tasks/builtin.h"

namespace canopy {
namespace {

class NoSockets : public Transport {
 public:
  void send(PeerId, const Envelope&) override {}
  void receive(const Receiver&) override {}
  void drop(PeerId) override {}
  std::optional<std::string> rejection() const override { return std::nullopt; }

  void wait(Instant until) override {
    if (bell_.try_acquire_until(until)) rung_ = false;
  }
  void wake() override {
    if (!rung_.exchange(true)) bell_.release();
  }

 private:
  std::binary_semaphore bell_{0};
  std::atomic<bool> rung_ = false;
};

template <class T>
T unwrap(const NodeSpec& spec, std::string_view key, Result<T> result) {
  const auto place = spec.entry ? spec.entry->find(key) : std::nullopt;
  return place ? place->unwrap(std::move(result)) : std::move(result).value();
}

// A model of a GPU takes the time that a file gives it, but a real one needs code.
KindCatalog for_real_gpus(const KindCatalog& builtin) {
  KindCatalog kinds;
  for (Kind kind : builtin.all()) {
    std::erase(kind.pu_classes, "gpu");
    if (!kind.gpu_worker.empty()) kind.pu_classes.emplace_back("gpu");
    kinds.add(std::move(kind)).value();
  }
  return kinds;
}

KindCatalog gather_kinds(const NodeOptions& options, Purpose purpose) {
  const NodeSpec& spec = options.spec;
  KindCatalog kinds = builtin_kinds({spec.commands, spec.trust_peers});
  if (purpose == Purpose::running) kinds = for_real_gpus(kinds);
  for (const Kind& kind : options.kinds.all()) kinds.add(kind).value();
  for (const auto& library : spec.plugins) unwrap(spec, "plugins", add_plugin(kinds, library));
  unwrap(spec, "python", add_python_kinds(kinds, spec.python, purpose));
  return kinds;
}

}  // namespace

KindCatalog load_kinds(const NodeOptions& options) { return gather_kinds(options, Purpose::running); }
KindCatalog describe_kinds(const NodeSpec& spec) { return gather_kinds({.spec = spec}, Purpose::modelling); }

CoreConfig configure_core(const NodeSpec& spec, const KindCatalog& kinds) {
  LiveHardware hardware = live_hardware(spec).value();
  std::random_device entropy;
  CoreConfig config = core_config_of(spec, std::move(hardware.graph));
  config.incarnation = std::uniform_int_distribution<Incarnation>(1)(entropy);
  config.pid = getpid();
  config.memory = hardware.memory;
  config.unix_lead = unix_lead();
  config.limits.cache_bytes = std::min(config.limits.cache_bytes, allowed_memory() / 4);
  config.limits.input_bytes = std::min(config.limits.input_bytes, allowed_memory() / 2);
  for (const Kind& kind : kinds.all()) {
    if (kind.runnable()) config.kinds.push_back(static_cast<const KindDescriptor&>(kind));
  }
  take_times(config, spec, kinds);
  if (spec.streams) config.streams = read_streams(*spec.streams, kinds).value();
  return config;
}

std::unique_ptr<Transport> open_transport(const NodeOptions& options, const CoreConfig& core) {
  const NodeSpec& spec = options.spec;
  if (!options.serves) {
    if (!spec.parent.empty()) throw Error("node '{}' has a parent, so it must serve", spec.name);
    return std::make_unique<NoSockets>();
  }
  TransportConfig config{spec.name, core.incarnation, spec.listen, spec.parent, options.parent_address};
  if (options.standby_addresses.size() != spec.standby.size())
    throw Error("node '{}' needs an address for each of its standbys", spec.name);
  for (std::size_t index = 0; index < spec.standby.size(); ++index)
    config.standby.push_back({spec.standby[index], options.standby_addresses[index]});
  if (options.emulates_link && (spec.link.latency || spec.link.bandwidth)) config.emulated_link = spec.link;
  config.kept_input_bytes = core.limits.cache_bytes / 2;
  if (options.log) config.warn = [log = options.log](const std::string& text) { log(true, text); };
  return Transport::open(config).value();
}

}  // namespace canopy
