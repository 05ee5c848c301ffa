#pragma once

#include <list>
#include <utility>

#include "orchestrator/core/messages.h"

namespace canopy {

// Messages from a node to itself, in order. The first stays in place while more are added.
class Loopback {
 public:
  bool empty() const { return queue_.empty(); }
  Message& front() { return queue_.front(); }

  template <class T>
  void push(T&& message) {
    if (spare_.empty()) spare_.emplace_front();
    queue_.splice(queue_.end(), spare_, spare_.begin());
    queue_.back() = std::forward<T>(message);
  }

  void pop() {
    if (spare_.size() == kMostSpare) return queue_.pop_front();
    queue_.front().emplace<Leaving>();
    spare_.splice(spare_.begin(), queue_, queue_.begin());
  }

 private:
  static constexpr std::size_t kMostSpare = 8;

  std::list<Message> queue_;
  std::list<Message> spare_;
};

}  // namespace canopy
