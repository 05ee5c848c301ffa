#include "orchestrator/node/worker/executor.h"

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "orchestrator/core/messages.h"
#include "orchestrator/node/worker/cpus.h"
#include "orchestrator/node/worker/workers.h"

namespace canopy::worker {
namespace {

using std::chrono::microseconds;

constexpr Duration kSpin = microseconds(50);
constexpr Duration kTimeBetweenWrites = std::chrono::milliseconds(250);
constexpr Duration kTimeBetweenCheckpoints = std::chrono::seconds(1);

class ThreadContext final : public JobContext {
 public:
  ThreadContext(Job& job, Wrote&& wrote, const Cancellation& cancellation,
                const Executors::Callbacks& callbacks, std::vector<int>& cpus)
      : JobContext(job),
        wrote_(std::move(wrote)),
        cancellation_(cancellation),
        callbacks_(callbacks),
        cpus_(cpus) {}

  bool cancelled() const override { return cancellation_.requested(); }
  Share share() override {
    const JobFlags::Page* page = task().evolution ? cancellation_.page() : nullptr;
    return (page != nullptr ? page->share.take(cpus_, pin_this_thread) : std::nullopt)
        .value_or(JobContext::share());
  }
  Result<> submit(const std::string& graph, std::vector<NamedValue> inputs) override {
    return callbacks_.submit(task(), graph, std::move(inputs));
  }

  void write_error(std::string_view text) override {
    std::string& waiting = wrote_.text += text;
    if (waiting.empty()) return;
    constexpr std::string_view kCut = "[...]";
    if (waiting.size() > kLongestSaid) waiting.replace(0, waiting.size() - kLongestSaid + kCut.size(), kCut);
    if (!waiting_since_) waiting_since_ = steady_now();
    if (!callbacks_.wrote || steady_now() - *waiting_since_ < kTimeBetweenWrites) return;
    waiting_since_.reset();
    callbacks_.wrote({wrote_.job, wrote_.executor, take_written()});
  }

  void save_checkpoint(Value state) override {
    if (wrote_.executor.background && callbacks_.wrote && steady_now() >= next_checkpoint_) {
      next_checkpoint_ = steady_now() + kTimeBetweenCheckpoints;
      callbacks_.wrote({wrote_.job, wrote_.executor, {}, state});
    }
    JobContext::save_checkpoint(std::move(state));
  }

  std::string take_written() { return std::exchange(wrote_.text, {}); }

