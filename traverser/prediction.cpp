#include "traverser/prediction.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "tasks/operator_mix.h"
#include "traverser/energy.h"
#include "traverser/machine.h"
#include "traverser/network.h"
#include "traverser/traverser.h"

namespace canopy {
namespace {

struct Machine {
  HwGraph hardware;
  std::vector<MachinePu> pus;
  std::vector<std::pair<std::size_t, ActivityId>> uses = {};  // of a PU, by a task

  const Component& describe(const MachinePu& pu) const { return hardware.component(pu.component); }

  std::string pu_names() const {
    constexpr std::size_t kMostNamed = 16;
    std::vector<std::string_view> names;
    for (const MachinePu& pu : pus) {
      names.emplace_back(names.size() < kMostNamed ? std::string_view(describe(pu).name) : "...");
      if (names.size() > kMostNamed) break;
    }
    return names.empty() ? "it has none" : fmt::format("its PUs: {}", fmt::join(names, ", "));
  }
};

std::optional<Duration> time_on(const Task& task, std::string_view pu_class) {
  return task.kind == "noop" ? Duration::zero() : task.time_on(pu_class);
}

Duration required_time(const Task& task, const std::string& pu_class, const NodeSpec& node = {}) {
  if (const auto time = time_on(task, pu_class)) return *time;
  if (const auto kind = node.times.find(task.kind);
      kind != node.times.end() && kind->second.contains(pu_class))
    return kind->second.at(pu_class);
  if (task.time_by_class.empty()) throw Error("it has no 'time', which a prediction needs");
  throw Error("it has no 'time' for a PU of class '{}'", pu_class);
}

// Puts a graph on a topology. Each task becomes the activity of the same index.
class Mapping {
 public:
  Mapping(const Topology& topology, const Graph& graph, const KindCatalog& kinds,
          const PredictOptions& options)
      : topology_(topology),
        graph_(graph),
        kinds_(kinds),
        options_(options),
        network_(traverser_, topology),
        machines_(topology.nodes.size()) {}

  Prediction predict() && {
    for_each_task([&](ActivityId id) { add_task(graph_.tasks[id]); });
    for_each_task([&](ActivityId id) { add_edges(id); });
    traverser_.run();
    for_each_task([&](ActivityId id) {
      PredictedTask& task = prediction_.tasks[id];
      task.start = traverser_.start(id);
      task.end = traverser_.end(id);
      if (task.end == kForever) throw Error("it would not end within 30 years");
      prediction_.makespan = std::max(prediction_.makespan, task.end);
    });
    for (const std::optional<Machine>& machine : machines_) {
      if (machine && machine->hardware.power().known()) add_energy(*machine);
    }
    return std::move(prediction_);
  }

 private:
  template <class Step>
  void for_each_task(const Step& step) const {
    for (ActivityId id = 0; id < graph_.tasks.size(); ++id) {
      const Result<> done = attempt([&] { step(id); });
      if (done) continue;
      const std::string place = id < options_.places.size() ? options_.places[id] + ": " : "";
      throw Error("{}task '{}': {}", place, graph_.tasks[id].id, done.error().what());
    }
  }

  void add_energy(const Machine& machine) {
    std::vector<Stint> stints;
    stints.reserve(machine.uses.size());
    for (const auto& [pu, task] : machine.uses)
      stints.push_back({pu, traverser_.start(task), traverser_.end(task)});
    prediction_.energy =
        prediction_.energy.value_or(0) + energy_of(machine.hardware, stints, prediction_.makespan);
  }

  void add_task(const Task& task) {
    if (options_.unlimited && task.node.empty() && task.pu.empty()) {
      const Duration time = required_time(task, task.needs.pu_class.empty() ? "cpu" : task.needs.pu_class);
      traverser_.add_task({.work = time});
      nodes_.emplace_back();
      prediction_.tasks.push_back({.alone = time});
      return;
    }
    const std::size_t node = node_of(task);
    const std::string& name = topology_.nodes[node].name;
    Machine& machine = machine_of(node);
    const std::size_t first =
        task.pu.empty() ? only_choice(task, machine, name) : pinned_pu(task, machine, name);
    const Component& pu = machine.describe(machine.pus[first]);
    const Duration time = time_alone(task, pu, topology_.nodes[node]);
    const std::vector<PuId> pus = take_pus(task, machine, first, name);
    // The memory traffic is counted on the first one's path.
    std::vector<Demand> demands;
    machine.pus[first].add_demands({.declared = time, .task = &task}, demands);
    traverser_.add_task({.pus = pus, .work = time, .demands = demands});
    nodes_.emplace_back(node);
    prediction_.tasks.push_back({name, pu.name, time});
  }

  Duration time_alone(const Task& task, const Component& pu, const NodeSpec& node) {
    const Duration time = required_time(task, pu.kind, node);
    const FallbackCost cost = fallbacks_.of(task, pu.operators.get());
    if (cost.is_none()) return time;
    const auto on_cpu = attempt([&] { return required_time(task, "cpu", node); });
    if (!on_cpu)
      throw Error("part of it falls back from '{}' to the CPU, but {}", pu.name, on_cpu.error().what());
    return cost.time(time, *on_cpu);
  }

