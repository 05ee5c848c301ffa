#include "orchestrator/node/pacer.h"

#include <algorithm>
#include <thread>

#include "base/clock.h"

namespace canopy {
namespace {

using std::chrono::microseconds;

// Messages at once
constexpr std::size_t kBurst = 4;
constexpr std::size_t kFlood = 128;
constexpr std::size_t kLongestBurst = 1024;

constexpr std::uint64_t kQuickSuccession = 4;  // jobs in one nap
constexpr Duration kGiveWay = microseconds(20);
constexpr Duration kBetweenRefills = microseconds(200);
constexpr Duration kLongestStall = microseconds(500);  // a client may have the executor's core for a moment
constexpr Duration kLongestPause = microseconds(2000);

}  // namespace

void Pacer::before_receiving() {
  received_ = 0;
  if (!std::exchange(executors_keep_up_, true) || burst_.size() >= kLongestBurst) admit_all();
}

bool Pacer::keep(PeerId peer, PeerRole role, Envelope& envelope) {
  ++received_;
  if (role != PeerRole::client || (!burst_.empty() && burst_.front().peer != peer)) return false;
  const bool can_wait = !burst_.empty() || (received_ > kBurst && jobs_are_short_);
  const auto* submit = std::get_if<Submit>(&envelope.message);
  if (!can_wait || submit == nullptr || submit->graph->tasks.size() > kMostTasksHandedOver) {
    admit_all();  // a request may refer to one of them
    return false;
  }
  burst_.push_back({peer, role, std::move(envelope)});
  burst_size_.store(burst_.size(), std::memory_order_relaxed);
  return true;
}

void Pacer::admit_one() {
  hooks_.admit(std::move(burst_.front()));
  burst_.pop_front();
  burst_size_.store(burst_.size(), std::memory_order_relaxed);
}

void Pacer::admit_all() {
  while (!burst_.empty()) admit_one();
}

// Admitted work goes first, but not wholly, as there may be no end of it.
void Pacer::feed(bool is_idle) {
  if (!is_idle && jobs_ended_ % kQuickSuccession == 0) admit_one();
  while (is_idle && !has_launched_ && !burst_.empty()) admit_one();
}

Instant Pacer::pause(Instant next_timer) {
  if (burst_size_ == 0 && received_ < kFlood) return next_timer;
  const Instant limit = std::min(next_timer, steady_now() + kLongestPause);
  if (burst_size_ > 0) {
    executors_keep_up_ = leave_burst_to_executors(limit);
  } else {
    give_way(limit);
  }
  return burst_size_ > 0 ? Instant() : next_timer;
}

void Pacer::nap(Duration time) const {
  std::this_thread::sleep_for(time);
  hooks_.flush();
}

// In a flood the loop would take the lock for hundreds of messages and an executor for one job's end, so
// admitted work would pile up. While jobs end in quick succession, they go first.
void Pacer::give_way(Instant limit) const {
  for (std::uint64_t before = jobs_ended_; steady_now() < limit;) {
    nap(kGiveWay);
    const std::uint64_t after = jobs_ended_;
    if (after - std::exchange(before, after) < kQuickSuccession) return;
  }
}

// Returns true once more should be received, and false if the loop must admit the rest itself.
bool Pacer::leave_burst_to_executors(Instant limit) const {
  Instant progress = steady_now();
  const std::size_t at_first = burst_size_;
  for (std::size_t before = at_first; steady_now() < limit;) {
    nap(kBetweenRefills);
    const std::size_t left = burst_size_;
    if (!jobs_are_short_) return false;
    if (std::exchange(before, left) - left >= kQuickSuccession) {
      if (left < kFlood) return true;
      progress = steady_now();
    } else if (left == 0 || steady_now() - progress >= kLongestStall) {
      return false;
    }
  }
  return burst_size_ < at_first;
}

}  // namespace canopy
