#include "bench/fog/play.h"

#include <algorithm>
#include <numeric>

#include "base/clock.h"

namespace canopy::fog {
namespace {

double response_of(const StepRecord& step) { return std::max(step.mean_of(&Retired::response), 0.0); }

Metrics summarise(const std::vector<StepRecord>& steps) {
  Metrics metrics;
  const auto count = static_cast<double>(steps.size());
  const auto retiring = static_cast<double>(
      std::ranges::count_if(steps, [](const StepRecord& step) { return !step.retired.empty(); }));
  std::vector<double> responses;
  for (const StepRecord& step : steps) {
    metrics.energy += step.energy / 1000 / count;
    metrics.fairness += step.fairness / count;
    metrics.objective += published_objective(step) / count;
    metrics.migrations += step.migrations / count;
    metrics.response += response_of(step) / retiring;
    metrics.migration += step.mean_of(&Retired::migration) / retiring;
    for (const Retired& task : step.retired) {
      metrics.wait += task.waited / static_cast<double>(step.retired.size());
      metrics.missed += task.missed_deadline ? 1 : 0;
      metrics.spans.push_back(task.span);
      if (task.response >= 0) responses.push_back(task.response + kInterval * task.waited);
    }
  }
  metrics.energy_per_task = metrics.energy * count / static_cast<double>(metrics.spans.size());
  metrics.missed /= static_cast<double>(metrics.spans.size());
  std::ranges::sort(responses);
  metrics.slowest_response = responses.at(responses.size() * 95 / 100);
  metrics.queued_response =
      std::reduce(responses.begin(), responses.end()) / static_cast<double>(responses.size());
  return metrics;
}

}  // namespace

double published_objective(const StepRecord& step) {
  constexpr Joules kLeastEnergy = 1'160'605;
  constexpr Joules kMostEnergy = 1'638'079;
  constexpr double kLongestResponse = 6949.6;
  return policies::kEnergyWeight * (step.energy - kLeastEnergy) / (kMostEnergy - kLeastEnergy) +
         (1 - policies::kEnergyWeight) * response_of(step) / kLongestResponse;
}

Metrics play(policies::Policy& policy, const Workload& workload, Rules rules, const Hooks& hooks) {
  Cluster cluster(rules);
  std::vector<StepRecord> steps;
  double deciding = 0;
  for (const std::vector<Arrival>& arrivals : workload) {
    cluster.begin_step(arrivals);
    deciding -= to_seconds(thread_cpu_time());
    const policies::Decision decision = policy.decide(cluster.situation());
    deciding += to_seconds(thread_cpu_time());
    steps.push_back(cluster.finish_step(decision));
    policies::Experience experience = cluster.experience();
    if (hooks.watch) hooks.watch(experience, steps.back());
    deciding -= to_seconds(thread_cpu_time());
    if (hooks.learns) policy.learn(experience);
    deciding += to_seconds(thread_cpu_time());
  }
  Metrics metrics = summarise(steps);
  metrics.decision = deciding / static_cast<double>(steps.size());
  metrics.unfinished = cluster.unfinished();
  return metrics;
}

}  // namespace canopy::fog
