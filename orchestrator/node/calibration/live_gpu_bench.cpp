#include "orchestrator/node/calibration/live_gpu_bench.h"

#include <algorithm>
#include <thread>

#include "base/clock.h"
#include "base/files.h"
#include "tasks/gpu/probe_kind.h"

namespace canopy::calibration {
namespace {

using namespace std::chrono_literals;

constexpr Duration kWindow = 20ms;
constexpr Duration kPause = 20ms;
constexpr Duration kLongestRun = 1s;

}  // namespace

LiveGpuBench::LiveGpuBench(const LiveBench::Site& site, std::stop_token stop, Duration limit)
    : site_(site), stop_(std::move(stop)), start_(steady_now()), end_(start_ + limit) {
  Kind probe;
  probe.name = gpu::kProbeKind;
  probe.isolated = true;
  probe.worker = probe.gpu_worker = {program_folder() / "canopy-gpu", "worker"};
  kinds_.add(std::move(probe)).value();
  for (const Subject& subject : site.subjects) {
    const std::string& name = subject.graph->tasks[0].kind;
    if (kinds_.find(name) == nullptr) kinds_.add(*site.kinds.find(name)).value();
  }
}

Duration LiveGpuBench::elapsed() const { return steady_now() - start_; }

Subject LiveGpuBench::subject_for(const Work& work) const {
  if (const auto* index = std::get_if<std::size_t>(&work)) return site_.subjects[*index];
  const auto graph = std::make_shared<Graph>();
  graph->tasks.push_back({.id = "probe", .kind = gpu::kProbeKind, .params = std::get<std::string>(work)});
  return {.graph = graph};
}

LiveGpuBench::Totals LiveGpuBench::run(std::uint32_t pu, const Work& work, std::uint32_t tenants,
                                       Duration window) {
  if (!executors_) {
    finished_.clear();
    executors_.emplace(site_.hardware, kinds_,
                       Executors::Callbacks{[this](Finished&& finished) {
                                              const std::lock_guard lock(mutex_);
                                              finished_.push_back(std::move(finished));
                                              ended_.notify_one();
                                            },
                                            [](auto&&...) { return Result<>(); }});
  }
  const Subject subject = subject_for(work);
  const auto launch = [&](std::uint32_t slot) {
    executors_->launch(
        {.job = ++last_job_, .executor = {pu, slot}, .graph = subject.graph, .inputs = subject.inputs});
  };
  const auto give_up = [&] {
    executors_.reset();
    run_times_.clear();
  };
  const Instant enough = steady_now() + window;
  for (std::uint32_t slot = 0; slot < tenants; ++slot) launch(slot);
  Totals totals;
  // A run counts only if all the tenants were at work throughout.
  std::vector<bool> has_counted(tenants);
  bool counting = true;
  for (std::uint32_t running = tenants; running > 0;) {
    std::unique_lock lock(mutex_);
    ended_.wait_for(lock, kPause, [&] { return !finished_.empty(); });
    const std::vector<Finished> ended = std::exchange(finished_, {});
    lock.unlock();
    if (stop_.stop_requested() || steady_now() > end_ + kLongestRun) {
      give_up();
      if (stop_.stop_requested()) throw Stopped();
      throw Error("the time ran out; allow more with --within");
    }
    for (const Finished& finished : ended) {
      if (finished.status != Finished::Status::ok) {
        give_up();
        throw Error("it failed: {}", finished.error);
      }
      if (counting) {
        totals.work += work.index() == 0 ? std::stod(std::string(finished.output.text())) : 1;
        totals.time += finished.elapsed;
        has_counted[finished.executor.slot] = true;
        counting = steady_now() < enough || std::ranges::count(has_counted, false) > 0;
      }
      counting ? launch(finished.executor.slot) : void(--running);
    }
  }
  return totals;
}

Result<double> LiveGpuBench::rate(std::uint32_t pu, const Work& work, std::uint32_t tenants) {
  if (stop_.stop_requested()) throw Stopped();
  const std::tuple key(pu, work, tenants);
  // Loading hardly uses the GPU, and takes too long for a turn.
  if (!run_times_.contains(key)) {
    run(pu, work, tenants, 0ms);
    run_times_[key] = kWindow;
  }
  const Duration length = kWindow + 2 * run_times_[key];
  Totals totals;
  const Turns::Request request{site_.name, 1, length,
                               site_.hardware.component(site_.hardware.pus()[pu]).name};
  Instant began;
  const Result<> taken = site_.turns.take(site_.run, request, [&] {
    began = steady_now();
    totals = run(pu, work, tenants, kWindow);
  });
  if (!taken) {
    std::this_thread::sleep_for(kPause);
    return taken.error();
  }
  run_times_[key] = std::max<Duration>(steady_now() - began - kWindow, 1ms);
  if (run_times_[key] > 2 * kLongestRun * tenants)
    throw Error("it takes over {} a run", format_duration(kLongestRun));
  return totals.work / to_seconds(std::max(totals.time, 1ns));
}

}  // namespace canopy::calibration
