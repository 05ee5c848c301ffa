#include "hwgraph/declared.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/numbers.h"
#include "base/yaml_values.h"
#include "hwgraph/catalogue.h"
#include "hwgraph/law_text.h"
#include "hwgraph/names.h"
#include "hwgraph/operators/profile.h"

namespace canopy {
namespace {

constexpr std::size_t kMostComponents = 10'000;
constexpr std::size_t kMostLinks = 100'000;
constexpr std::int64_t kMostSlots = 1'000'000;

template <class Map>
std::vector<std::string_view> keys_of(const Map& map) {
  std::vector<std::string_view> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.emplace_back(entry.first);
  return keys;
}

Role role_of_kind(const Yaml& kind) {
  static const auto roles = [] {
    std::map<std::string, Role> table;
    const Yaml kinds = component_kinds();
    for (std::size_t role = 0; role < kRoleNames.size(); ++role) {
      for (const std::string& name : kinds.at(kRoleNames[role]).texts())
        table[name] = static_cast<Role>(role);
    }
    return table;
  }();
  if (const auto found = roles.find(kind.text()); found != roles.end()) return found->second;
  const std::string hint = suggestion(kind.text(), keys_of(roles));
  kind.fail(fmt::format("unknown kind '{}'{}", kind.text(),
                        hint.empty() ? fmt::format(" (known: {}); a kind of your own needs a 'role'",
                                                   fmt::join(keys_of(roles), ", "))
                                     : hint));
}

// "cpu2..4" stands for cpu2, cpu3 and cpu4; any other name stands for itself.
std::vector<std::string> names_in(const Yaml& value) {
  const std::string text = value.text();
  value.unwrap(check_name(text));
  const std::size_t dots = text.rfind("..");
  if (dots == std::string::npos) return {text};

  const std::string stem = text.substr(0, text.substr(0, dots).find_last_not_of("0123456789") + 1);
  const auto number = [&](std::size_t from, std::size_t to) {
    const auto parsed = parse_number<std::uint32_t>(std::string_view(text).substr(from, to - from));
    if (!parsed) value.fail(fmt::format("'{}' is not a range of names such as cpu0..3", text));
    return std::size_t{*parsed};
  };
  const std::size_t first = number(stem.size(), dots);
  const std::size_t last = number(dots + 2, text.size());
  if (last < first || last - first >= kMostComponents) {
    value.fail(fmt::format("the range '{}' must ascend, over at most {} names", text, kMostComponents));
  }
  std::vector<std::string> names;
  for (std::size_t i = first; i <= last; ++i) names.push_back(fmt::format("{}{}", stem, i));
  return names;
}

// The value of `key`, which only a component that `applies` may have.
std::optional<Yaml> property(const Yaml& entry, std::string_view key, bool applies,
                             std::string_view holders) {
  auto value = entry.find(key);
  if (value && !applies) value->fail(fmt::format("'{}' is only for {}", key, holders));
  return value;
}

void read_properties(const Yaml& entry, Component& component) {
  const Role role = component.role;
  if (const auto model = entry.find("model")) component.model = model->text();
  if (const auto note = entry.find("note")) component.note = note->text();
  if (const auto power = property(entry, "power", role == Role::pu, "a PU"))
    component.power = read_watts(*power);
  if (const auto slots = property(entry, "slots", role == Role::pu, "a PU")) {
    component.slots = slots->text() == "unlimited" ? kUnlimitedSlots : slots->integer(1, kMostSlots);
  }
  if (const auto bandwidth = property(entry, "bandwidth", role != Role::pu, "what a PU's path crosses")) {
    component.bandwidth = read_bandwidth(*bandwidth);
  }
  if (const auto capacity = property(entry, "capacity", role == Role::storage, "storage")) {
    component.capacity = capacity->size();
    if (component.capacity == 0U) capacity->fail("a capacity must be above zero");
  }
  if (const auto laws = entry.find("slowdown")) component.slowdown = read_laws(*laws, component);
  if (const auto predictor = property(entry, "predictor", role == Role::pu, "a PU")) {
    const bool is_file = predictor->text().find_first_of("./") != std::string::npos;
    component.predictor = is_file ? predictor->path().string() : predictor->text();
  }
  if (const auto mode = property(entry, "power_mode", role == Role::pu, "a PU"))
    component.power_mode = mode->text();
  if (const auto peak = property(entry, "peak", role == Role::pu, "a PU")) component.peak = read_peak(*peak);
  if (const auto operators = property(entry, "operators", role == Role::pu, "a PU"))
    component.operators = std::make_shared<const OperatorProfile>(read_profile(*operators).value());
  if (const auto level = property(entry, "level", component.kind == "cache", "a cache")) {
    component.level = level->integer(1, 9);
  }
}

class Declarer {
 public:
  explicit Declarer(HwParts& parts) : parts_(parts), first_new_(parts.components.size()) {
    for (ComponentId id = 0; id < first_new_; ++id) ids_[parts.components[id].name] = id;
    for (const auto [first, second] : parts.links) linked_.insert(std::minmax(first, second));
  }

  void read_components(const Yaml& list, std::optional<ComponentId> container) {
    for (const Yaml& entry : list.items()) {
      entry.allow_keys({"name", "kind", "role", "model", "slots", "bandwidth", "capacity", "level", "note",
                        "power", "slowdown", "predictor", "power_mode", "peak", "operators", "components"});
      for (const std::string& name : names_in(entry.at("name"))) {
        if (!declared_.insert(name).second)
          entry.at("name").fail(fmt::format("duplicate component '{}'", name));
        const ComponentId id =
            ids_.contains(name) ? existing(entry, name, container) : add(entry, name, container);
        read_properties(entry, parts_.components[id]);
        if (const auto laws = entry.find("slowdown")) laws_.push_back(*laws);
        const bool is_subgraph = parts_.components[id].role == Role::subgraph;
        if (const auto inside = property(entry, "components", is_subgraph, "a sub-graph, such as a group")) {
          read_components(*inside, id);
        }
      }
    }
  }

