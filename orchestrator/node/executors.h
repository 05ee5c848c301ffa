#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "hwgraph/hwgraph.h"
#include "orchestrator/core/execution.h"

namespace canopy {

// Runs jobs on persistent threads and worker processes, each pinned to its PU and started on first use.
// Callers serialise launch, cancel and forget. None of them waits for an executor, and each may be called
// from within `finished`: a job launched there on the same executor starts without a wake-up.
class Executors {
 public:
  struct Callbacks {
    // On the executor's own thread. If that is a background executor it may be starved at any moment,
    // so it must take no lock that others wait for.
    std::function<void(Finished&&)> finished;
    // For TaskContext::submit, on the executor's thread.
    std::function<Result<>(const Task& submitter, const std::string& graph, std::vector<NamedValue> inputs)>
        submit;
    // As `finished`, before it. Unset: all that a job writes comes with its end.
    std::function<void(Wrote&&)> wrote;
    // Again and again, while an executor for deadlines waits awake for a job. Returns whether it did
    // anything.
    std::function<bool()> idle;
  };

  // `kinds` must outlive this object.
  Executors(const HwGraph& hardware, const KindCatalog& kinds, Callbacks callbacks);
  // Cancels every job, ends every worker and joins every thread. `finished` may be called until it returns.
  // A job that is launched meanwhile is dropped.
  ~Executors();

  // See Reconfigured::hardware. Callers serialise this too.
  void adopt(const HwGraph& hardware);
  void launch(Launch&& launch);
  // Does nothing if the job has finished.
  void cancel(ExecutorId executor, JobId job);
  // The job hears of it when it next asks for its share.
  void reshare(ExecutorId executor, JobId job, std::span<const std::uint32_t> further_pus, double fraction);
  // For a job that ignores cancel(). Its thread is left to itself, with the instances that it holds, and the
  // next job gets a new one. False if too many have been given up so. `finished` may still come for the job.
  bool abandon(ExecutorId executor);
  // Destroys a stateful instance.
  void forget(ExecutorId executor, std::uint64_t instance);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace canopy
