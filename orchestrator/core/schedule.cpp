#include "orchestrator/core/schedule.h"

#include <algorithm>
#include <numeric>

#include "hwgraph/gpu_parts.h"
#include "orchestrator/core/estimator.h"
#include "predictors/node_predictor.h"

namespace canopy {
namespace {

// Each slot of a live PU is a thread.
constexpr std::uint32_t kMostSlots = 64;

bool in_background(const Job& job) { return job.lane == Job::Lane::background; }

bool can_join(const PuQueue& pu, const Job& job) {
  return pu.background_running == nullptr || (job.pool_id != 0 && pu.slots > 1);
}

// Returns the slot.
std::uint32_t join_background(PuQueue& pu, Job& job) {
  if (pu.background_running == nullptr) {
    pu.background_running = &job;
    return 0;
  }
  auto free = std::ranges::find(pu.background_beside, nullptr);
  if (free == pu.background_beside.end()) free = pu.background_beside.emplace(free);
  *free = &job;
  return static_cast<std::uint32_t>(free - pu.background_beside.begin()) + 1;
}

}  // namespace

Duration remaining(const Job& job, Duration estimate, Instant now) {
  const Duration left = estimate - job.progress(now);
  return left >= Duration::zero() ? left : -left / 2;
}

Schedule::Schedule(Context& context) : context_(context), last_beat_(context.now) { adopt_hardware(); }

void Schedule::adopt_hardware() {
  const HwGraph& hardware = context_.config.hardware;
  const std::vector<ComponentId> ids = hardware.pus();
  pus_.resize(ids.size());
  meter_.adopt(hardware, context_.now.time_since_epoch());
  for (std::size_t index = 0; index < ids.size(); ++index) {
    const Component& component = hardware.component(ids[index]);
    PuQueue& pu = pus_[index];
    pu.name = component.name;
    pu.pu_class = component.kind;
    pu.operators = component.operators.get();
    const auto alike = [&](ComponentId id) { return predict_alike(hardware.component(id), component); };
    pu.model = std::ranges::find_if(ids, alike) - ids.begin();
    pu.has_executor = component.has_executor();
    pu.slots = std::min(component.slots, kMostSlots);
    pu.running.resize(pu.slots);
    if (component.kind != "gpu" || pu.gpu_memory) continue;
    gpus_.push_back(index);
    pu.gpu_memory.emplace();
    pu.gpu_room = gpu_room(hardware, ids[index]);
    pu.is_cuda = component.gpu != nullptr;
  }
}

void Schedule::count(const Job& job, int sign) {
  if (job.state == Job::State::planned || job.state == Job::State::over) return;
  const bool queued = job.state != Job::State::running;
  const bool blocked = job.state == Job::State::waiting;
  const bool on_deadline = job.lane == Job::Lane::deadline;
  if (job.contends || (on_deadline && (blocked || job.pus.size() > 1))) entangled_ += sign;
  for (const std::uint32_t index : job.pus) {
    PuQueue& pu = pus_[index];
    (on_deadline ? pu.deadline_jobs : in_background(job) ? pu.background_jobs : pu.brief_jobs) += sign;
    if (queued && on_deadline) {
      pu.queued_typical += sign * job.typical.value_or(job.bound);
      pu.queued_bound += sign * job.bound;
    } else if (queued && in_background(job)) {
      pu.queued_background += sign * job.bound;
    }
  }
}

void Schedule::move(Job& job, Job::State state) {
  if (job.state == Job::State::ready) {
    --ready_jobs_;
    for (const std::uint32_t pu : job.pus) {
      in_background(job) ? std::erase(pus_[pu].background_ready, &job) : pus_[pu].ready.erase(&job);
    }
  }
  count(job, -1);
  job.state = state;
  count(job, +1);
}

void Schedule::add(Job& job) {
  job.contends = pus_[job.pus[0]].slots > 1 || loads_path(job);
  move(job, Job::State::waiting);
  if (auto& memory = pus_[job.pus[0]].gpu_memory) memory->add(job);
  if (job.lane != Job::Lane::deadline) {
    background_memory_ += job.memory;
    return;
  }
  job.admitted_entry = admitted_.insert(admitted_.end(), &job);
  job.admission = ++admissions_;
  if (job.memory > 0) pus_[job.pus[0]].memory_needs.insert(job.memory);
}

void Schedule::remove(Job& job) {
  move(job, Job::State::over);
  if (auto& memory = pus_[job.pus[0]].gpu_memory) memory->remove(job, context_.now);
  if (job.lane != Job::Lane::deadline) {
    background_memory_ -= job.memory;
    return;
  }
  admitted_.erase(job.admitted_entry);
  auto& needs = pus_[job.pus[0]].memory_needs;
  if (job.memory > 0) needs.erase(needs.find(job.memory));
}

void Schedule::make_ready(Job& job) {
  move(job, Job::State::ready);
  ++ready_jobs_;
  job.sequence = ++context_.last_serial;
  for (const std::uint32_t index : job.pus) {
    PuQueue& pu = pus_[index];
    if (in_background(job)) {
      pu.background_ready.push_back(&job);
    } else {
      pu.ready.insert(pu.ready.end(), &job);
    }
  }
}

Job* Schedule::startable(PuQueue& pu) const {
  const auto first_everywhere = [&](Job* job, auto&& is_first) {
    return std::ranges::all_of(job->pus, [&](std::uint32_t index) { return is_first(pus_[index], job); });
  };
  if (!pu.ready.empty() && first_everywhere(*pu.ready.begin(), [](const PuQueue& queue, const Job* job) {
        return queue.running_count < queue.slots && *queue.ready.begin() == job;
      })) {
    return *pu.ready.begin();
  }
  if (!pu.background_ready.empty() &&
      first_everywhere(pu.background_ready.front(), [](const PuQueue& queue, const Job* job) {
        return can_join(queue, *job) && queue.background_ready.front() == job;
      })) {
    return pu.background_ready.front();
  }
  return nullptr;
}

Job* Schedule::start_next() {
  if (ready_jobs_ == 0) return nullptr;
  for (PuQueue& pu : pus_) {
    if (Job* job = startable(pu)) {
      occupy(*job);
      return job;
    }
  }
  return nullptr;
}

void Schedule::count_energy(Job& job, bool starts) {
  const Duration now = context_.now.time_since_epoch();
  Joules reading = 0;
  for (const std::uint32_t pu : job.pus) reading += starts ? meter_.start(pu, now) : meter_.end(pu, now);
  if (!starts) job.part->energy = job.part->energy.value_or(0) + reading - job.meter_reading;
  job.meter_reading = reading;
}

void Schedule::occupy(Job& job) {
  if (meter_.known()) count_energy(job, true);
  move(job, Job::State::running);
  job.id = ++context_.last_serial;
  job.executor = {job.pus[0], 0, in_background(job)};
  job.started = job.speed_since = context_.now;
  job.work_done = Duration::zero();
  job.speed = 1;
  job.pu_busy_at_start = pus_[job.pus[0]].busy_until(context_.now);
  for (const std::uint32_t index : job.pus) {
    PuQueue& pu = pus_[index];
    if (in_background(job)) {
      job.executor.slot = join_background(pu, job);
      continue;
    }
    const auto slot = std::ranges::find(pu.running, nullptr);
    *slot = &job;
    if (index == job.pus[0]) job.executor.slot = static_cast<std::uint32_t>(slot - pu.running.begin());
    if (pu.running_count++ == 0) pu.busy_since = context_.now;
  }
}

Job* Schedule::running(ExecutorId executor, JobId id) const {
  const PuQueue& pu = pus_.at(executor.pu);
  Job* job = !executor.background ? pu.running.at(executor.slot)
             : executor.slot == 0 ? pu.background_running
                                  : pu.background_beside.at(executor.slot - 1);
  return job != nullptr && job->id == id ? job : nullptr;
}

Job* Schedule::stop(const Finished& finished) {
  Job* job = running(finished.executor, finished.job);
  if (job == nullptr) return nullptr;
  for (const std::uint32_t index : job->pus) {
    PuQueue& pu = pus_[index];
    if (in_background(*job)) {
      (job->executor.slot == 0 ? pu.background_running : pu.background_beside[job->executor.slot - 1]) =
          nullptr;
      continue;
    }
    *std::ranges::find(pu.running, job) = nullptr;
    if (--pu.running_count == 0) pu.busy += context_.now - pu.busy_since;
  }
  if (meter_.known()) count_energy(*job, false);
  last_freed_ = finished.executor.pu;
  move(*job, Job::State::waiting);
  return job;
}

void Schedule::beat() {
  const Duration period = context_.now - std::exchange(last_beat_, context_.now);
  if (period <= Duration::zero()) return;
  for (PuQueue& pu : pus_) {
    const Duration busy = pu.busy_until(context_.now);
    const double share = to_seconds(busy - std::exchange(pu.busy_at_last_beat, busy)) / to_seconds(period);
    pu.load += 0.2 * (share - pu.load);
    if (!pu.gpu_memory) continue;
    for (const std::uint64_t key : pu.gpu_memory->drop_idle_models(context_.now)) {
      if (pu.is_cuda) pu.warm.erase(profile_key(key, false));
    }
  }
}

ByteCount Schedule::peak_memory(std::span<Job* const> planned) const {
  ByteCount peak = background_memory_;
  for (std::uint32_t index = 0; index < pus_.size(); ++index) {
    const PuQueue& pu = pus_[index];
    std::vector<ByteCount> needs;
    std::copy_n(pu.memory_needs.begin(), std::min<std::size_t>(pu.slots, pu.memory_needs.size()),
                std::back_inserter(needs));
    for (const Job* job : planned) {
      if (job->memory > 0 && job->pus[0] == index) needs.push_back(job->memory);
    }
    std::ranges::sort(needs, std::greater());
    needs.resize(std::min<std::size_t>(pu.slots, needs.size()));
    peak = std::accumulate(needs.begin(), needs.end(), peak);
    if (pu.gpu_memory && !pu.gpu_room) peak += pu.gpu_memory->peak(pu.slots);
  }
  return peak;
}

bool Schedule::has_gpu_memory(std::uint32_t index, std::span<const Job* const> planned) const {
  const PuQueue& pu = pus_[index];
  if (!pu.gpu_memory) return true;
  const ByteCount before = pu.gpu_memory->peak(pu.slots);
  const ByteCount after = pu.gpu_memory->peak(pu.slots, planned);
  if (after == before || pu.gpu_room) return after == before || after <= *pu.gpu_room;
  ByteCount on_host = peak_memory({}) + after - before;
  for (const Job* job : planned) on_host += job->memory;
  return on_host <= context_.config.memory;
}

const Job* Schedule::lacks_gpu_memory(std::span<Job* const> planned) const {
  for (const std::uint32_t gpu : gpus_) {
    std::vector<const Job*> there;
    std::ranges::copy_if(planned, std::back_inserter(there),
                         [&](const Job* job) { return job->pus[0] == gpu; });
    if (!there.empty() && !has_gpu_memory(gpu, there)) return there.back();
  }
  return nullptr;
}

}  // namespace canopy