  // Further cores are the next PUs of the same class.
  std::vector<PuId> take_pus(const Task& task, Machine& machine, std::size_t first,
                             std::string_view node) const {
    const std::string& pu_class = machine.describe(machine.pus[first]).kind;
    std::vector<PuId> pus;
    for (std::size_t i = 0; i < machine.pus.size() && pus.size() < task.needs.cores; ++i) {
      const std::size_t next = (first + i) % machine.pus.size();
      if (machine.describe(machine.pus[next]).kind != pu_class) continue;
      pus.push_back(machine.pus[next].id);
      machine.uses.emplace_back(next, prediction_.tasks.size());
    }
    if (pus.size() < task.needs.cores) {
      throw Error("it needs {} cores, and node '{}' has {} of class '{}'", task.needs.cores, node, pus.size(),
                  pu_class);
    }
    return pus;
  }

  std::size_t node_of(const Task& task) const {
    if (task.node.empty() && topology_.nodes.size() != 1) {
      throw Error("it is not pinned; give it a 'node' and a 'pu', or use --unlimited");
    }
    const std::size_t node = task.node.empty() ? 0 : network_.find(task.node).value();
    if (!task.within.empty() && !network_.is_within(node, network_.find(task.within).value())) {
      throw Error("node '{}' is not within '{}'", topology_.nodes[node].name, task.within);
    }
    return node;
  }

  // Only nodes that have tasks are loaded: the files of the others may be on other machines.
  Machine& machine_of(std::size_t node) {
    std::optional<Machine>& machine = machines_[node];
    if (!machine) {
      const HwGraph hardware = modelled_hardware(topology_.nodes[node]).value();
      machine = Machine{hardware, add_machine(traverser_, hardware)};
    }
    return *machine;
  }

  static std::size_t pinned_pu(const Task& task, const Machine& machine, std::string_view node) {
    for (std::size_t i = 0; i < machine.pus.size(); ++i) {
      const Component& pu = machine.describe(machine.pus[i]);
      if (pu.name != task.pu) continue;
      if (task.needs.pu_class.empty() || task.needs.pu_class == pu.kind) return i;
      throw Error("it needs a PU of class '{}', and '{}' is of class '{}'", task.needs.pu_class, pu.name,
                  pu.kind);
    }
    throw Error("node '{}' has no PU named '{}' ({})", node, task.pu, machine.pu_names());
  }

  bool suits(const Task& task, const std::string& pu_class) const {
    if (!task.needs.pu_class.empty()) return pu_class == task.needs.pu_class;
    if (!task.time && !task.time_by_class.empty()) return time_on(task, pu_class).has_value();
    const Kind* kind = kinds_.find(task.kind);
    // A kind whose time is exact stands in for any work.
    return kind == nullptr || kind->time_is_exact || std::ranges::count(kind->pu_classes, pu_class) > 0;
  }

  std::size_t only_choice(const Task& task, const Machine& machine, std::string_view node) const {
    std::vector<std::size_t> candidates;
    for (std::size_t i = 0; i < machine.pus.size(); ++i) {
      if (suits(task, machine.describe(machine.pus[i]).kind)) candidates.push_back(i);
    }
    if (candidates.empty()) throw Error("node '{}' has no PU that can run it ({})", node, machine.pu_names());
    if (candidates.size() > task.needs.cores) {
      throw Error("it is not pinned; give it a 'pu' of node '{}' ({}){}", node, machine.pu_names(),
                  task.node.empty() ? ", or use --unlimited" : "");
    }
    return candidates.front();
  }

  void add_edges(ActivityId child) {
    for (const Source& source : graph_.tasks[child].after) {
      if (!source.is_task()) continue;
      const std::optional<std::size_t>& from = nodes_[source.index];
      const std::optional<std::size_t>& to = nodes_[child];
      if (!from || !to || from == to) {
        traverser_.add_dependency(source.index, child);
        continue;
      }
      const std::optional<Route> route = network_.route(*from, *to);
      if (!route) {
        throw Error("no route leads from node '{}' to node '{}', which are in separate trees",
                    topology_.nodes[*from].name, topology_.nodes[*to].name);
      }
      const ByteCount size = source.size.value_or(graph_.tasks[source.index].output);
      const ActivityId transfer = traverser_.add_transfer({route->latency, size, route->links});
      traverser_.add_dependency(source.index, transfer);
      traverser_.add_dependency(transfer, child);
    }
  }

  const Topology& topology_;
  const Graph& graph_;
  const KindCatalog& kinds_;
  const PredictOptions& options_;
  Traverser traverser_;
  Network network_;
  std::vector<std::optional<Machine>> machines_;
  std::vector<std::optional<std::size_t>> nodes_;  // of each task; none on a PU of its own
  FallbackCosts fallbacks_;
  Prediction prediction_;
};

}  // namespace

Result<Prediction> predict(const Topology& topology, const Graph& graph, const KindCatalog& kinds,
                           const PredictOptions& options) {
  if (const auto order = execution_order(graph); !order) return order.error();
  return attempt([&] { return Mapping(topology, graph, kinds, options).predict(); });
}

}  // namespace canopy
