#include "orchestrator/node/calibration/live_bench.h"

#include <algorithm>

#include "base/clock.h"
#include "orchestrator/node/worker/cpus.h"

namespace canopy::calibration {
namespace {

using namespace std::chrono_literals;
using Mark = RunningProbes::Mark;

constexpr Duration kWindow = 8ms;
// For a core to reach its speed and a cache to settle.
constexpr Duration kSettling = 5ms;
constexpr Duration kThreadStart = 200us;
constexpr Duration kWritingTurn = 20ms;
constexpr Duration kPauseAfterRefusal = 20ms;
constexpr Duration kLongestLoading = 10s;
constexpr Duration kLongestSubject = 1s;
constexpr double kLeastShareOfCore = 0.93;

double rate(const Mark& from, const Mark& to) { return (to.work - from.work) / to_seconds(to.at - from.at); }

bool was_preempted(Duration cpu_time, Duration wall, std::size_t cores) {
  return to_seconds(cpu_time) < kLeastShareOfCore * to_seconds(wall) * static_cast<double>(cores);
}

Result<Trial> vetted(const Trial& trial, bool has_rivals) {
  if (trial.alone > 0 && trial.together > 0 && (!has_rivals || trial.rivals_together > 0)) return trial;
  return Error("other work left a probe no time at all");
}

}  // namespace

LiveBench::LiveBench(const Site& site, std::stop_token stop, Duration limit)
    : site_(site), stop_(std::move(stop)), start_(steady_now()), end_(start_ + limit) {
  const std::vector<ComponentId> pus = site.hardware.pus();
  for (std::uint32_t pu = 0; pu < pus.size(); ++pu) {
    const Component& component = site.hardware.component(pus[pu]);
    if (!component.is_cpu() || !component.os_cpu) continue;
    cpus_[pu] = component;
    os_cpus_.push_back(*component.os_cpu);
  }
}

// Giving back the tables' pages takes a core for a while.
LiveBench::~LiveBench() {
  if (tables_.empty()) return;
  std::ignore = site_.turns.take(site_.run, {site_.name, 1, 2 * kWritingTurn}, [&] { tables_.clear(); });
}

Duration LiveBench::elapsed() const { return steady_now() - start_; }

Result<> LiveBench::take_turn(Duration length, const std::function<void()>& work) {
  if (stop_.stop_requested()) throw Stopped();
  const Turns::Request request{site_.name, static_cast<std::uint32_t>(cpus_.size()), length};
  Result<> taken = site_.turns.take(site_.run, request, work);
  if (!taken) std::this_thread::sleep_for(kPauseAfterRefusal);
  return taken;
}

Result<> LiveBench::measure_in_turn(Duration length, const std::function<void()>& work) {
  return take_turn(length, [&] {
    const Instant start = steady_now();
    const Duration busy = busy_time_of(os_cpus_);
    work();
    busy_time_ += busy_time_of(os_cpus_) - busy;
    wall_time_ += steady_now() - start;
  });
}

double LiveBench::take_outside_load() {
  const double outside = to_seconds(std::exchange(busy_time_, {}) - std::exchange(own_time_, {}));
  const double wall = to_seconds(std::exchange(wall_time_, {}));
  return wall > 0 ? outside / wall : 0;
}

Result<> LiveBench::prepare(std::span<const Probe> probes) {
  const auto is_ready = [&](const Probe& probe) { return tables_[probe.pu].is_ready(probe.table); };
  while (!std::ranges::all_of(probes, is_ready)) {
    if (steady_now() > end_) return Error("the probes' tables were not ready");
    const Duration starting = kThreadStart * std::ssize(probes);
    Result<> taken = take_turn(2 * (kWritingTurn + starting), [&] {
      std::vector<std::future<void>> writers;
      for (const Probe& probe : probes) {
        if (is_ready(probe)) continue;
        writers.push_back(std::async(std::launch::async, [&, &table = tables_[probe.pu]] {
          worker::pin_this_thread({&*cpus_.at(probe.pu).os_cpu, 1});
          table.prepare(probe.table, steady_now() + kWritingTurn);
        }));
      }
      for (auto& writer : writers) writer.get();
    });
    if (!taken) return taken;
  }
  return {};
}

std::vector<RunningProbes::Placed> LiveBench::place(std::span<const Probe> probes) const {
  std::vector<RunningProbes::Placed> placed;
  for (const Probe& probe : probes)
    placed.push_back({*cpus_.at(probe.pu).os_cpu, tables_.at(probe.pu).words(probe.table), probe.pause});
  return placed;
}

Result<Trial> LiveBench::co_run(const Probe& victim, std::span<const Probe> rivals) {
  std::vector<Probe> all(rivals.begin(), rivals.end());
  all.push_back(victim);
  if (const Result<> ready = prepare(all); !ready) return ready.error();

  const bool share_a_pu = !rivals.empty() && rivals[0].pu == victim.pu;
  const Duration length = 3 * (kSettling + kWindow) + 2 * kThreadStart * std::ssize(all);
  Trial trial;
  const Result<> taken = measure_in_turn(length, [&] {
    RunningProbes own(place({&victim, 1}));
    std::this_thread::sleep_for(kSettling);
    const Mark first = own.mark();
    std::this_thread::sleep_for(kWindow);
    Mark last = own.mark();
    trial.alone = trial.together = rate(first, last);
    trial.preempted = was_preempted(last.cpu_time - first.cpu_time, last.at - first.at, 1);
    if (!rivals.empty()) {
      RunningProbes others(place(rivals));
      std::this_thread::sleep_for(kSettling);
      const Mark joined = own.mark();
      const Mark others_first = others.mark();
      std::this_thread::sleep_for(kWindow);
      last = own.mark();
      const Mark others_last = others.mark();
      trial.together = rate(joined, last);
      trial.rivals_together = rate(others_first, others_last);
      // Tenants take turns that are long against the window, so only their mean is steady.
      if (share_a_pu)
        trial.together = (trial.together + trial.rivals_together) / static_cast<double>(all.size());
      const Duration cpu_time =
          last.cpu_time - joined.cpu_time + others_last.cpu_time - others_first.cpu_time;
      trial.preempted |= was_preempted(cpu_time, last.at - joined.at, share_a_pu ? 1 : all.size());
      own_time_ += others_last.cpu_time;
    }
    own_time_ += last.cpu_time;
  });
  if (!taken) return taken.error();
  return vetted(trial, !rivals.empty());
}

std::optional<Duration> LiveBench::run_once(std::size_t subject, std::uint32_t pu, Instant end) {
  finished_ = {};
  std::future<Finished> future = finished_.get_future();
  const ExecutorId executor{pu};
  executors_->launch({.job = ++last_job_,
                      .executor = executor,
                      .graph = site_.subjects[subject].graph,
                      .inputs = site_.subjects[subject].inputs});
  while (future.wait_until(std::min(end, steady_now() + kWritingTurn)) != std::future_status::ready) {
    if (steady_now() < end && !stop_.stop_requested()) continue;
    executors_->cancel(executor, last_job_);
    future.wait();
    return std::nullopt;
  }
  const Finished finished = future.get();
  if (finished.status != Finished::Status::ok) throw Error("it failed: {}", finished.error);
  return finished.elapsed;
}

Result<Duration> LiveBench::prepare(std::size_t subject, std::uint32_t pu) {
  if (!executors_ || std::exchange(loaded_subject_, subject) != subject) {
    // The last subject's worker and memory go.
    loaded_subject_ = subject;
    subject_times_.clear();
    executors_.emplace(site_.hardware, site_.kinds,
                       Executors::Callbacks{[this](Finished&& finished) {
                                              std::exchange(finished_, {}).set_value(std::move(finished));
                                            },
                                            [](auto&&...) { return Result<>(); }});
  }
  if (const auto known = subject_times_.find(pu); known != subject_times_.end()) return known->second;
  std::optional<Duration> time;
  const Duration length = std::clamp(end_ - steady_now(), kWindow, kLongestLoading);
  const auto load_and_time = [&] {
    const Instant end = steady_now() + length;
    if (run_once(subject, pu, end))
      time = run_once(subject, pu, std::min(end, steady_now() + kLongestSubject));
  };
  if (const Result<> taken = take_turn(length, load_and_time); !taken) return taken.error();
  if (!time)
    throw Error("it takes too long: over {} a run, or {} to load", format_duration(kLongestSubject),
                format_duration(length));
  return subject_times_[pu] = *time;
}

Result<Trial> LiveBench::co_run(std::size_t subject, std::uint32_t pu, std::span<const Probe> rivals) {
  if (const Result<> ready = prepare(rivals); !ready) return ready.error();
  const Result<Duration> time = prepare(subject, pu);
  if (!time) return time.error();

  // A short task's first run refills the caches, and is left out.
  const bool is_short = *time < 2 * kWindow;
  const Duration phase = is_short ? kWindow + 3 * *time : *time;
  const Duration length = 4 * phase + 2 * (kSettling + kWindow + kThreadStart * std::ssize(rivals));
  Trial trial;
  const Result<> taken = measure_in_turn(length, [&] {
    const Instant end = steady_now() + length;
    const auto runs_a_second = [&](const std::function<void()>& on_start) {
      const Instant start = steady_now();
      bool in_time = !is_short || run_once(subject, pu, end);
      on_start();
      double runs = 0;
      Duration spent{};
      for (const Instant enough = steady_now() + kWindow; in_time && steady_now() < enough; ++runs) {
        const std::optional<Duration> taken_once = run_once(subject, pu, end);
        in_time = taken_once.has_value();
        spent += taken_once.value_or(0ns);
      }
      own_time_ += steady_now() - start;
      return in_time ? runs / to_seconds(std::max(spent, 1ns)) : 0;
    };
    trial.alone = runs_a_second([] {});

    RunningProbes others(place(rivals));
    std::this_thread::sleep_for(kSettling);
    const Mark first = others.mark();
    std::this_thread::sleep_for(kWindow);
    trial.rivals_alone = rate(first, others.mark());
    Mark joined;
    trial.together = runs_a_second([&] { joined = others.mark(); });
    const Mark last = others.mark();
    trial.rivals_together = rate(joined, last);
    trial.preempted = was_preempted(last.cpu_time - first.cpu_time, last.at - first.at, rivals.size());
    own_time_ += last.cpu_time;
  });
  if (!taken) return taken.error();
  if (trial.alone > 0 && trial.rivals_alone > 0 && trial.together > 0) return vetted(trial, true);
  subject_times_[pu] = std::min(*time * 2, kLongestSubject);
  return Error("the task overran its turn");
}

}  // namespace canopy::calibration
