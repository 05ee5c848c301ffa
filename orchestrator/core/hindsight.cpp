#include "orchestrator/core/hindsight.h"

#include <algorithm>
#include <bit>
#include <ranges>

namespace canopy {
namespace {

constexpr std::size_t kMostSortsOfRun = 1024;
constexpr std::size_t kRunsToTrust = 5;
constexpr std::size_t kTasksThatTellRunsApart = 8;
// Below this, learning would be a good part of the run's cost.
constexpr Duration kShortestToCorrect = 500us;

// A run that waits long errs in other ways than one that starts at once.
std::uint64_t sort_of(const Run& run) {
  const Graph& graph = *run.graph;
  std::uint64_t key =
      combine(graph.tasks.size(), std::bit_width(std::uint64_t(run.hosts_predicted->count())));
  for (const Task& task : graph.tasks | std::views::take(kTasksThatTellRunsApart))
    key = stable_hash(task.node, stable_hash(task.params, stable_hash(task.kind, key)));
  return combine(key, static_cast<std::uint64_t>(graph.deadline.value_or(0ns).count()));
}

}  // namespace

void Hindsight::predict(Run& run, std::optional<Duration> by_hosts) const {
  run.report.predicted = by_hosts;
  run.hosts_predicted = by_hosts >= kShortestToCorrect ? by_hosts : std::nullopt;
  if (!run.hosts_predicted) return;
  const auto known = ratios_.find(sort_of(run));
  if (known == ratios_.end() || known->second.size() < kRunsToTrust) return;
  run.report.predicted =
      std::min(scaled(*by_hosts, known->second.median()), run.graph->deadline.value_or(kForever));
}

void Hindsight::learn(const Run& run, Duration latency) {
  if (!run.hosts_predicted) return;
  with_room(ratios_, kMostSortsOfRun)[sort_of(run)].add(
      std::min(to_seconds(latency) / to_seconds(*run.hosts_predicted), 100.0));
}

}  // namespace canopy
