// Runs one workload on StarPU and prints one number. STARPU_SCHED and STARPU_NCPU choose its set-up.

#include <starpu.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "bench/timing.h"

namespace canopy::bench {
namespace {

starpu_perfmodel model;
starpu_codelet empty;

void submit(starpu_task* task) {
  if (starpu_task_submit(task) != 0) std::abort();
}

starpu_task* new_task() {
  starpu_task* task = starpu_task_create();
  task->cl = &empty;
  return task;
}

void run_one() {
  starpu_task* task = new_task();
  task->synchronous = 1;
  submit(task);
}

void run_independent() {
  for (int i = 0; i < kIndependentTasks; ++i) submit(new_task());
  starpu_task_wait_for_all();
}

// Explicit dependencies, which cost less than those by data. They must be declared before submitting.
void run_chain() {
  std::vector<starpu_task*> tasks(kChainLength);
  std::ranges::generate(tasks, new_task);
  for (int i = 1; i < kChainLength; ++i) starpu_task_declare_deps_array(tasks[i], 1, &tasks[i - 1]);
  std::ranges::for_each(tasks, submit);
  starpu_task_wait_for_all();
}

double measure(std::string_view workload) {
  if (workload == "round-trip") return median_seconds(kRoundTrips, run_one);
  if (workload == "independent" || workload == "one-run")
    return kIndependentTasks / median_seconds(5, run_independent);
  return median_seconds(9, run_chain);
}

}  // namespace
}  // namespace canopy::bench

int main(int argc, char** argv) {
  using namespace canopy::bench;
  if (argc != 2 || starpu_init(nullptr) != 0) return 2;
  model.type = STARPU_HISTORY_BASED;
  model.symbol = "empty";
  empty.cpu_funcs[0] = [](void**, void*) {};
  empty.model = &model;
  std::printf("%.9g\n", measure(argv[1]));
  starpu_shutdown();
}