 private:
  Wrote wrote_;  // what has yet to be passed on
  std::optional<Instant> waiting_since_;
  Instant next_checkpoint_;
  const Cancellation& cancellation_;
  const Executors::Callbacks& callbacks_;
  std::vector<int>& cpus_;  // to which the thread is pinned
};

}  // namespace

void Executor::launch(Launch&& launch, const Kind* kind) {
  latest_job_ = launch.job;
  ++jobs_launched_;
  // Without the page it keeps the CPUs that it starts on.
  if (launch.graph->tasks[launch.task].evolution && attempt([&] { cancellation_.flags(); }))
    reshare(launch.job, launch.further_pus, launch.fraction);
  next_ = std::move(launch);
  next_kind_ = kind;
  cancellation_.set(false);
  bell_.ring(kJob);
}

void Executor::cancel(JobId job) {
  if (job == latest_job_) cancellation_.set(true);
}

void Executor::reshare(JobId job, std::span<const std::uint32_t> further_pus, double fraction) {
  JobFlags::Page* page = cancellation_.page();
  if (job == latest_job_ && page != nullptr) page->share.write(cpus_of(further_pus), fraction);
}

void Executor::forget(std::uint64_t instance) {
  forgets_.post({instance, jobs_launched_});
  bell_.ring(kForget);
}

void Executor::stop() {
  // In this order, a job that is being launched either arrives with the bell or finds the flag.
  bell_.ring(kStop);
  cancellation_.set(true);
}

void Executor::abandon() {
  const sched_param no_priority{};
  if (const pid_t thread = thread_; thread != 0) sched_setscheduler(thread, SCHED_IDLE, &no_priority);
  stop();
}

void Executor::serve() {
  thread_ = static_cast<pid_t>(syscall(SYS_gettid));
  const std::string name = fmt::format("{}-pu{}", id_.background ? "idle" : "exec", id_.pu);
  pthread_setname_np(pthread_self(), name.c_str());
  Runners runners;
  Workers workers(cancellation_, callbacks_.submit, pus_[id_.pu].gpu_workers.get());
  if (id_.background) ++pus_[id_.pu].awake_in_background;
  for (std::uint32_t bells = 0; (bells & kStop) == 0;) {
    bells = await_bell();
    if ((bells & kForget) != 0) forgets_.collect(pending_forgets_);
    apply_forgets(runners, workers);
    if ((bells & kJob) != 0) run_next(runners, workers, (bells & kStop) != 0);
    apply_forgets(runners, workers);
  }
  if (id_.background) --pus_[id_.pu].awake_in_background;
}

std::uint32_t Executor::await_bell() {
  if (!bell_.rung()) spin();
  if (!id_.background || bell_.rung()) return bell_.take();
  --pus_[id_.pu].awake_in_background;
  const std::uint32_t bells = bell_.take();
  ++pus_[id_.pu].awake_in_background;
  return bells;
}

// A deadline executor does not yield to background work, which would keep the core for a time slice.
void Executor::spin() {
  if (!id_.background && (spinner_.is_unwise() || pus_[id_.pu].awake_in_background > 0)) return;
  spinner_.until(kSpin,
                 [&] { return bell_.rung() || (!id_.background && callbacks_.idle && callbacks_.idle()); });
}

std::vector<int> Executor::cpus_of(std::span<const std::uint32_t> further_pus) const {
  std::vector<int> cpus;
  if (const auto cpu = pus_[id_.pu].os_cpu.load()) {
    cpus.push_back(*cpu);
    for (const std::uint32_t pu : further_pus) {
      if (const auto further = pus_[pu].os_cpu.load()) cpus.push_back(*further);
    }
  }
  return cpus;
}

void Executor::settle(std::span<const std::uint32_t> further_pus) {
  if (on_own_pu_ && further_pus.empty()) return;
  on_own_pu_ = false;
  cpus_ = cpus_of(further_pus);
  pin_this_thread(cpus_);
  const sched_param no_priority{};
  // On an external PU or a GPU this thread only waits, and may start the worker that all of its slots share.
  if (id_.background && !pus_[id_.pu].external && !pus_[id_.pu].gpu_workers)
    checked(sched_setscheduler(0, SCHED_IDLE, &no_priority), "run in the background");
  on_own_pu_ = further_pus.empty();
}

void Executor::run_next(Runners& runners, Workers& workers, bool stopping) {
  Launch launch = std::move(next_);
  const Kind* kind = next_kind_;
  Job job{launch.graph->tasks[launch.task],
          launch.inputs,
          pus_[id_.pu].pu_class,
          launch.instance,
          launch.frame,
          launch.output_leaves_node,
          std::move(launch.checkpoint)};
  if (pus_[id_.pu].gpu_workers && kind != nullptr && !kind->gpu_worker.empty())
    job.gpu = {!id_.background, launch.due, launch.fraction};
  Finished finished{.job = launch.job, .executor = id_};
  const auto cancelled = [&] { return stopping || cancellation_.requested(); };
  ThreadContext context(job, {launch.job, id_}, cancellation_, callbacks_, cpus_);

  Instant start = steady_now();
  try {
    if (kind == nullptr || !kind->runnable()) throw Error("this node cannot run kind '{}'", job.task.kind);
    const std::uint32_t changes = pus_[id_.pu].changes;
    if (std::exchange(changes_seen_, changes) != changes) on_own_pu_ = false;
    if (!on_own_pu_ || !launch.further_pus.empty()) {
      settle(launch.further_pus);
      start = steady_now();
    }
    if (!cancelled() && pus_[id_.pu].external) {
      finished.output = kind->run_external(context);
    } else if (!cancelled() && (kind->isolated || job.gpu)) {
      context.count_as_setup(workers.run(*kind, *launch.graph, job, cpus_, context, finished));
    } else if (!cancelled()) {
      finished.output = runners.run(*kind, context);
      if (job.task.evolution)
        finished.training = std::make_shared<TrainingRecord>(TrainingRecord{context.accuracies()});
    }
  } catch (const std::exception& failure) {
    finished.status = Finished::Status::failed;
    finished.error = failure.what();
  }
  finished.elapsed = std::max(steady_now() - start - context.setup(), Duration::zero());

  const bool lost_worker =
      finished.status == Finished::Status::crashed || finished.status == Finished::Status::killed;
  if (cancelled() && !lost_worker) {
    finished = {launch.job,
                id_,
                Finished::Status::cancelled,
                {},
                {},
                finished.elapsed,
                finished.checkpoint ? finished.checkpoint : job.checkpoint};
  }
  finished.wrote = context.take_written();
  // If this fails, the next job tries again and reports it.
  on_own_pu_ = on_own_pu_ && !job.task.evolution;
  if (!on_own_pu_) std::ignore = attempt([&] { settle({}); });
  ++jobs_finished_;
  callbacks_.finished(std::move(finished));
}

void Executor::apply_forgets(Runners& runners, Workers& workers) {
  std::erase_if(pending_forgets_, [&](const Forget& forget) {
    if (forget.after_jobs > jobs_finished_) return false;
    runners.forget(forget.instance);
    workers.forget(forget.instance);
    return true;
  });
}

}  // namespace canopy::worker
