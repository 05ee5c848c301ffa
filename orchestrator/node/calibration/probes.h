#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "orchestrator/node/calibration/bench.h"

namespace canopy::calibration {

// Memory for one PU's probes. Its pages are first written on that PU, and so lie in the memory nearest to it.
class Table {
 public:
  bool is_ready(ByteCount size) const { return written_ >= size; }
  // Brings it nearer to being ready, until `end`. Throws if there is no memory.
  void prepare(ByteCount size, Instant end);
  std::span<const std::uint64_t> words(ByteCount size) const {
    return {words_.get(), size / sizeof(std::uint64_t)};
  }

 private:
  std::shared_ptr<std::uint64_t> words_;
  ByteCount size_ = 0;
  ByteCount written_ = 0;
};

// Probes that run, each on a pinned thread, for as long as this lives.
class RunningProbes {
 public:
  struct Placed {
    int os_cpu;
    std::span<const std::uint64_t> table;
    Duration pause;
  };
  struct Mark {
    Instant at;
    double work = 0;  // bytes or operations, in sum
    Duration cpu_time{};
  };

  explicit RunningProbes(std::span<const Placed> probes);
  // All at once, so that none runs on while another is awaited.
  ~RunningProbes() { std::ranges::for_each(threads_, &std::jthread::request_stop); }
  Mark mark();

 private:
  struct alignas(128) Counter {
    std::atomic<std::uint64_t> work = 0;
  };

  std::deque<Counter> counters_;
  std::vector<std::jthread> threads_;
};

// The time for which these CPUs have been busy, or taken away by a hypervisor, to a tick.
Duration busy_time_of(std::span<const int> os_cpus);

}  // namespace canopy::calibration
