#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "orchestrator/wire/poller.h"

namespace canopy::client {

// Runs users' callbacks in order, where a slow one cannot delay the reading of reports.
// Callers serialise post and finish, and bound how much they post.
class CallbackThread {
 public:
  void post(std::function<void()> callback) {
    if (!thread_.joinable()) {
      thread_ = wire::start_service_thread([queue = queue_] { serve(*queue); });
      id_ = thread_.get_id();
    }
    const std::lock_guard lock(queue_->mutex);
    queue_->callbacks.push_back(std::move(callback));
    queue_->changed.notify_one();
  }

  bool is_this_thread() const { return id_ == std::this_thread::get_id(); }

  // Waits for what was posted, unless a callback calls it.
  void finish() {
    if (!thread_.joinable()) return;
    post(nullptr);
    is_this_thread() ? thread_.detach() : thread_.join();
  }

 private:
  struct Queue {
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<std::function<void()>> callbacks;  // an empty one ends the thread
  };

  static void serve(Queue& queue) {
    while (true) {
      std::unique_lock lock(queue.mutex);
      queue.changed.wait(lock, [&] { return !queue.callbacks.empty(); });
      const std::function<void()> callback = std::move(queue.callbacks.front());
      queue.callbacks.pop_front();
      lock.unlock();
      if (!callback) return;
      callback();
    }
  }

  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
  std::thread thread_;
  std::thread::id id_;
};

}  // namespace canopy::client
