#include "orchestrator/sim/job_planner.h"

#include <algorithm>
#include <cstdlib>

#include "orchestrator/core/context.h"
#include "predictors/retraining/profiler.h"

namespace canopy::sim {

JobPlan JobPlanner::plan(const Node& node, const Launch& job) {
  const Task& task = job.graph->tasks[job.task];
  if (task.kind == "noop") return {};
  const KindDescriptor& kind = *std::ranges::find(node.model.config.kinds, task.kind, &KindDescriptor::name);
  const std::optional<Duration> time = declared_time(node.model, kind, job);
  JobPlan plan{.work = time.value_or(Duration::zero()), .unknown = !time};
  if (kind.resumable) plan.checkpoint_size = kind.time_is_exact ? 0 : task.output;
  const auto real_output = node.truth ? follow_profiles(*node.truth, job, random_, plan) : std::nullopt;
  if (noise_ > 0) plan.work = scaled(plan.work, random_.factor(noise_));
  const ByteCount output = task.output > 0 ? task.output : real_output.value_or(kind.output.value_or(0));
  // One byte too many is enough for the core to fail the task.
  if (output > 0) plan.output = zeros(std::min(output, kLargestValue + 1));
  return plan;
}

std::optional<Duration> JobPlanner::declared_time(const Site::Node& node, const KindDescriptor& kind,
                                                  const Launch& job) {
  const Task& task = job.graph->tasks[job.task];
  const HwGraph& hardware = node.config.hardware;
  const OperatorProfile* target =
      task.operators.empty() ? nullptr : hardware.component(hardware.pus()[job.executor.pu]).operators.get();
  const auto time = fallbacks_.time_of(kind, task, node.pu_classes[job.executor.pu], target);
  if (time || !task.evolution || !task.evolution->cost) return time;
  return RetrainingProfiler().time(*task.evolution->cost, task.evolution->frames).typical;
}

// All outputs share one block, whose pages are never written and so take no memory.
Value JobPlanner::zeros(std::size_t size) {
  if (size > zero_pages_.size()) {
    const std::shared_ptr<void> block(std::calloc(size, 1), std::free);
    if (!block) throw Error("no memory for an output of {}", format_size(size));
    zero_pages_ = Value(block, {static_cast<const std::byte*>(block.get()), size});
  }
  return zero_pages_.slice(0, size);
}

}  // namespace canopy::sim
