#include "tests/traverser/plain_solver.h"

#include <algorithm>
#include <tuple>

namespace canopy::plain {
namespace {

constexpr double kTiny = 1e-9;
constexpr double kHuge = 1e15;

enum class Phase { blocked, delayed, waiting, running, done };

struct Run : Job {
  Phase phase = Phase::blocked;
  double ready = 0;
  double speed = 0;
  Times times;
};

class Solver {
 public:
  // Each PU is one more resource, of capacity 1.
  explicit Solver(const Problem& problem) : capacities_(problem.capacities), slots_(problem.slots) {
    capacities_.resize(capacities_.size() + slots_.size(), 1);
    for (const Job& job : problem.jobs) {
      Run& run = runs_.emplace_back(Run{job});
      run.demands.resize(capacities_.size());
      for (const std::uint32_t pu : job.pus) run.demands[problem.capacities.size() + pu] = 1;
      if (job.started) start(run);
    }
  }

  std::vector<Times> solve() {
    do {
      while (change_phases() || hand_out_slots()) continue;
      set_speeds();
    } while (pass_time());
    std::vector<Times> times(runs_.size());
    std::ranges::transform(runs_, times.begin(), &Run::times);
    return times;
  }

 private:
  void start(Run& run) const {
    run.phase = Phase::running;
    run.times.start = now_;
  }

  bool change_phases() {
    bool changed = false;
    for (Run& run : runs_) {
      const Phase before = run.phase;
      const auto is_done = [&](std::size_t parent) { return runs_[parent].phase == Phase::done; };
      if (run.phase == Phase::blocked && std::ranges::all_of(run.parents, is_done)) {
        run.phase = Phase::delayed;
        run.ready = run.is_transfer ? now_ + run.delay : run.delay;
        if (run.is_transfer) run.times.start = now_;
      } else if (run.phase == Phase::delayed && run.ready <= now_ + kTiny) {
        run.phase = run.is_transfer ? Phase::running : Phase::waiting;
        run.ready = now_;
      } else if (run.phase == Phase::running && run.work <= kTiny * (run.is_transfer ? run.speed : 1)) {
        run.phase = Phase::done;
        run.times.end = now_;
      }
      changed |= run.phase != before;
    }
    return changed;
  }

  // If a task of no length would get its slots, only the first such starts: the rest is decided again after
  // it.
  bool hand_out_slots() {
    std::vector<std::int64_t> free(slots_.begin(), slots_.end());
    std::vector<Run*> line;
    for (Run& run : runs_) {
      if (run.phase == Phase::waiting) line.push_back(&run);
      if (run.phase != Phase::running) continue;
      for (const std::uint32_t pu : run.pus) --free[pu];
    }
    std::ranges::stable_sort(line, {}, [](const Run* run) { return std::tuple(run->priority, run->ready); });
    std::vector<Run*> winners;
    for (Run* run : line) {
      const bool fits = std::ranges::all_of(run->pus, [&](std::uint32_t pu) { return free[pu] > 0; });
      if (fits && run->work == 0) {
        winners = {run};
        break;
      }
      if (fits) winners.push_back(run);
      for (const std::uint32_t pu : run->pus) free[pu] = fits ? free[pu] - 1 : 0;
    }
    for (Run* run : winners) start(*run);
    return !winners.empty();
  }

  // Raises all speeds together, and stops the users of whatever fills.
  void set_speeds() {
    std::vector<Run*> rising;
    for (Run& run : runs_) {
      run.speed = 0;
      if (run.phase == Phase::running) rising.push_back(&run);
    }
    std::vector<double> left = capacities_;
    const auto headroom = [](const Run* run) { return (run->is_transfer ? kHuge : 1) - run->speed; };
    while (!rising.empty()) {
      double step = headroom(*std::ranges::min_element(rising, {}, headroom));
      for (std::size_t r = 0; r < left.size(); ++r) {
        double demand = 0;
        for (const Run* run : rising) demand += run->demands[r];
        if (demand > 0) step = std::min(step, left[r] / demand);
      }
      for (Run* run : rising) {
        run->speed += step;
        for (std::size_t r = 0; r < left.size(); ++r) left[r] -= step * run->demands[r];
      }
      std::erase_if(rising, [&](const Run* run) {
        bool stopped = headroom(run) <= kTiny;
        for (std::size_t r = 0; r < left.size(); ++r) stopped |= run->demands[r] > 0 && left[r] <= kTiny;
        return stopped;
      });
    }
  }

  bool pass_time() {
    double step = kHuge;
    for (const Run& run : runs_) {
      if (run.phase == Phase::running) step = std::min(step, run.work / run.speed);
      if (run.phase == Phase::delayed) step = std::min(step, run.ready - now_);
    }
    now_ += step;
    for (Run& run : runs_) run.work -= run.speed * step;
    return step < kHuge;
  }

  std::vector<double> capacities_;
  std::vector<std::uint32_t> slots_;
  std::vector<Run> runs_;
  double now_ = 0;
};

}  // namespace

std::vector<Times> solve(const Problem& problem) { return Solver(problem).solve(); }

}  // namespace canopy::plain
