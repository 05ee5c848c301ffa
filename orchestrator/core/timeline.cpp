#include "orchestrator/core/timeline.h"

#include <algorithm>
#include <ranges>

namespace canopy {
namespace {

// Starved, a background job may outlast any estimate.
constexpr Duration kIndefinite = 24h;

Duration work_left(const Job& job, Figure figure, Instant now) {
  if (job.lane == Job::Lane::background) return kIndefinite;
  const Duration work = figure == Figure::bound ? job.bound : job.typical.value_or(job.bound);
  return job.state == Job::State::running ? remaining(job, work, now) : work;
}

// When a job can start and must end.
struct Span {
  Duration release;
  Instant due;
};

// What another node has yet to send cannot be here at once, and if it is overdue it is taken to be as long
// again. Otherwise a long job would seem to fit behind one that it will in truth block.
Span span_of(const Job& job, Instant now) {
  const Part& part = *job.part;
  const bool unstarted = job.state == Job::State::planned || job.state == Job::State::waiting;
  const bool lacks_input = unstarted && part.missing_inputs > 0 &&
                           std::ranges::any_of(job.task().after, [&](const Source& source) {
                             return !source.is_task() && !part.inputs[source.index];
                           });
  if (job.lane != Job::Lane::deadline || (part.committed && !lacks_input))
    return {std::max(job.release - now, 0ns), job.due};
  const Duration slip = 2 * (part.committed ? std::max(now - job.release, 0ns) : part.commit_delay(now));
  const Instant due = std::max(job.due, std::min(job.due + slip, job.allowed));
  const Instant release =
      std::max(job.release, std::min(job.release + slip, due - job.bound - job.return_time));
  return {std::max(release - now, 1ns), due};
}

}  // namespace

const Endangered* first_harmed(std::span<const Endangered> before, std::span<const Endangered> after) {
  constexpr Duration kRounding = 1us;
  const auto found = std::ranges::find_if(after, [&](const Endangered& now) {
    const auto then = std::ranges::lower_bound(before, now.position, {}, &Endangered::position);
    return then == before.end() || then->position != now.position ||
           (!then->late && now.end > then->end + kRounding);
  });
  return found == after.end() ? nullptr : &*found;
}

Timeline::Timeline(Context& context, Schedule& schedule) : context_(context), schedule_(schedule) {
  adopt_hardware();
}

void Timeline::adopt_hardware() {
  traverser_ = Traverser();
  machine_ = add_machine(traverser_, context_.config.hardware, context_.config.calibration.get());
  for (std::size_t i = 0; i < machine_.size(); ++i) schedule_.pus()[i].machine = &machine_[i];
  joined_in_.resize(machine_.size());
  shadow_pus_.clear();
  for (std::size_t i = 0; i < machine_.size(); ++i) shadow_pus_.push_back(traverser_.add_pu(kUnlimitedSlots));
}

bool Timeline::only_appends(std::span<Job* const> planned) const {
  return std::ranges::all_of(planned, [&](const Job* job) {
    return std::ranges::all_of(job->pus, [&](std::uint32_t index) {
      // Brief jobs come last in the queue and do not count.
      for (const Job* queued : std::views::reverse(schedule_.pus()[index].ready)) {
        if (queued->lane == Job::Lane::deadline) return queued->priority <= job->priority;
      }
      return true;
    });
  });
}

// In a plain schedule, planned jobs can change only the queues that they join.
void Timeline::add_joined_queues(Figure figure, std::span<Job* const> planned) {
  const bool appends = only_appends(planned);
  ++solutions_;
  for (const Job* job : planned) {
    for (const std::uint32_t index : job->pus) {
      const PuQueue& pu = schedule_.pus()[index];
      if (std::exchange(joined_in_[index], solutions_) == solutions_ || pu.deadline_jobs == 0) continue;
      if (appends) {
        add_queue_as_one(index, figure);
        continue;
      }
      const auto has_deadline = [](const Job* other) {
        return other != nullptr && other->lane == Job::Lane::deadline;
      };
      std::ranges::copy_if(pu.running, std::back_inserter(others_), has_deadline);
      std::ranges::copy_if(pu.ready, std::back_inserter(others_), has_deadline);
    }
  }
  // So that ties fall as in a solution of everything, with which this one is compared.
  std::ranges::sort(others_, {}, &Job::admission);
  for (Job* job : others_) add(*job, work_left(*job, figure, context_.now));
}

// Jobs that join the end of a queue can change nothing before them.
void Timeline::add_queue_as_one(std::uint32_t index, Figure figure) {
  const PuQueue& pu = schedule_.pus()[index];
  Duration work = figure == Figure::bound ? pu.queued_bound : pu.queued_typical;
  if (const Job* running = pu.running[0]) work += work_left(*running, figure, context_.now);
  traverser_.add_task({.pus = {&machine_[index].id, 1}, .work = work, .started = true});
}

void Timeline::add_everything(Figure figure, std::span<Job* const> planned,
                              std::span<const Expected> expected) {
  add_background_load(planned);
  others_.assign(schedule_.admitted().begin(), schedule_.admitted().end());
  for (Job* job : others_) add(*job, work_left(*job, figure, context_.now));
  for (const Job* job : others_) add_dependencies(*job);
  expected_activities_.clear();
  for (const Expected& task : expected) expected_activities_.push_back(add(task, figure));
}

void Timeline::add_background_load(std::span<Job* const> planned) {
  for (std::uint32_t index = 0; index < machine_.size(); ++index) {
    Job* background = schedule_.pus()[index].background_running;
    if (background == nullptr || background->pus[0] != index || !schedule_.loads_path(*background)) continue;
    // It is off its core while a deadline job runs there, so it can slow only those on other PUs.
    const auto elsewhere = [&](const Job* job) { return job->pus[0] != index && schedule_.loads_path(*job); };
    if (std::ranges::any_of(planned, elsewhere) || std::ranges::any_of(schedule_.admitted(), elsewhere)) {
      add(*background, kIndefinite);
    }
  }
}

void Timeline::add(Job& job, Duration work) {
  const bool in_background = job.lane == Job::Lane::background;
  pus_.clear();
  for (const std::uint32_t pu : job.pus) pus_.push_back(in_background ? shadow_pus_[pu] : machine_[pu].id);
  demands_.clear();
  machine_[job.pus[0]].add_demands(job.shape, demands_);
  job.activity = traverser_.add_task({.pus = pus_,
                                      .work = work,
                                      .demands = demands_,
                                      .release = span_of(job, context_.now).release,
                                      .priority = job.priority.time_since_epoch().count(),
                                      .started = job.state == Job::State::running});
  ++effort_;
}

void Timeline::add_dependencies(const Job& job) {
  if (job.state != Job::State::planned && job.state != Job::State::waiting) return;
  for (const Source& source : job.task().after) {
    if (!source.is_task()) continue;
    const Job& parent = job.part->jobs[source.index];
    if (parent.state != Job::State::over) traverser_.add_dependency(parent.activity, job.activity);
  }
  if (job.earlier_frame != nullptr) traverser_.add_dependency(job.earlier_frame->activity, job.activity);
}

ActivityId Timeline::add(const Expected& task, Figure figure) {
  pus_.clear();
  for (const std::uint32_t pu : task.pus) pus_.push_back(machine_[pu].id);
  ++effort_;
  return traverser_.add_task({.pus = pus_,
                              .work = figure == Figure::bound ? task.time.bound : task.time.typical,
                              .release = std::max(task.release - context_.now, 1ns),
                              .priority = task.priority.time_since_epoch().count()});
}

std::vector<Endangered> Timeline::solve(Figure figure, std::span<Job* const> planned,
                                        std::span<const Expected> expected) {
  traverser_.clear();
  others_.clear();
  if (!planned.empty() && expected.empty() && schedule_.is_plain() &&
      std::ranges::none_of(planned, [](const Job* job) { return job->earlier_frame != nullptr; })) {
    add_joined_queues(figure, planned);
  } else {
    add_everything(figure, planned, expected);
  }
  for (Job* job : planned) {
    add(*job, work_left(*job, figure, context_.now));
    add_dependencies(*job);
  }
  traverser_.run();

  for (Job* job : planned) {
    job->start = context_.now + traverser_.start(job->activity);
    job->end = context_.now + traverser_.end(job->activity);
  }
  return endangered(expected);
}

std::vector<Endangered> Timeline::endangered(std::span<const Expected> expected) const {
  constexpr std::uint64_t kFirstExpected = 1ULL << 63;
  const Instant now = context_.now;
  std::vector<Endangered> found;
  const auto judge = [&](std::uint64_t position, const Job* job, ActivityId activity, Instant release,
                         Instant due, double caution) {
    const Instant end = now + traverser_.end(activity);
    const Duration wait =
        std::clamp(now + traverser_.start(activity) - std::max(release, now), 0ns, kIndefinite);
    if (end + scaled(wait, caution) > due) found.push_back({position, job, end, end > due});
  };
  for (const Job* job : others_) {
    judge(job->admission, job, job->activity, job->release, span_of(*job, now).due - job->return_time,
          job->part->caution);
  }
  for (std::size_t i = 0; i < expected.size(); ++i) {
    judge(kFirstExpected + i, nullptr, expected_activities_[i], expected[i].release, expected[i].due,
          expected[i].caution);
  }
  return found;
}

bool Timeline::harmless_to_start(Job& job) {
  if (schedule_.admitted().size() == 1) return true;
  const Instant reserved = job.release;
  for (const Figure figure : {Figure::bound, Figure::typical}) {
    job.release = context_.now;
    const std::vector<Endangered> late = solve(figure, {});
    job.release = reserved;
    if (!late.empty() && first_harmed(solve(figure, {}), late) != nullptr) return false;
  }
  return true;
}

void Timeline::update_speeds() {
  if (schedule_.is_plain()) return;
  std::vector<Job*> contenders;
  for (std::uint32_t index = 0; index < machine_.size(); ++index) {
    const PuQueue& pu = schedule_.pus()[index];
    const auto consider = [&](Job* job) {
      if (job != nullptr && job->pus[0] == index && job->contends) contenders.push_back(job);
    };
    std::ranges::for_each(pu.running, consider);
    if (pu.running_count == 0) consider(pu.background_running);
  }
  for (Job* job : contenders) {
    // How long a second of its work takes while all the others go on.
    traverser_.clear();
    for (Job* other : contenders) add(*other, other == job ? 1s : kIndefinite);
    traverser_.run();
    job->work_done = job->progress(context_.now);
    job->speed_since = context_.now;
    job->speed = 1 / to_seconds(traverser_.end(job->activity));
  }
}

}  // namespace canopy
