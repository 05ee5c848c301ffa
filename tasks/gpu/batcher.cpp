#include "tasks/gpu/batcher.h"

#include <algorithm>

#include "base/clock.h"

namespace canopy::gpu {
namespace {}  // namespace

std::size_t batch_size(std::span<const Instant> dues, std::span<const Duration> times, Instant now) {
  const auto savable = std::ranges::find_if(dues, [&](Instant due) { return now + times[0] <= due; });
  std::size_t size = std::min(dues.size(), times.size());
  if (savable == dues.end()) return size;
  while (size > 1 && now + times[size - 1] > *savable) --size;
  return size;
}

Batcher::Batcher(Work work) : work_(std::move(work)), thread_([this] { serve(); }) {}

Batcher::~Batcher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  arrived_.notify_one();
  thread_.join();
}

Duration Batcher::run(void* item, std::optional<Instant> due) {
  Request request{item, due.value_or(Instant::max())};
  std::unique_lock lock(mutex_);
  waiting_.insert(std::ranges::upper_bound(waiting_, request.due, {}, &Request::due), &request);
  arrived_.notify_one();
  finished_.wait(lock, [&] { return request.done; });
  if (request.failure) std::rethrow_exception(request.failure);
  return request.loading;
}

std::size_t Batcher::waiting() const {
  const std::lock_guard lock(mutex_);
  return waiting_.size();
}

// A failure is the first waiter's alone; the next tries again.
void Batcher::load(std::unique_lock<std::mutex>& lock) {
  const Instant start = steady_now();
  std::exception_ptr failure;
  lock.unlock();
  try {
    times_ = work_.load();
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  for (Request* request : waiting_) request->loading += steady_now() - start;
  if (!failure) return;
  waiting_.front()->failure = failure;
  waiting_.front()->done = true;
  waiting_.pop_front();
}

std::vector<Batcher::Request*> Batcher::take_batch() {
  // Those that can still be on time go first.
  const Instant start = steady_now();
  std::vector<Request*> batch(waiting_.begin(), waiting_.end());
  std::ranges::stable_partition(batch, [&](const Request* each) { return start + times_[0] <= each->due; });
  std::vector<Instant> dues(batch.size());
  std::ranges::transform(batch, dues.begin(), &Request::due);
  batch.resize(batch_size(dues, times_, start));
  std::erase_if(waiting_, [&](Request* request) { return std::ranges::count(batch, request) > 0; });
  return batch;
}

void Batcher::run_batch(std::span<Request* const> batch) {
  std::vector<void*> items(batch.size());
  std::ranges::transform(batch, items.begin(), &Request::item);
  const Instant start = steady_now();
  try {
    work_.run(items);
    Duration& time = times_[batch.size() - 1];
    // One stall must not rule a size out, as it would then never be timed again.
    time += (std::min<Duration>(steady_now() - start, 2 * time + std::chrono::microseconds(100)) - time) / 8;
  } catch (...) {
    if (batch.size() == 1) batch[0]->failure = std::current_exception();
    // What is too much for the memory together may fit alone, and one item's fault is not the others'.
    for (std::size_t i = 0; batch.size() > 1 && i < batch.size(); ++i) run_batch(batch.subspan(i, 1));
  }
}

void Batcher::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    const bool called =
        arrived_.wait_for(lock, work_.idle_limit, [&] { return stopping_ || !waiting_.empty(); });
    if ((stopping_ || !called) && !times_.empty()) {
      times_.clear();
      lock.unlock();
      work_.unload();
      lock.lock();
    }
    if (stopping_ && times_.empty()) return;
    if (waiting_.empty()) continue;
    if (times_.empty()) {
      load(lock);
    } else {
      const std::vector<Request*> batch = take_batch();
      lock.unlock();
      run_batch(batch);
      lock.lock();
      for (Request* request : batch) request->done = true;
    }
    finished_.notify_all();
  }
}

}  // namespace canopy::gpu
