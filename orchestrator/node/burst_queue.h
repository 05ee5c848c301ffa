#pragma once

#include <atomic>
#include <deque>

#include "orchestrator/core/core.h"

namespace canopy {

// Clients' submissions that the loop has received, and leaves to an executor that is ending short jobs. That
// takes one whenever it would otherwise be idle, so each run begins and ends in one CPU's cache. Admitted all
// at once, the runs of a burst cost twice as much. Only size may be called without the node's lock.
class BurstQueue {
 public:
  std::size_t size() const { return size_.load(std::memory_order_relaxed); }

  void push(Received&& request) {
    requests_.push_back(std::move(request));
    size_.store(requests_.size(), std::memory_order_relaxed);
  }

  // In order, for as long as `handle` returns true.
  template <class Handler>
  void take(Handler&& handle) {
    for (bool more = true; more && !requests_.empty(); requests_.pop_front())
      more = handle(std::move(requests_.front()));
    size_.store(requests_.size(), std::memory_order_relaxed);
  }

 private:
  std::deque<Received> requests_;
  std::atomic<std::size_t> size_ = 0;
};

}  // namespace canopy
