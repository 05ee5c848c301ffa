#pragma once

#include <deque>
#include <list>
#include <set>
#include <string>
#include <unordered_set>
#include <vector>

#include "orchestrator/core/energy.h"
#include "orchestrator/core/gpu_memory.h"
#include "orchestrator/core/job.h"
#include "traverser/machine.h"

namespace canopy {

struct ByUrgency {
  bool operator()(const Job* first, const Job* second) const {
    return std::pair(first->priority, first->sequence) < std::pair(second->priority, second->sequence);
  }
};

// One PU's share of the admitted work.
struct PuQueue {
  std::string name;
  std::string pu_class;
  std::uint64_t model = 0;  // equal for PUs that get equal predictions
  const MachinePu* machine = nullptr;
  const OperatorProfile* operators = nullptr;  // null: it runs every operator
  bool has_executor = false;
  bool drained = false;  // it takes no new work for now
  std::uint32_t slots = 1;

  std::set<Job*, ByUrgency> ready;  // of the deadline and brief lanes
  std::vector<Job*> running;        // by slot
  std::uint32_t running_count = 0;
  std::deque<Job*> background_ready;
  Job* background_running = nullptr;
  std::vector<Job*>
      background_beside;  // by slot, from 1: further retrainings on a PU that runs several at once

  std::uint32_t deadline_jobs = 0;
  std::uint32_t brief_jobs = 0;
  std::uint32_t background_jobs = 0;
  // Of deadline jobs that have not started
  Duration queued_typical{};
  Duration queued_bound{};
  Duration queued_background{};
  std::multiset<ByteCount, std::greater<>> memory_needs;

  // Of a GPU, real or modelled
  std::optional<GpuMemory> gpu_memory;
  std::optional<ByteCount> gpu_room;  // absent if it uses the host's memory
  bool is_cuda = false;

  Duration busy{};  // with any job but a background one, up to `busy_since`
  Instant busy_since;
  Instant idle_since;
  Duration busy_at_last_beat{};
  double load = 0;  // recent share of the time that it was busy

  // Keys of the jobs whose worker and models are loaded here.
  std::unordered_set<std::uint64_t> warm;

  Duration busy_until(Instant now) const { return running_count > 0 ? busy + (now - busy_since) : busy; }
};

// Which admitted job runs next on each PU: earliest deadline first, without preemption, as the Traverser has
// it.
class Schedule {
 public:
  explicit Schedule(Context& context);

  // Follows a change of the configuration's hardware; see Reconfigured.
  void adopt_hardware();
  void add(Job& job);
  void make_ready(Job& job);
  // A job that may start now, already marked as running; null when there is none.
  Job* start_next();
  // Null if that job no longer runs there.
  Job* running(ExecutorId executor, JobId id) const;
  // Takes a running job off its executor. It is left waiting, to start again or to be removed.
  Job* stop(const Finished& finished);
  // Forgets a job that is not running.
  void remove(Job& job);
  void beat();

  std::vector<PuQueue>& pus() { return pus_; }
  const std::vector<PuQueue>& pus() const { return pus_; }
  const EnergyMeter& meter() const { return meter_; }
  // The deadline lane's jobs, in order of admission.
  const std::list<Job*>& admitted() const { return admitted_; }
  // Whether each PU only has a queue of ready jobs to work through, which nothing else can slow.
  bool is_plain() const { return entangled_ == 0; }
  // Whether the job uses a resource that other PUs share.
  bool loads_path(const Job& job) const { return pus_[job.pus[0]].machine->is_loaded_by(job.shape); }
  // The PU whose executor finished last, and so is still awake.
  std::uint32_t last_freed() const { return last_freed_; }
  // The most memory that admitted jobs and `planned` ones can need at once.
  ByteCount peak_memory(std::span<Job* const> planned) const;
  // Whether the GPU, if the PU is one, has room for `planned` beside what has been admitted.
  bool has_gpu_memory(std::uint32_t pu, std::span<const Job* const> planned) const;
  // One of the mapped jobs for which that is not so, or null.
  const Job* lacks_gpu_memory(std::span<Job* const> planned) const;

 private:
  // Moves a job to another state, and keeps every total true.
  void move(Job& job, Job::State state);
  void count(const Job& job, int sign);
  Job* startable(PuQueue& pu) const;
  void occupy(Job& job);
  void count_energy(Job& job, bool starts);

  Context& context_;
  std::vector<PuQueue> pus_;
  EnergyMeter meter_{context_.config.hardware, context_.now.time_since_epoch()};
  std::vector<std::uint32_t> gpus_;
  std::list<Job*> admitted_;
  std::uint64_t admissions_ = 0;
  std::int64_t entangled_ = 0;
  std::size_t ready_jobs_ = 0;
  ByteCount background_memory_ = 0;
  std::uint32_t last_freed_ = 0;
  Instant last_beat_;
};

// What is left of a running job's `estimate`. One that has overrun is taken to go on for half as long again.
Duration remaining(const Job& job, Duration estimate, Instant now);

}  // namespace canopy
