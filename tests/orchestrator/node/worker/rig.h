#pragma once

#include <sched.h>

#include <deque>
#include <mutex>

#include "orchestrator/node/executors.h"
#include "tests/orchestrator/node/worker/probe_kinds.h"
#include "tests/support/support.h"
#include "tests/tasks/basic/processes.h"

namespace canopy::test {

using Status = Finished::Status;

inline std::vector<int> allowed_cpus(pid_t thread = 0) {
  cpu_set_t set;
  CPU_ZERO(&set);
  sched_getaffinity(thread, sizeof(set), &set);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

inline std::string probe_worker() { return build_folder() / "tests/orchestrator/node/worker/probe_worker"; }

// The probe kinds, each to run in the given worker.
inline KindCatalog isolated_probes(const std::vector<std::string>& worker = {probe_worker()}) {
  const KindCatalog linked = probe_kinds();
  KindCatalog kinds;
  for (Kind kind : linked.all()) {
    kind.isolated = true;
    kind.worker = worker;
    kinds.add(kind).value();
  }
  return kinds;
}

// Executors on two PUs, the first and the last CPU that we may use, with a queue of what they finish.
class Rig {
 public:
  explicit Rig(KindCatalog catalog, const std::vector<int>& cpus = allowed_cpus())
      : kinds(std::move(catalog)) {
    HwParts parts;
    parts.add({.name = "dram", .role = Role::storage, .kind = "memory"});
    parts.add({.name = "first", .role = Role::pu, .kind = "cpu", .os_cpu = cpus.front()});
    parts.add({.name = "last", .role = Role::pu, .kind = "cpu", .os_cpu = cpus.back()});
    executors.emplace(HwGraph(parts), kinds,
                      Executors::Callbacks{[this](Finished&& finished) { note(std::move(finished)); },
                                           [this](const Task&, const auto& graph, const auto& inputs) {
                                             return submit(graph, inputs);
                                           }});
  }

  Launch job(const std::string& kind, std::vector<Value> inputs = {}, std::string params = {}) {
    return job(Task{.id = "t", .kind = kind, .params = std::move(params)}, std::move(inputs));
  }
  Launch job(Task task, std::vector<Value> inputs = {}) {
    return {.job = ++jobs_,
            .graph = std::make_shared<Graph>(Graph{.tasks = {std::move(task)}}),
            .inputs = std::move(inputs)};
  }

  Finished next() {
    const auto any = [&] {
      const std::scoped_lock lock(mutex_);
      return !finished_.empty();
    };
    if (!eventually(any)) throw Error("no job finished");
    const std::scoped_lock lock(mutex_);
    Finished first = std::move(finished_.front());
    finished_.pop_front();
    return first;
  }

  Finished run(Launch launch) {
    executors->launch(std::move(launch));
    return next();
  }

  // The output of a job that must succeed.
  std::string text(Launch launch) {
    const Finished finished = run(std::move(launch));
    EXPECT_EQ(finished.status, Status::ok) << finished.error;
    return std::string(finished.output.text());
  }
  std::string text(const std::string& kind, std::vector<Value> inputs = {}) {
    return text(job(kind, std::move(inputs)));
  }

  // Launches `waits` or `deaf`, and returns its job and its process once it runs.
  std::pair<JobId, pid_t> start(const std::string& kind) {
    const TempFolder folder;
    executors->launch(job(kind, {}, folder.path() / "id"));
    return {jobs_, id_written_to(folder.path() / "id")};
  }

  KindCatalog kinds;
  // On the executor's thread. What it returns true for is not queued.
  std::function<bool(const Finished&)> intercept;
  std::function<Result<>(const std::string&, const std::vector<NamedValue>&)> submit;

 private:
  void note(Finished&& finished) {
    if (intercept && intercept(finished)) return;
    const std::scoped_lock lock(mutex_);
    finished_.push_back(std::move(finished));
  }

  JobId jobs_ = 0;
  std::mutex mutex_;
  std::deque<Finished> finished_;

 public:
  std::optional<Executors> executors;  // last, as it calls note() while it ends
};

inline Launch on(ExecutorId executor, Launch launch) {
  launch.executor = executor;
  return launch;
}

// Bytes that differ from place to place, and from seed to seed.
inline Value pattern(std::size_t size, int seed = 0, Layout layout = {}) {
  std::string bytes(size, static_cast<char>(seed));
  for (std::size_t i = 1; i < size; i += 997) bytes[i] = static_cast<char>(i / 997);
  return Value(std::move(bytes), std::move(layout));
}

}  // namespace canopy::test
