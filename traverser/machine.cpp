#include "traverser/machine.h"

#include <algorithm>
#include <map>
#include <optional>

#include "predictors/slowdown_laws.h"
#include "tasks/graph.h"

namespace canopy {
namespace {

// One who demands nothing is no user of a resource, and so could not be slowed by it.
constexpr double kLeastDemandOfFelt = 1e-6;

ResourceUse use_of(const MachinePu::Shared& shared, const TaskShape& task) {
  if (shared.measured != nullptr) {
    const auto use = shared.measured->uses.find(task.work);
    if (use != shared.measured->uses.end()) return use->second;
  }
  const BytesPerSecond guess = task.task->memory_bandwidth;
  if (!shared.counts_tenants) return {guess, std::min(guess, shared.most_felt)};
  // An exact kind stands in for any work in a model, but on a real core it takes its time whatever else runs.
  const bool exempt =
      task.declared_is_exact && (shared.measured != nullptr || task.declared == Duration::zero());
  return exempt ? ResourceUse{} : ResourceUse{1, 1};
}

// Where one PU's path crosses a component.
struct Crossing {
  std::size_t pu;    // into the result
  std::size_t step;  // 0 at the PU itself
  ComponentId from;
};

class Builder {
 public:
  Builder(Traverser& traverser, const HwGraph& hardware) : traverser_(traverser), hardware_(hardware) {}

  std::vector<MachinePu> build(const Calibration* calibration) && {
    std::map<ComponentId, std::vector<Crossing>> crossings;
    for (const ComponentId id : hardware_.pus()) {
      const Component& component = hardware_.component(id);
      MachinePu& pu = pus_.emplace_back(MachinePu{id});
      if (calibration != nullptr) pu.calibration = calibration->of(component);
      Crossing crossing{pus_.size() - 1, 0, id};
      const LawTerms* tenancy =
          component.slots > 1 ? law_for(crossing, component, TenancyLaw()).terms : nullptr;
      pu.id =
          traverser_.add_pu(component.slots, tenancy != nullptr ? make_slowdown_model({*tenancy}) : nullptr);
      for (const ComponentId part : hardware_.compute_path(id)) {
        ++crossing.step;
        crossings[part].push_back(crossing);
        crossing.from = part;
      }
    }
    for (const auto& [part, users] : crossings) {
      add_law(part, users, TenancyLaw());
      add_law(part, users, CacheLaw());
      const std::optional<BytesPerSecond> bandwidth = hardware_.component(part).bandwidth;
      if (add_law(part, users, MemoryLaw{bandwidth.value_or(MemoryLaw().peak)}) || !bandwidth) continue;
      const ResourceId resource = traverser_.add_resource(*bandwidth);
      for (const Crossing& user : users) pus_[user.pu].path.push_back({part, resource});
    }
    return std::move(pus_);
  }

 private:
  struct Found {
    const LawTerms* terms = nullptr;
    const MeasuredLaw* measured = nullptr;
  };

  Found law_for(const Crossing& user, const Component& part, const LawTerms& like) const {
    const std::size_t type = like.index();
    const MachinePu& pu = pus_[user.pu];
    if (pu.calibration) {
      if (const MeasuredLaw* law = pu.calibration->find(part_signature(part, user.step), type))
        return {&law->terms, law};
    }
    const Component& described = hardware_.component(pu.component);
    for (const SlowdownLaw& law : part.slowdown) {
      const bool covers = law.pus.empty() || law.pus == described.kind || law.pus == described.model;
      if (law.terms.index() == type && covers) return {&law.terms};
    }
    return {};
  }

  // Returns whether any user has a law of the type of `otherwise`, which the other users then obey.
  bool add_law(ComponentId part, const std::vector<Crossing>& users, const LawTerms& otherwise) {
    const bool is_memory = std::holds_alternative<MemoryLaw>(otherwise);
    const bool is_tenancy = std::holds_alternative<TenancyLaw>(otherwise);
    std::vector<Found> found;
    found.reserve(users.size());
    for (const Crossing& user : users) found.push_back(law_for(user, hardware_.component(part), otherwise));
    if (std::ranges::none_of(found, [](const Found& law) { return law.terms != nullptr; })) return false;

    std::vector<const LawTerms*> distinct;
    std::vector<LawTerms> laws;
    std::vector<ComponentId> sources;
    std::vector<Standing> standings;
    for (std::size_t i = 0; i < users.size(); ++i) {
      // Those who come in by the same way have met before. PCCS instead sets each PU against all others.
      const ComponentId source = is_memory ? pus_[users[i].pu].component : users[i].from;
      const LawTerms* law = found[i].terms != nullptr ? found[i].terms : &otherwise;
      standings.push_back(
          {1, static_cast<std::uint16_t>(index_in(sources, source) + 1), index_in(distinct, law)});
      if (laws.size() < distinct.size()) laws.push_back(*law);
    }
    const bool can_fill = is_memory && hardware_.component(sources.front()).slots > 1;
    if (std::ranges::all_of(laws, slows_nobody) || (sources.size() == 1 && !can_fill)) return true;

    const ResourceId resource = traverser_.add_resource(1, make_slowdown_model(std::move(laws)));
    for (std::size_t i = 0; i < users.size(); ++i) {
      MachinePu::Shared shared{part, resource, standings[i], is_tenancy, found[i].measured};
      if (const auto* cache = std::get_if<CacheLaw>(found[i].terms)) shared.most_felt = cache->limit;
      pus_[users[i].pu].path.push_back(shared);
    }
    return true;
  }

  // Appends what is new.
  template <class T>
  static std::uint16_t index_in(std::vector<T>& known, T value) {
    const auto index = static_cast<std::size_t>(std::ranges::find(known, value) - known.begin());
    if (index == known.size()) known.push_back(value);
    return static_cast<std::uint16_t>(index);
  }

  Traverser& traverser_;
  const HwGraph& hardware_;
  std::vector<MachinePu> pus_;
};

}  // namespace

void MachinePu::add_demands(const TaskShape& task, std::vector<Demand>& demands) const {
  for (const Shared& shared : path) {
    const ResourceUse use = use_of(shared, task);
    const double amount = std::max(use.demand, kLeastDemandOfFelt * use.felt);
    if (amount <= 0) continue;
    demands.push_back({shared.resource, amount, shared.standing});
    demands.back().standing.exposure = static_cast<float>(use.felt / amount);
  }
}

bool MachinePu::is_loaded_by(const TaskShape& task) const {
  return std::ranges::any_of(path, [&](const Shared& shared) {
    const ResourceUse use = use_of(shared, task);
    return use.demand > 0 || use.felt > 0;
  });
}

std::vector<MachinePu> add_machine(Traverser& traverser, const HwGraph& hardware,
                                   const Calibration* calibration) {
  return Builder(traverser, hardware).build(calibration);
}

}  // namespace canopy
