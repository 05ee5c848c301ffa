#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "base/spinner.h"
#include "orchestrator/node/executors.h"
#include "orchestrator/node/worker/doorbell.h"
#include "orchestrator/node/worker/runners.h"
#include "orchestrator/node/worker/shared_memory.h"

namespace canopy::worker {

class GpuWorkers;
class Workers;

// What executors know of a PU.
struct Pu {
  std::string pu_class;
  std::shared_ptr<GpuWorkers> gpu_workers;  // of a CUDA GPU
  std::atomic<std::optional<int>> os_cpu;
  std::atomic<bool> external = false;
  std::atomic<std::uint32_t> changes = 0;  // after each, its executors pin themselves again
  alignas(64) std::atomic<int> awake_in_background = 0;
};

// Runs one job at a time on the thread that calls serve(). Other calls come from other threads, or from
// within `finished`, and never wait.
class Executor {
 public:
  Executor(ExecutorId id, std::span<Pu> pus, const Executors::Callbacks& callbacks)
      : id_(id), pus_(pus), callbacks_(callbacks) {}

  // Callers serialise these four. `kind` is null if the node does not know the task's.
  void launch(Launch&& launch, const Kind* kind);
  void cancel(JobId job);
  void reshare(JobId job, std::span<const std::uint32_t> further_pus, double fraction);
  void forget(std::uint64_t instance);

  // Cancels the job, and makes serve() return.
  void stop();
  // The same, and its thread runs only when no other wants the core.
  void abandon();
  void serve();

 private:
  enum Bell : std::uint32_t { kJob = 1, kForget = 2, kStop = 4 };
  struct Forget {
    std::uint64_t instance;
    std::uint64_t after_jobs;  // it takes effect once this many have finished
  };

  std::uint32_t await_bell();
  void spin();
  std::vector<int> cpus_of(std::span<const std::uint32_t> further_pus) const;
  void settle(std::span<const std::uint32_t> further_pus);
  void run_next(Runners& runners, Workers& workers, bool stopping);
  void apply_forgets(Runners& runners, Workers& workers);

  const ExecutorId id_;
  const std::span<Pu> pus_;
  const Executors::Callbacks& callbacks_;

  // The callers' own.
  JobId latest_job_ = 0;
  std::uint64_t jobs_launched_ = 0;

  // Between the two sides. The executor empties the next job's place before it reports the last.
  Doorbell bell_;
  Cancellation cancellation_;
  Launch next_;
  const Kind* next_kind_ = nullptr;
  Inbox<Forget> forgets_;
  std::atomic<pid_t> thread_ = 0;

  // The executor's own.
  std::uint64_t jobs_finished_ = 0;
  std::vector<Forget> pending_forgets_;
  std::vector<int> cpus_;
  bool on_own_pu_ = false;
  std::uint32_t changes_seen_ = 0;
  Spinner spinner_;
};

}  // namespace canopy::worker
