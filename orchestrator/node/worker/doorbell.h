#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

// Ways to reach a thread that never wait for it, since a background thread can be starved at any moment.
namespace canopy::worker {

// Any thread rings with some bits; one thread takes them.
class Doorbell {
 public:
  // Makes a system call only if the taker is parked.
  void ring(std::uint32_t bits) {
    if ((word_.fetch_or(bits) & kParked) != 0) futex(FUTEX_WAKE_PRIVATE, 1);
  }

  bool rung() const { return word_.load(std::memory_order_relaxed) != 0; }

  // Parks until it has been rung.
  std::uint32_t take() {
    if (std::uint32_t silent = 0; !rung() && word_.compare_exchange_strong(silent, kParked)) {
      while (word_ == kParked) futex(FUTEX_WAIT_PRIVATE, kParked);
    }
    return word_.exchange(0) & ~kParked;
  }

 private:
  static constexpr std::uint32_t kParked = 1U << 31;

  // std::atomic::wait would yield before it parks, whatever else wants the core.
  void futex(int operation, std::uint32_t value) { syscall(SYS_futex, &word_, operation, value, nullptr); }

  std::atomic<std::uint32_t> word_ = 0;
};

// Returns whether the condition came to hold in time. It keeps the core: the limit is for microseconds.
template <class Condition>
bool spin_until(Condition holds, std::chrono::nanoseconds limit) {
  if (holds()) return true;
  const auto end = std::chrono::steady_clock::now() + limit;
  while (!holds()) {
    if (std::chrono::steady_clock::now() >= end) return false;
#ifdef __x86_64__
    // The thread that is waited for may share this core's pipeline.
    for (int i = 0; i < 4; ++i) __builtin_ia32_pause();
#endif
  }
  return true;
}

// Any thread posts; one thread at a time collects, in the order of posting.
template <class T>
class Inbox {
 public:
  ~Inbox() {
    std::vector<T> unread;
    collect(unread);
  }

  void post(T item) {
    auto* node = new Node{std::move(item), newest_};
    while (!newest_.compare_exchange_weak(node->older, node)) {
    }
  }

  bool empty() const { return newest_ == nullptr; }

  void collect(std::vector<T>& items) {
    const auto known = std::ssize(items);
    for (Node* next = newest_.exchange(nullptr); next != nullptr;) {
      const std::unique_ptr<Node> node(next);
      items.push_back(std::move(node->item));
      next = node->older;
    }
    std::reverse(items.begin() + known, items.end());
  }

 private:
  struct Node {
    T item;
    Node* older;
  };
  std::atomic<Node*> newest_ = nullptr;
};

}  // namespace canopy::worker
