#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "base/units.h"
#include "orchestrator/wire/poller.h"

namespace canopy::cli {

// Turns SIGINT and SIGTERM into a request to stop. Another, a second or more later, ends the program at once.
// Make it on the main thread. The signals stay blocked afterwards, so that a late one changes nothing.
class StopSignal {
 public:
  // `on_stop` is called once, on another thread.
  explicit StopSignal(std::function<void()> on_stop);
  ~StopSignal();

  bool raised() const { return raised_; }
  // Returns false, and early, if the signal has come.
  bool sleep_until(Instant time);

 private:
  void listen();

  std::function<void()> on_stop_;
  Descriptor signals_;
  wire::Poller poller_;
  std::atomic<bool> raised_ = false;
  std::atomic<bool> ending_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::thread thread_;
};

}  // namespace canopy::cli
