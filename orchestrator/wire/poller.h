#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>

#include "base/units.h"
#include "tasks/basic/process.h"

namespace canopy::wire {

inline Instant now() { return std::chrono::steady_clock::now(); }
inline constexpr Instant kNever = Instant::max();

// A set of things to attend to, a bit each. The highest two bits are the Poller's own.
using Sources = std::uint32_t;

// Sleeps on descriptors, with a precise timeout. One thread waits at a time; the rest is for any thread.
class Poller {
 public:
  Poller();

  // If several pollers add a descriptor, it wakes only the first of them that has a thread waiting.
  void add(int descriptor, Sources source);
  void remove(int descriptor);

  // Returns those that are readable, which is none after a wake or at `until`.
  Sources wait(Instant until);
  // Ends the present wait, or else the next. Costs no system call unless a thread sleeps.
  void wake();

 private:
  void control(int descriptor, std::uint32_t events, Sources source);

  Descriptor epoll_;
  Descriptor bell_;
  Descriptor timer_;
  Instant timer_due_ = kNever;
  std::atomic<bool> sleeping_ = false;
  std::atomic<bool> woken_ = false;
};

// A thread that leaves every signal to the program's own threads.
std::thread start_service_thread(std::function<void()> work);

}  // namespace canopy::wire
