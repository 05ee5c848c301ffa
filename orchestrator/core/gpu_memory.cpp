#include "orchestrator/core/gpu_memory.h"

#include <algorithm>
#include <numeric>

#include "hwgraph/gpu_device.h"

namespace canopy {
namespace {

bool shares_a_model(const Job& job) { return !job.part->is_background() && job.reads_resident_input(); }

}  // namespace

ByteCount gpu_memory_of(const Task& task, const KindDescriptor& kind) {
  return task.needs.gpu_memory + kind.gpu_memory;
}

ByteCount gpu_memory_of(const Job& job) {
  const ByteCount declared = gpu_memory_of(job.task(), *job.kind);
  return declared == 0 && job.task().evolution ? job.memory : declared;
}

void GpuMemory::add(const Job& job) {
  if (shares_a_model(job)) {
    Model& model = models_[job.key];
    model.size = std::max(model.size, gpu_memory_of(job));
    ++model.jobs;
  } else if (job.part->is_background()) {
    of_background_jobs_ += gpu_memory_of(job);
  } else {
    of_deadline_jobs_.insert(gpu_memory_of(job));
  }
}

void GpuMemory::remove(const Job& job, Instant now) {
  if (shares_a_model(job)) {
    Model& model = models_.at(job.key);
    --model.jobs;
    if (job.starts > 0) model.last_used = now;
    if (model.jobs == 0 && model.last_used == Instant()) models_.erase(job.key);
  } else if (job.part->is_background()) {
    of_background_jobs_ -= gpu_memory_of(job);
  } else {
    of_deadline_jobs_.erase(of_deadline_jobs_.find(gpu_memory_of(job)));
  }
}

std::vector<std::uint64_t> GpuMemory::drop_idle_models(Instant now) {
  std::vector<std::uint64_t> dropped;
  for (const auto& [key, model] : models_) {
    if (model.jobs == 0 && now - model.last_used > kGpuModelsStay) dropped.push_back(key);
  }
  for (const std::uint64_t key : dropped) models_.erase(key);
  return dropped;
}

ByteCount GpuMemory::peak(std::uint32_t slots, std::span<const Job* const> planned) const {
  ByteCount total = of_background_jobs_;
  for (const auto& [key, model] : models_) total += model.size;
  std::vector<ByteCount> running;
  std::copy_n(of_deadline_jobs_.begin(), std::min<std::size_t>(slots, of_deadline_jobs_.size()),
              std::back_inserter(running));
  std::set<std::uint64_t> new_models;
  for (const Job* job : planned) {
    if (shares_a_model(*job)) {
      if (!models_.contains(job->key) && new_models.insert(job->key).second) total += gpu_memory_of(*job);
    } else if (job->part->is_background()) {
      total += gpu_memory_of(*job);
    } else {
      running.push_back(gpu_memory_of(*job));
    }
  }
  std::ranges::sort(running, std::greater());
  running.resize(std::min<std::size_t>(slots, running.size()));
  return std::accumulate(running.begin(), running.end(), total);
}

}  // namespace canopy
