#include "tasks/graph.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/yaml.h"

namespace canopy {
namespace {

bool in_range(std::optional<Duration> time) {
  return !time || (*time >= Duration::zero() && *time < kForever);
}

bool within_limits(const Evolution& evolution) {
  const auto is_share = [](double share) { return share >= 0 && share <= 1; };
  return is_share(evolution.accuracy) && is_share(evolution.drop) && is_share(evolution.parallel) &&
         in_range(evolution.life);
}

bool within_limits(const Task& task, const Graph& graph) {
  constexpr ByteCount kLargestFigure = 1ULL << 50;
  const auto valid_source = [&](const Source& source) {
    return source.index < (source.is_task() ? graph.tasks.size() : graph.inputs.size());
  };
  return std::ranges::all_of(task.after, valid_source) && in_range(task.deadline) && in_range(task.time) &&
         std::ranges::all_of(task.time_by_class, [](const auto& entry) { return in_range(entry.second); }) &&
         std::isfinite(task.memory_bandwidth) && task.memory_bandwidth >= 0 && task.needs.cores >= 1 &&
         (!task.evolution || within_limits(*task.evolution)) && task.output <= kLargestFigure &&
         task.needs.memory <= kLargestFigure && task.needs.gpu_memory <= kLargestFigure;
}

bool can_stand_in(const Variant& variant, const Graph& graph) {
  if (variant.task >= graph.tasks.size() || !within_limits(variant.instead, graph)) return false;
  const Task& task = graph.tasks[variant.task];
  const auto parents = [](const Task& of) {
    std::vector<std::uint32_t> indices;
    for (const Source& source : of.after) {
      if (source.is_task()) indices.push_back(source.index);
    }
    return indices;
  };
  return variant.instead.id == task.id && variant.instead.kind == task.kind &&
         parents(variant.instead) == parents(task);
}

struct Visit {
  std::uint32_t task;
  std::size_t next_source = 0;
};

Error cycle_error(const Graph& graph, std::span<const Visit> stack, std::uint32_t repeated) {
  constexpr std::size_t kMostNamed = 12;
  std::vector<std::string_view> ids;
  for (auto visit = std::ranges::find(stack, repeated, &Visit::task); visit != stack.end(); ++visit) {
    ids.emplace_back(ids.size() < kMostNamed ? std::string_view(graph.tasks[visit->task].id) : "...");
    if (ids.size() > kMostNamed) break;
  }
  return Error("tasks form a cycle: {} after {}", fmt::join(ids, " after "), graph.tasks[repeated].id);
}

}  // namespace

Result<std::vector<std::uint32_t>> execution_order(const Graph& graph,
                                                   std::optional<std::uint32_t>* culprit) {
  const auto blame = [&](std::uint32_t task, Error error) {
    if (culprit != nullptr) *culprit = task;
    return error;
  };
  const std::size_t count = graph.tasks.size();
  if (count == 0) return Error("the graph has no tasks");
  if (count > kMostTasks) return Error("the graph has {} tasks; the limit is {}", count, kMostTasks);
  if (!in_range(graph.deadline)) return Error("the graph's deadline is out of range");
  if (std::ranges::any_of(graph.outputs, [&](std::uint32_t task) { return task >= count; })) {
    return Error("an output names no task");
  }
  bool parents_come_first = true;
  for (std::uint32_t i = 0; i < count; ++i) {
    for (const Source& source : graph.tasks[i].after)
      parents_come_first = parents_come_first && (!source.is_task() || source.index < i);
    if (within_limits(graph.tasks[i], graph)) continue;
    return blame(i, Error("task '{}' has a value that is out of range", graph.tasks[i].id));
  }
  if (graph.variants.size() > kMostVariants)
    return Error("the graph has {} variants; the limit is {}", graph.variants.size(), kMostVariants);
  for (const Variant& variant : graph.variants) {
    if (!can_stand_in(variant, graph))
      return Error("variant '{}' does not match its task, or is out of range", variant.instead.variant);
  }

  std::vector<std::uint32_t> order(parents_come_first ? count : 0);
  std::iota(order.begin(), order.end(), 0);
  if (parents_come_first) return order;

  enum class Mark : std::uint8_t { unseen, open, done };
  std::vector<Mark> marks(count, Mark::unseen);
  order.reserve(count);
  std::vector<Visit> stack;
  for (std::uint32_t root = 0; root < count; ++root) {
    if (marks[root] == Mark::unseen) stack.push_back({root});
    while (!stack.empty()) {
      Visit& visit = stack.back();
      marks[visit.task] = Mark::open;
      const std::vector<Source>& after = graph.tasks[visit.task].after;
      if (visit.next_source == after.size()) {
        marks[visit.task] = Mark::done;
        order.push_back(visit.task);
        stack.pop_back();
      } else if (const Source& source = after[visit.next_source++]; source.is_task()) {
        if (marks[source.index] == Mark::open) {
          return blame(source.index, cycle_error(graph, stack, source.index));
        }
        if (marks[source.index] == Mark::unseen) stack.push_back({source.index});
      }
    }
  }
  return order;
}

Result<std::vector<Value>> bind_inputs(const Graph& graph, std::vector<NamedValue> given) {
  std::vector<std::optional<Value>> bound(graph.inputs.size());
  for (NamedValue& input : given) {
    const auto match = std::ranges::find(graph.inputs, input.name, &GraphInput::name);
    if (match == graph.inputs.end()) {
      std::vector<std::string_view> names;
      names.reserve(graph.inputs.size());
      for (const GraphInput& known : graph.inputs) names.emplace_back(known.name);
      return Error("the graph has no input named '{}'{}", input.name, suggestion(input.name, names));
    }
    std::optional<Value>& slot = bound[static_cast<std::size_t>(match - graph.inputs.begin())];
    if (slot) return Error("input '{}' is given twice", input.name);
    slot = std::move(input.value);
  }

  std::vector<Value> values;
  values.reserve(bound.size());
  for (std::size_t i = 0; i < bound.size(); ++i) {
    const std::optional<Value>& value = bound[i] ? bound[i] : graph.inputs[i].value;
    if (!value) return Error("input '{}' was not given", graph.inputs[i].name);
    if (value->size() > kLargestValue)
      return Error("input '{}' is larger than the limit of 1GiB", graph.inputs[i].name);
    values.push_back(*value);
  }
  return values;
}

}  // namespace canopy
