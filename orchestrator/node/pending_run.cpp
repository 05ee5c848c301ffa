#include "orchestrator/node/pending_run.h"

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "orchestrator/node/worker/doorbell.h"

namespace canopy {
namespace {

// Less than it costs to sleep and be woken, which is why std::future will not do.
constexpr std::chrono::microseconds kSpin(10);

}  // namespace

struct PendingRun::State {
  std::atomic<bool> ended = false;
  std::mutex mutex;
  std::condition_variable changed;
  RunReport report;
  std::shared_ptr<State> until_ended;  // itself, so that the completion is a bare pointer
};

PendingRun::PendingRun() : state_(std::make_shared<State>()) {}

std::function<void(RunReport&&)> PendingRun::completion() {
  state_->until_ended = state_;
  return [pointer = state_.get()](RunReport&& report) {
    const std::shared_ptr<State> state = std::move(pointer->until_ended);
    state->report = std::move(report);
    const std::lock_guard lock(state->mutex);
    state->ended.store(true, std::memory_order_release);
    state->changed.notify_all();
  };
}

bool PendingRun::wait_for(Duration limit) const {
  const auto ended = [&] { return state_->ended.load(std::memory_order_acquire); };
  if (worker::spin_until(ended, std::min<Duration>(limit, kSpin))) return true;
  std::unique_lock lock(state_->mutex);
  return state_->changed.wait_for(lock, std::min(limit, kForever), ended);
}

RunReport PendingRun::get() {
  wait_for(kForever);
  return std::move(state_->report);
}

}  // namespace canopy
