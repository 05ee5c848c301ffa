#include "orchestrator/sim/scenario.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/files.h"
#include "base/numbers.h"
#include "base/yaml_values.h"
#include "hwgraph/declared.h"
#include "hwgraph/names.h"
#include "tasks/graph_file.h"

namespace canopy::sim {
namespace {

// Heartbeats go on all the while, so idle time is not free.
constexpr Duration kLongestTime = std::chrono::hours(7 * 24);
constexpr double kMostDriftPpm = 100'000;

std::optional<double> number_before(std::string_view text, std::string_view unit) {
  if (!text.ends_with(unit)) return std::nullopt;
  text.remove_suffix(unit.size());
  while (text.ends_with(' ')) text.remove_suffix(1);
  if (text.starts_with('+')) text.remove_prefix(1);
  return parse_number<double>(text);
}

Duration read_time(const Yaml& value) {
  const Duration time = value.duration();
  if (time > kLongestTime) value.fail("a time in a scenario is at most 7 days");
  return time;
}

double read_drift(const Yaml& value) {
  const auto ppm = number_before(value.text(), "ppm");
  if (!ppm || std::abs(*ppm) > kMostDriftPpm) {
    value.fail(fmt::format("expected a drift from -{0}ppm to {0}ppm, not '{1}'", kMostDriftPpm,
                           printable(value.text())));
  }
  return *ppm / 1e6;
}

// `names` are in the order of the enumeration.
template <class Enum>
Enum read_enum(const Yaml& value, std::string_view what, const std::vector<std::string_view>& names) {
  return static_cast<Enum>(read_choice(value, what, names));
}

NodeId read_node(const Yaml& value, const Site& site) { return value.unwrap(site.find(value.text())); }

RunSource read_source(const Yaml& entry, const Site& site) {
  entry.allow_keys({"node", "graph", "count", "rate", "at", "inputs"});
  RunSource source{read_node(entry.at("node"), site)};
  const Yaml graph = entry.at("graph");
  source.graph =
      std::make_shared<const Graph>(graph.is_scalar() ? graph.unwrap(load_graph(graph.path(), site.kinds))
                                                      : read_graph(graph, site.kinds).value());
  if (const auto count = entry.find("count")) source.count = count->integer(1, 1'000'000'000);
  if (const auto rate = entry.find("rate")) {
    source.rate = rate->frequency();
    if (*source.rate <= 0) rate->fail("'rate' must be above 0");
  }
  if (const auto at = entry.find("at")) source.at = read_time(*at);
  entry.unwrap(source.check_schedule());

  std::vector<NamedValue> given;
  const auto inputs = entry.find("inputs");
  if (inputs) {
    for (const auto& [name, file] : inputs->entries())
      given.push_back({name, Value(file.unwrap(read_file(file.path(), kLargestValue)))});
  }
  source.inputs = inputs.value_or(entry).unwrap(bind_inputs(*source.graph, std::move(given)));
  return source;
}

bool check_applies(const Yaml& entry, std::string_view what, std::string_view key, bool to_this_kind) {
  if (const auto value = entry.find(key); value && !to_this_kind)
    value->fail(fmt::format("'{}' does not apply to {} of kind '{}'", key, what, entry.at("kind").text()));
  return to_this_kind;
}

void check_has_parent(const Yaml& entry, std::string_view what, const Site::Node& node) {
  if (node.parent) return;
  entry.at("node").fail(fmt::format("this {} is of the link to a node's parent, and '{}' has no parent", what,
                                    node.config.name));
}

Fault read_fault(const Yaml& entry, const Site& site) {
  using enum Fault::Kind;
  entry.allow_keys({"kind", "node", "at", "for", "direction", "share", "up_to", "by"});
  const Yaml kind = entry.at("kind");
  Fault fault{
      read_enum<Fault::Kind>(kind, "kind of fault",
                             {"crash", "pause", "drift", "partition", "loss", "duplication", "delay"}),
      read_node(entry.at("node"), site)};
  const auto applies = [&](std::string_view key, bool to_this_kind) {
    return check_applies(entry, "a fault", key, to_this_kind);
  };

  if (const auto at = entry.find("at")) fault.at = read_time(*at);
  // The others must heal, or a run might wait for ever.
  if (entry.find("for") || (fault.kind != crash && fault.kind != drift))
    fault.lasts = read_time(entry.at("for"));
  if (applies("share", fault.kind == loss || fault.kind == duplication))
    fault.amount = entry.at("share").unwrap(parse_share(entry.at("share").text()));
  if (applies("up_to", fault.kind == delay)) fault.delay = read_time(entry.at("up_to"));
  if (applies("by", fault.kind == drift)) fault.amount = read_drift(entry.at("by"));
  if (applies("direction", fault.is_of_link()) && entry.find("direction"))
    fault.direction = read_enum<Fault::Direction>(entry.at("direction"), "direction", {"both", "up", "down"});
  if (fault.is_of_link()) check_has_parent(entry, "fault", site.nodes[fault.node]);
  return fault;
}

std::uint32_t read_pu(const Yaml& value, const HwGraph& hardware) {
  std::vector<std::string_view> names;
  for (const ComponentId pu : hardware.pus()) names.emplace_back(hardware.component(pu).name);
  return read_enum<std::uint32_t>(value, "PU", names);
}

LinkSpec read_speed(const Yaml& entry) {
  LinkSpec link;
  if (const auto bandwidth = entry.find("bandwidth")) link.bandwidth = read_bandwidth(*bandwidth);
  if (const auto latency = entry.find("latency")) {
    link.latency = latency->duration();
    if (link.latency > kLongestLatency) latency->fail("a simulated link's latency is at most 1min");
  }
  if (!link.bandwidth && !link.latency) entry.fail("an event of kind 'link' needs 'bandwidth' or 'latency'");
  return link;
}

Fault read_event(const Yaml& entry, const Site& site) {
  using enum Fault::Kind;
  entry.allow_keys({"kind", "node", "at", "for", "pu", "bandwidth", "latency", "announced"});
  constexpr std::array kKinds = {join, drain, leave, pu_off, speed};
  Fault event{kKinds.at(read_enum<std::size_t>(entry.at("kind"), "kind of event",
                                               {"join", "drain", "leave", "pu_off", "link"})),
              read_node(entry.at("node"), site)};
  const Site::Node& node = site.nodes[event.node];
  const auto applies = [&](std::string_view key, bool to_this_kind) {
    return check_applies(entry, "an event", key, to_this_kind);
  };

  if (const auto at = entry.find("at")) event.at = read_time(*at);
  // A background task would wait for ever for a drain without an end.
  if (applies("for", event.kind != join) && (entry.find("for") || event.kind == drain))
    event.lasts = read_time(entry.at("for"));
  if (applies("pu", event.kind == pu_off)) event.pu = read_pu(entry.at("pu"), node.config.hardware);
  for (const std::string_view key : {"bandwidth", "latency", "announced"}) applies(key, event.kind == speed);
  if (event.kind == speed) {
    check_has_parent(entry, "event", node);
    event.link = read_speed(entry);
    if (const auto announced = entry.find("announced")) event.announced = announced->boolean();
  }
  return event;
}

}  // namespace

Result<> RunSource::check_schedule() const {
  if (rate && at + from_seconds(static_cast<double>(count - 1) / *rate) > kLongestTime)
    return Error("at this rate the last of {} runs comes after the limit of 7 days", count);
  return {};
}

Result<Scenario> read_scenario(const Yaml& document, const Site& site) {
  return attempt([&] {
    document.allow_keys({"sources", "faults", "events"});
    Scenario scenario;
    if (const auto sources = document.find("sources")) {
      for (const Yaml& entry : sources->items()) scenario.sources.push_back(read_source(entry, site));
    }
    if (const auto faults = document.find("faults")) {
      for (const Yaml& entry : faults->items()) scenario.faults.push_back(read_fault(entry, site));
    }
    if (const auto events = document.find("events")) {
      for (const Yaml& entry : events->items()) scenario.faults.push_back(read_event(entry, site));
    }
    return scenario;
  });
}

Result<double> parse_share(std::string_view text) {
  const auto percent = number_before(text, "%");
  const auto share = percent ? std::optional(*percent / 100) : number_before(text, "");
  if (share && *share >= 0 && *share <= 1) return *share;
  return Error("expected a share from 0 to 1, such as 0.2 or 20%, not '{}'", printable(text));
}

}  // namespace canopy::sim
