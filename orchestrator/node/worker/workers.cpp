#include "orchestrator/node/worker/workers.h"

#include <algorithm>

#include "base/clock.h"
#include "orchestrator/node/worker/worker_process.h"

namespace canopy::worker {
namespace {

constexpr std::size_t kLongestError = 4000;

// Which values a worker has. The node decides, so that it never has to ask.
class KeptValues {
 public:
  // Returns whether the worker had it already.
  bool use(const Digest& digest, ByteCount size) {
    const auto found = std::ranges::find(entries_, digest, &Entry::digest);
    if (found != entries_.end()) {
      std::rotate(found, found + 1, entries_.end());
      return true;
    }
    entries_.push_back({digest, size});
    bytes_ += size;
    return false;
  }

  // Returns what the worker must drop. A value too large to keep pushes out no other.
  std::vector<Digest> trim() {
    std::vector<Digest> dropped;
    const auto drop_if = [&](auto unwanted) {
      std::vector<Entry> staying;
      for (const Entry& entry : entries_) {
        if (unwanted(entry)) {
          dropped.push_back(entry.digest);
          bytes_ -= entry.size;
        } else {
          staying.push_back(entry);
        }
      }
      return staying;
    };
    if (bytes_ <= kMostKeptBytes && entries_.size() <= kMostKeptValues) return dropped;
    const std::size_t count = entries_.size();
    entries_ = drop_if([](const Entry& entry) { return entry.size > kMostKeptBytes; });
    entries_ = drop_if(
        [&](const Entry&) { return bytes_ > kMostKeptBytes || count - dropped.size() > kMostKeptValues; });
    return dropped;
  }