  // A chain of names. Two ranges pair up, and a single name is linked to all of a range.
  void read_link(const Yaml& link) {
    const std::vector<Yaml> ends = link.items();
    if (ends.size() < 2) link.fail("a link is a list of two or more names, as in links: [[cpu0, dram]]");
    for (std::size_t i = 1; i < ends.size(); ++i) {
      const std::vector<ComponentId> from = resolve(ends[i - 1]);
      const std::vector<ComponentId> to = resolve(ends[i]);
      if (i > 1 && parts_.components[from.front()].role == Role::pu) {
        ends[i - 1].fail("no path passes through a PU, so one cannot be in the middle of a link");
      }
      if (from.size() != to.size() && from.size() > 1 && to.size() > 1) {
        ends[i].fail(fmt::format("a range of {} cannot pair up with one of {}", to.size(), from.size()));
      }
      for (std::size_t k = 0; k < std::max(from.size(), to.size()); ++k) {
        if (from[k % from.size()] == to[k % to.size()])
          ends[i].fail("a component cannot be linked to itself");
        connect(from[k % from.size()], to[k % to.size()]);
      }
      if (parts_.links.size() > kMostLinks) link.fail(fmt::format("more than {} links", kMostLinks));
    }
  }

  void check_laws() const {
    std::set<std::string_view> known;
    for (const Component& part : parts_.components) {
      if (part.role == Role::pu) known.insert({part.kind, part.model});
    }
    for (const Yaml& list : laws_) {
      for (const Yaml& law : list.items()) {
        const auto pus = law.find("pus");
        if (!pus || known.contains(pus->text())) continue;
        pus->fail(fmt::format("no PU is of the class or model '{}'{}", pus->text(),
                              suggestion(pus->text(), {known.begin(), known.end()})));
      }
    }
  }

  // A part with no link of its own is reached through the sub-graph that holds it.
  void tie_layers() {
    std::vector<bool> wired(parts_.components.size());
    for (const auto [first, second] : parts_.links) wired[first] = wired[second] = true;
    for (ComponentId id = first_new_; id < parts_.components.size(); ++id) {
      if (parts_.components[id].role == Role::subgraph) continue;
      for (ComponentId part = id; !wired[part] && parts_.components[part].container;) {
        const ComponentId container = *parts_.components[part].container;
        connect(part, container);
        part = container;
      }
    }
  }

 private:
  ComponentId add(const Yaml& entry, const std::string& name, std::optional<ComponentId> container) {
    if (parts_.components.size() >= kMostComponents) {
      entry.fail(fmt::format("more than {} components", kMostComponents));
    }
    if (first_new_ > 0 && !entry.find("kind")) {
      entry.fail(fmt::format("the base has no '{}' to amend, and a new component needs a 'kind'{}", name,
                             suggestion(name, keys_of(ids_))));
    }
    const Yaml kind = entry.at("kind");
    kind.unwrap(check_name(kind.text()));
    const auto role = entry.find("role");
    Component component{name,
                        role ? static_cast<Role>(read_choice(*role, "role", kRoleNames)) : role_of_kind(kind),
                        kind.text()};
    if (component.role == Role::pu) component.model = component.kind;
    component.container = container;
    return ids_[name] = parts_.add(std::move(component));
  }

  ComponentId existing(const Yaml& entry, const std::string& name,
                       std::optional<ComponentId> container) const {
    const ComponentId id = ids_.at(name);
    const Component& component = parts_.components[id];
    const auto kind = entry.find("kind");
    const auto role = entry.find("role");
    if ((kind && kind->text() != component.kind) || (role && role->text() != role_name(component.role)) ||
        (container && container != component.container)) {
      entry.fail(fmt::format("the base already has the {} '{}'; its kind, role and place cannot change",
                             component.kind, name));
    }
    return id;
  }

  std::vector<ComponentId> resolve(const Yaml& end) const {
    std::vector<ComponentId> ids;
    for (const std::string& name : names_in(end)) {
      const auto found = ids_.find(name);
      if (found == ids_.end()) {
        end.fail(fmt::format("unknown component '{}'{}", name, suggestion(name, keys_of(ids_))));
      }
      ids.push_back(found->second);
    }
    return ids;
  }

  void connect(ComponentId first, ComponentId second) {
    if (linked_.insert(std::minmax(first, second)).second) parts_.links.push_back({first, second});
  }

  HwParts& parts_;
  ComponentId first_new_;
  std::map<std::string, ComponentId> ids_;
  std::set<std::string> declared_;
  std::vector<Yaml> laws_;
  std::set<std::pair<ComponentId, ComponentId>> linked_;
};

}  // namespace

void add_declared(const Yaml& hardware, HwParts& parts) {
  Declarer declarer(parts);
  if (const auto components = hardware.find("components"))
    declarer.read_components(*components, std::nullopt);
  if (const auto links = hardware.find("links")) {
    for (const Yaml& link : links->items()) declarer.read_link(link);
  }
  declarer.check_laws();
  declarer.tie_layers();
}

BytesPerSecond read_bandwidth(const Yaml& value) {
  const BytesPerSecond bandwidth = value.bandwidth();
  if (bandwidth == 0) value.fail("a bandwidth must be above zero; leave it out if it is not known");
  return bandwidth;
}

}  // namespace canopy
