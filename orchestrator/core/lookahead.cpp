#include "orchestrator/core/lookahead.h"

#include <algorithm>

namespace canopy {
namespace {

constexpr Duration kMemoryOfTimes = 2s;
constexpr std::size_t kMostTasksSeen = 4096;
constexpr std::size_t kLargestGraphSeen = 256;
// Admission goes by bounds, and what is kept is the least of some typical times.
constexpr double kBoundOverTypical = 1.4;
// A value is large if sending it takes this share of the deadline.
constexpr double kLargeShare = 0.1;

std::uint64_t key_of(const Task& task) {
  return stable_hash(task.params,
                     combine(stable_hash(task.kind), stable_hash(task.variant, stable_hash(task.id))));
}

bool is_small(const Run& run) { return run.graph->deadline && run.graph->tasks.size() <= kLargestGraphSeen; }

bool feeds_the_owner(const Run& run, std::uint32_t task) {
  return std::ranges::any_of(run.consumers.of_task(task), [&](std::uint32_t consumer) {
    return run.graph->tasks[consumer].stays_with_submitter;
  });
}

template <class Figure>
Duration latest_parent(const Run& run, std::uint32_t task, Figure figure) {
  Duration latest{};
  for (const Source& source : run.graph->tasks[task].after) {
    if (const OwnedPart* parent = source.is_task() ? run.tasks[source.index].part : nullptr)
      latest = std::max(latest, figure(*parent));
  }
  return latest;
}

}  // namespace

const Lookahead::Seen* Lookahead::recall(const Task& task) const {
  const auto found = seen_.find(key_of(task));
  return found == seen_.end() || context_.now - found->second.since > 2 * kMemoryOfTimes ? nullptr
                                                                                         : &found->second;
}

Lookahead::Seen& Lookahead::record(const Task& task, Duration time) {
  Seen& seen = with_room(seen_, kMostTasksSeen).try_emplace(key_of(task), Seen{context_.now}).first->second;
  if (const Duration age = context_.now - seen.since; age > kMemoryOfTimes)
    seen = {context_.now, kForever, age > 2 * kMemoryOfTimes ? kForever : seen.least, seen.output};
  seen.least = std::min(seen.least, std::max(time, 0ns));
  return seen;
}

void Lookahead::learn_from_hold(const OwnedPart& part) {
  const Run& run = *part.run;
  if (!is_small(run) || !part.typical_lead) return;
  const auto lead = [](const OwnedPart& parent) { return parent.typical_lead.value_or(0ns); };
  const Placement& placement = part.placement;
  Duration time = *part.typical_lead - latest_parent(run, *part.task, lead);
  // The consumer's least time is seen when this task is beside it.
  if (feeds_the_owner(run, *part.task)) time += transfer_time(placement.output, placement.path.bandwidth);
  record(run.graph->tasks[*part.task], time).output = placement.output;
}

// Or a last task that is always refused would never have time kept for it.
void Lookahead::learn_from_refusal(const Run& run, std::uint32_t task,
                                   const std::vector<Candidate>& candidates) {
  const Task& refused = run.graph->tasks[task];
  if (!is_small(run) || !refused.stays_with_submitter) return;
  const Duration ready =
      latest_parent(run, task, [](const OwnedPart& parent) { return parent.placement.promised; });
  for (const Candidate& candidate : candidates) {
    if (candidate.verdict == Verdict::too_late && candidate.predicted)
      record(refused, scaled(*candidate.predicted - ready, 1 / kBoundOverTypical));
  }
}

void Lookahead::narrow_windows(Run& run) const {
  if (!is_small(run)) return;
  std::vector<Duration> times;
  times.reserve(run.graph->tasks.size());
  for (const Task& task : run.graph->tasks) {
    const Seen* seen = recall(task);
    times.push_back(seen == nullptr ? 0ns
                                    : scaled(std::min(seen->least, seen->least_before), kBoundOverTypical));
  }
  std::vector<Window> windows = divide_deadline(*run.graph, run.order, times);
  // Times that cannot all fit were seen under load, or of a bad placement. Only trying will correct them.
  const auto overruns = [&](const Window& window) { return window.path_work > *run.graph->deadline; };
  run.windows =
      std::ranges::any_of(windows, overruns) ? divide_deadline(*run.graph, run.order) : std::move(windows);
}

std::optional<FirstChoice> Lookahead::first_choice(const Run& run, std::uint32_t index) const {
  const Task& task = run.graph->tasks[index];
  if (!is_small(run) || run.confined || task.stays_with_submitter || !task.node.empty()) return std::nullopt;
  std::optional<FirstChoice> choice;
  Duration longest = scaled(*run.graph->deadline, kLargeShare);
  const auto consider = [&](Duration crossing, FirstChoice&& place) {
    if (crossing <= longest) return;
    longest = crossing;
    choice = std::move(place);
  };
  for (const Source& source : task.after) {
    if (const OwnedPart* parent = source.is_task() ? run.tasks[source.index].part : nullptr)
      consider(transfer_time(parent->placement.output, parent->placement.path.bandwidth),
               {parent->placement.route});
  }

  if (!feeds_the_owner(run, index) || peers_.all().empty()) return choice;
  const Seen* seen = recall(task);
  const ByteCount output = seen == nullptr ? task.output : seen->output;
  Duration quickest = kForever;
  for (const auto& [id, peer] : peers_.all())
    quickest = std::min(quickest, transfer_time(output, peer.link.bandwidth(context_.now)));
  consider(quickest, {{}, quickest});
  return choice;
}

bool is_faster_split(const Graph& graph) {
  const auto is_free = [](const Task& task) { return !task.stays_with_submitter && task.node.empty(); };
  return graph.objective == Objective::fastest && graph.tasks.size() <= kLargestGraphSeen &&
         std::ranges::any_of(graph.tasks, &Task::stays_with_submitter) &&
         std::ranges::any_of(graph.tasks, is_free);
}

}  // namespace canopy