 private:
  struct Entry {
    Digest digest;
    ByteCount size;
  };
  std::vector<Entry> entries_;  // least recently used first
  ByteCount bytes_ = 0;
};

bool is_resident(const Graph& graph, const Task& task, std::size_t input) {
  if (input >= task.after.size() || task.after[input].is_task()) return false;
  return graph.inputs[task.after[input].index].resident;
}

// Changes `kept` only if it succeeds. Adds to `setup` if a resident input, such as a model, had to be copied.
Packet encode_job(const Graph& graph, const Job& job, std::span<const int> cpus, KeptValues& kept,
                  Duration& setup) {
  const Instant start = steady_now();
  RunJob request{.task = job.task,
                 .pu_class = std::string(job.pu_class),
                 .cpus = {cpus.begin(), cpus.end()},
                 .instance = job.instance,
                 .frame = job.frame,
                 .output_leaves_node = job.output_leaves_node,
                 .checkpoint = job.checkpoint,
                 .gpu = job.gpu};
  KeptValues kept_after = kept;
  bool loads_resident = false;
  for (const Value& value : job.inputs) {
    JobInput input{value.known_digest(), value, value.layout()};
    if (input.digest && kept_after.use(*input.digest, value.size())) {
      input.value.reset();
    } else if (input.digest && is_resident(graph, job.task, request.inputs.size())) {
      loads_resident = true;
    }
    request.inputs.push_back(std::move(input));
  }
  request.drop = kept_after.trim();
  Packet packet = encode(std::move(request));
  kept = std::move(kept_after);
  if (loads_resident) setup += steady_now() - start;
  return packet;
}

}  // namespace

struct Workers::Worker {
  std::vector<std::string> command;
  std::unique_ptr<WorkerProcess> process;
  KeptValues kept;
  bool is_spent = false;  // it serves no further job
};

Workers::Workers(Cancellation& cancellation, const Submit& submit, GpuWorkers* on_gpu)
    : cancellation_(cancellation), submit_(submit), on_gpu_(on_gpu) {}

Workers::~Workers() = default;

bool Workers::overdue() {
  if (!cancellation_.requested()) return false;
  if (!cancelled_at_) cancelled_at_ = steady_now();
  return steady_now() - *cancelled_at_ >= kTimeToCancel;
}

bool Workers::needs_own_worker(const Job& job) const {
  return job.gpu && on_gpu_->needs_own_worker(job.gpu->share);
}

std::list<Workers::Worker>::iterator Workers::start(const Kind& kind, const Job& job,
                                                    std::span<const int> cpus) try {
  const auto is_overdue = [this] { return overdue(); };
  const auto printed = [this](std::string_view text) {
    if (context_ != nullptr) context_->write_error(text);
  };
  auto process =
      job.gpu
          ? std::make_unique<WorkerProcess>(on_gpu_->worker_for(kind.gpu_worker, job.gpu->share),
                                            cancellation_.flags(), is_overdue, printed)
          : std::make_unique<WorkerProcess>(kind.worker, cancellation_.flags(), cpus, is_overdue, printed);
  process->greet();
  return workers_.insert(
      workers_.end(),
      {job.gpu ? kind.gpu_worker : kind.worker, std::move(process), {}, needs_own_worker(job)});
} catch (const WorkerLost& lost) {
  throw Error("the worker for '{}' {} as it started", kind.name, lost.what());
} catch (const Error& failure) {
  throw Error("the worker for '{}' did not start: {}", kind.name, failure.what());
}

// Returns what the task counted as setup.
Duration Workers::follow_job(Worker& worker, const Task& task, Finished& finished) {
  while (true) {
    Message message = worker.process->receive();
    if (auto* ended = std::get_if<JobEnded>(&message)) {
      worker.process->pass_on_printed();
      // A fault fails every slot alike. The first to notice takes the blame, and the others may run again.
      worker.is_spent |= ended->faulted;
      if (ended->faulted && !worker.process->stop(ended->error.value_or(""))) worker.process->reject("");
      if (!cancellation_.requested()) finished.checkpoint.reset();
      if (ended->error) {
        finished.status = Finished::Status::failed;
        finished.error = ended->error->substr(0, kLongestError);
      } else {
        finished.output = std::move(ended->output);
        if (ended->training)
          finished.training = std::make_shared<TrainingRecord>(*std::move(ended->training));
      }
      return std::clamp(ended->setup, Duration::zero(), kForever);
    }
    if (auto* save = std::get_if<SaveCheckpoint>(&message)) {
      context_->save_checkpoint(save->state);
      finished.checkpoint = std::move(save->state);
    } else if (auto* request = std::get_if<SubmitGraph>(&message)) {
      const Result<> result =
          attempt([&] { submit_(task, request->graph, std::move(request->inputs)).value(); });
      worker.process->send(encode(result ? Submitted{} : Submitted{result.error().what()}));
    } else {
      worker.process->reject("it sent a message out of turn");
    }
  }
}

Duration Workers::run(const Kind& kind, const Graph& graph, const Job& job, std::span<const int> cpus,
                      TaskContext& context, Finished& finished) {
  context_ = &context;
  const Result<Duration> setup = attempt([&] { return run_job(kind, graph, job, cpus, finished); });
  context_ = nullptr;
  workers_.remove_if([](const Worker& worker) { return worker.is_spent; });
  return setup.value();
}

Duration Workers::run_job(const Kind& kind, const Graph& graph, const Job& job, std::span<const int> cpus,
                          Finished& finished) {
  const Instant begun = steady_now();
  cancelled_at_.reset();
  JobFlags::Page& flags = cancellation_.flags().page();
  Duration setup{};
  while (true) {
    auto worker = needs_own_worker(job) ? workers_.end()
                                        : std::ranges::find(workers_, job.gpu ? kind.gpu_worker : kind.worker,
                                                            &Worker::command);
    const bool fresh = worker == workers_.end();
    if (fresh) {
      worker = start(kind, job, cpus);
      setup = steady_now() - begun;
    }
    if (cancellation_.requested()) return setup;
    const Packet request = encode_job(graph, job, cpus, worker->kept, setup);
    flags.started = 0;
    try {
      worker->process->send(request);
      return setup + follow_job(*worker, job.task, finished);
    } catch (const WorkerLost& lost) {
      workers_.erase(worker);
      const bool died_while_idle = !fresh && flags.started == 0;
      if (died_while_idle && !cancellation_.requested()) continue;
      finished.status = lost.overdue ? Finished::Status::killed : Finished::Status::crashed;
      finished.error = lost.overdue
                           ? fmt::format("the task ignored its cancellation for {}, so its worker was {}",
                                         format_duration(kTimeToCancel), job.gpu ? "given up" : "killed")
                           : fmt::format("the task's worker {}", lost.what());
      return setup;
    }
  }
}

void Workers::forget(std::uint64_t instance) {
  cancelled_at_.reset();
  const Packet request = encode(ForgetInstance{instance});
  workers_.remove_if([&](const Worker& worker) { return !attempt([&] { worker.process->send(request); }); });
}

}  // namespace canopy::worker
