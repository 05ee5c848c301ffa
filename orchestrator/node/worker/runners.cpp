#include "orchestrator/node/worker/runners.h"

namespace canopy::worker {

Value Runners::run(const Kind& kind, JobContext& context) try {
  std::unique_ptr<TaskRunner> for_this_job;
  const std::uint64_t instance = kind.stateful ? context.instance() : 0;
  auto& runner = kind.stateful && instance == 0 ? for_this_job : runners_[{instance, &kind}];
  if (!runner) {
    const Instant start = std::chrono::steady_clock::now();
    runner = kind.make_runner();
    // Making a runner for every job is part of the job's work.
    if (!for_this_job) context.count_as_setup(std::chrono::steady_clock::now() - start);
  }
  Value output = runner->run(context);
  if (output.size() > kLargestValue) {
    throw Error("an output of {} is past the limit of {}", format_size(output.size()),
                format_size(kLargestValue));
  }
  return output;
} catch (const std::exception&) {
  throw;
} catch (...) {
  throw Error("the task threw something that is not a std::exception");
}

void Runners::forget(std::uint64_t instance) {
  if (instance == 0) return;
  auto entry = runners_.lower_bound({instance, nullptr});
  while (entry != runners_.end() && entry->first.first == instance) entry = runners_.erase(entry);
}

}  // namespace canopy::worker
