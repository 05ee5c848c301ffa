// The kinds that stand in for real work.
#include <sys/mman.h>

#include "base/clock.h"
#include "tasks/basic/basic.h"
#include "tasks/basic/share_left.h"

namespace canopy {
namespace {

class NoopRunner : public TaskRunner {
 public:
  Value run(TaskContext&) override { return {}; }
};

// Reading the CPU clock is a system call, and it runs no faster than the wall clock. So burn what is left
// by the wall clock, then see how much of that time went to other threads.
// Returns what is left if it is cancelled.
Duration burn(Duration time, const TaskContext& context) {
  const Duration goal = thread_cpu_time() + time;
  for (Duration left = time; left > Duration::zero(); left = goal - thread_cpu_time()) {
    const auto end = steady_now() + left;
    while (steady_now() < end) {
      if (context.cancelled()) return std::max(goal - thread_cpu_time(), Duration::zero());
    }
  }
  return {};
}

// Pages that are never written take no memory.
Value zeros(std::size_t size) {
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw Error("no memory for an output of {}", format_size(size));
  return {std::shared_ptr<void>(start, [size](void* mapping) { munmap(mapping, size); }),
          {static_cast<const std::byte*>(start), size}};
}

class SpinRunner : public TaskRunner {
 public:
  Value run(TaskContext& context) override {
    const Task& task = context.task();
    const std::optional<Duration> time = task.time_on(context.pu_class());
    if (!time) throw Error("spin has no 'time' for a PU of class '{}'", context.pu_class());
    if (task.output > kLargestValue) {
      throw Error("an output of {} is past the limit of {}", format_size(task.output),
                  format_size(kLargestValue));
    }
    if (*time > Duration::zero()) {
      const Duration left = burn(from_seconds(share_left(context.checkpoint()) * to_seconds(*time)), context);
      if (context.cancelled()) context.save_checkpoint(as_checkpoint(to_seconds(left) / to_seconds(*time)));
    }
    if (task.output == 0) return {};
    if (task.output > zeros_.size()) zeros_ = zeros(task.output);
    return task.output == zeros_.size() ? zeros_ : zeros_.slice(0, task.output);
  }

 private:
  Value zeros_;
};

template <class Runner>
Kind exact_kind(const char* name) {
  Kind kind;
  kind.name = name;
  kind.time_is_exact = true;
  kind.profile_key = [](const Task&) { return std::string(); };
  kind.make_runner = [] { return std::make_unique<Runner>(); };
  return kind;
}

}  // namespace

Kind noop_kind() { return exact_kind<NoopRunner>("noop"); }

Kind spin_kind() {
  Kind kind = exact_kind<SpinRunner>("spin");
  kind.resumable = true;
  kind.prepare = [](const Yaml& entry, const std::optional<Yaml>&, Task& task, Graph&) {
    if (!task.time && task.time_by_class.empty()) entry.fail("a spin task needs a 'time', such as 10ms");
  };
  return kind;
}

}  // namespace canopy
