#include "orchestrator/node/calibration/probes.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <latch>
#include <sstream>

#include "base/clock.h"
#include "orchestrator/node/worker/cpus.h"
#include "tasks/basic/sweep.h"

namespace canopy::calibration {
namespace {

template <class T>
void keep(const T& result) {
  asm volatile("" : : "m"(result));
}

// Enough independent sums to fill the arithmetic units, which is what hardware threads of one core share.
void compute(const std::stop_token& stop, std::atomic<std::uint64_t>& work) {
  constexpr std::size_t kLanes = 32;
  constexpr std::uint64_t kSteps = 256;
  std::array<float, kLanes> lanes{};
  for (std::uint64_t done = 0; !stop.stop_requested();) {
    for (std::uint64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 32
      for (float& lane : lanes) lane = lane * 0.5F + 1;
    }
    keep(lanes);
    work.store(done += 2 * kLanes * kSteps, std::memory_order_relaxed);
  }
}

void sweep(const std::stop_token& stop, const RunningProbes::Placed& probe,
           std::atomic<std::uint64_t>& work) {
  constexpr std::size_t kBlockWords = kProbeBlock / sizeof(std::uint64_t);
  std::size_t first = 0;
  for (std::uint64_t done = 0; !stop.stop_requested();) {
    const auto block = probe.table.subspan(first, std::min(kBlockWords, probe.table.size() - first));
    keep(sum_lines(block));
    first = (first + block.size()) % probe.table.size();
    work.store(done += block.size_bytes(), std::memory_order_relaxed);
    if (probe.pause == Duration::zero()) continue;
    for (const Instant end = steady_now() + probe.pause; steady_now() < end;) {
    }
  }
}

}  // namespace

void Table::prepare(ByteCount size, Instant end) {
  if (size > size_) {
    *this = {};
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw Error("no memory for a probe's table of {}", format_size(size));
    words_.reset(static_cast<std::uint64_t*>(start), [size](std::uint64_t* words) { munmap(words, size); });
    size_ = size;
  }
  while (written_ < size && steady_now() < end) {
    const ByteCount piece = std::min(kProbeBlock, size_ - written_);
    std::memset(reinterpret_cast<std::byte*>(words_.get()) + written_, 1, piece);
    written_ += piece;
  }
}

RunningProbes::RunningProbes(std::span<const Placed> probes) : counters_(probes.size()) {
  const auto started = std::make_shared<std::latch>(std::ssize(probes));
  threads_.reserve(probes.size());
  for (const Placed& probe : probes) {
    threads_.emplace_back(
        [probe, started, &work = counters_[threads_.size()].work](const std::stop_token& stop) {
          // A probe that cannot be pinned does no work, and its trial fails.
          const Result<> pinned = attempt([&] { worker::pin_this_thread({&probe.os_cpu, 1}); });
          started->count_down();
          if (pinned) probe.table.empty() ? compute(stop, work) : sweep(stop, probe, work);
        });
  }
  started->wait();
}

RunningProbes::Mark RunningProbes::mark() {
  Mark mark{steady_now()};
  for (const Counter& counter : counters_) mark.work += static_cast<double>(counter.work.load());
  for (std::jthread& thread : threads_) {
    if (clockid_t clock = 0; pthread_getcpuclockid(thread.native_handle(), &clock) == 0)
      mark.cpu_time += read_clock(clock);
  }
  return mark;
}

Duration busy_time_of(std::span<const int> os_cpus) {
  std::ifstream accounts("/proc/stat");
  std::string line;
  std::getline(accounts, line);  // the sum of all
  double ticks = 0;
  while (std::getline(accounts, line) && line.starts_with("cpu")) {
    int cpu = -1;
    double user = 0, nice = 0, system = 0, idle = 0, waiting = 0, interrupts = 0, soft = 0, stolen = 0;
    std::istringstream(line.substr(3)) >> cpu >> user >> nice >> system >> idle >> waiting >> interrupts >>
        soft >> stolen;
    if (std::ranges::find(os_cpus, cpu) != os_cpus.end())
      ticks += user + nice + system + interrupts + soft + stolen;
  }
  return from_seconds(ticks / static_cast<double>(sysconf(_SC_CLK_TCK)));
}

}  // namespace canopy::calibration
