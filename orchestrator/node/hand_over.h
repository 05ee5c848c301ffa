#pragma once

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "orchestrator/node/worker/doorbell.h"

namespace canopy {

// Lets a thread leave work that needs the node's lock to the attendant: an executor that is ending short
// jobs, and so takes that lock again and again. Moving the core's state to another CPU costs more than a
// short run.
template <class Item>
class HandOver {
 public:
  // For as long as an executor waits for the lock, or holds it, after a job.
  class Visit {
   public:
    Visit(HandOver& owner, bool job_was_short) : owner_(owner) {
      const std::thread::id next = job_was_short ? std::this_thread::get_id() : std::thread::id();
      if (owner_.attendant_ != next) owner_.attendant_ = next;
      owner_.visited_.store(true, std::memory_order_relaxed);
    }
    ~Visit() { owner_.visited_.store(false, std::memory_order_relaxed); }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;

   private:
    HandOver& owner_;
  };

  bool is_attended_by_another() const {
    const std::thread::id attendant = attendant_;
    return attendant != std::thread::id() && attendant != std::this_thread::get_id();
  }
  bool awaits_this_thread() const { return !items_.empty() && attendant_ == std::this_thread::get_id(); }

  // Returns once the item has been taken. Or else false, and then the caller must lock and take().
  bool offer(Item&& item) {
    items_.post(std::move(item));
    const auto is_taken = [&] { return items_.empty(); };
    for (int wait = 0; wait < kMostWaits; ++wait) {
      if (worker::spin_until(is_taken, kWait)) return true;
      if (!visited_.load(std::memory_order_relaxed)) break;  // it is asleep, or in a long job
      std::this_thread::yield();
    }
    attendant_ = std::thread::id();
    return false;
  }

  // Under the lock.
  template <class Handler>
  void take(Handler&& handle) {
    if (items_.empty()) return;
    items_.collect(taken_);
    for (Item& item : taken_) handle(std::move(item));
    taken_.clear();
  }

 private:
  static constexpr std::chrono::microseconds kWait{5};
  static constexpr int kMostWaits = 40;

  // On cache lines of their own, as different threads write them.
  alignas(64) std::atomic<std::thread::id> attendant_;
  alignas(64) worker::Inbox<Item> items_;
  alignas(64) std::atomic<bool> visited_ = false;
  std::vector<Item> taken_;
};

}  // namespace canopy
