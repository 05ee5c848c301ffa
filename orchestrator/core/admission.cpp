#include "orchestrator/core/admission.h"

#include <algorithm>
#include <ranges>

namespace canopy {
namespace {

// A job whose time is uncertain is taken to use most of the time that its run can spare. So it is admitted
// only where that endangers nothing, and nothing urgent is admitted behind it.
constexpr double kSlackForUncertainJobs = 0.8;
constexpr Duration kLongestAllowance = 2s;
// Ranks a PU that must first load something against one that has a queue.
constexpr Duration kUsualLoadTime = 50ms;
// A run with this long to go, such as a stream's warm-up, can wait for a GPU to load.
constexpr Duration kTimeToTryGpu = 20s;
// Two executors that end shorter jobs than this only wait for each other, so such jobs keep to one.
constexpr Duration kShortestToSpread = 2us;
constexpr Duration kTimeToWakeExecutor = 50us;
// Activities that one admission may put before the Traverser while it looks for a better mapping.
constexpr std::uint64_t kEffortLimit = 50'000;

// A test of such an estimate would only make runs late that another node would have served.
bool is_as_its_node_says(const Job& job) {
  const Task& task = job.task();
  return !task.time && task.time_by_class.empty() && job.shape.declared &&
         job.typical <= *job.shape.declared * 5 / 4 && job.bound <= *job.shape.declared * 7 / 4;
}

bool is_tiny(const Option& option) {
  return !option.uncertain() && option.estimate->typical < kShortestToSpread;
}

// Such as the source of a frame whose other tasks go elsewhere.
bool is_stuck_here(const Part& part) {
  const Task& task = part.graph().tasks[0];
  return part.offer.slack_share < 1 && (task.stays_with_submitter || !task.node.empty());
}

}  // namespace

std::optional<Placement> Admission::admit(Part& part, std::vector<Candidate>& candidates) {
  bound_to_.clear();
  for (const Job& job : part.jobs)
    bound_to_.push_back(job.pus.empty() ? std::nullopt : std::optional(job.pus[0]));
  endangered_already_ = {};
  too_late_on_idle_pu_ = uncertain_beside_claims_ = false;
  expected_ = claims_.against(part);
  part.caution = estimator_.waits().caution(part);
  const bool binding = part.offer.mode != Offer::Mode::bid;

  // A full queue runs each job just before its priority, so a held task first asks for one that leaves the
  // run's later tasks their share of the slack. If others cannot spare that, it takes its turn.
  bool admitted =
      plan(part, part.offer.slack_share, false) || (part.offer.slack_share < 1 && plan(part, 1, false));
  if (!admitted && binding && (too_late_on_idle_pu_ || uncertain_beside_claims_) &&
      estimator_.time_to_doubt(part, too_late_on_idle_pu_)) {
    std::vector<Candidate> first_verdicts = std::move(candidates_);
    // Beside the room kept for streams, nothing would ever be loaded or timed.
    if (uncertain_beside_claims_) expected_ = {};
    admitted = plan(part, 1, too_late_on_idle_pu_);
    if (!admitted) candidates_ = std::move(first_verdicts);
  }
  pass_on_candidates(part, admitted, candidates);
  if (binding) claims_.renew(part, admitted);
  if (!admitted) return std::nullopt;
  if (binding) estimator_.admitted(part, doubting_);
  return placement(part);
}

void Admission::pass_on_candidates(const Part& part, bool admitted, std::vector<Candidate>& candidates) {
  if (!admitted)
    std::erase_if(candidates_,
                  [](const Candidate& candidate) { return candidate.verdict <= Verdict::slower; });
  auto chosen = jobs_.begin();
  for (Candidate& candidate : candidates_) {
    if (candidate.verdict != Verdict::chosen || !candidate.predicted) continue;
    // The Traverser's figure takes the place of the one that only ranked.
    chosen =
        std::find_if(chosen, jobs_.end(), [&](const Job* job) { return job->task().id == candidate.task; });
    candidate.predicted = (*chosen)->end + (*chosen)->return_time - part.reply_margin - part.offer.release;
  }
  if (candidates.empty()) return candidates.swap(candidates_);
  for (Candidate& candidate : candidates_) note(candidates, std::move(candidate));
}

std::span<const Option> Admission::options_of(const Job& job) {
  const Job* const last = std::exchange(asked_about_, &job);
  if (last == nullptr || (last != &job && !have_same_options(*last, job)))
    options_ = estimator_.options(job, doubting_);
  return options_;
}

bool Admission::plan(Part& part, double slack_used, bool doubting) {
  doubting_ = doubting;
  asked_about_ = nullptr;
  set_priorities(part, slack_used);
  // The quick mapping is nearly always right. It is blind to shared resources and to blocking, so if the
  // Traverser turns it down, each job is tried on each PU.
  return (jobs_.size() > 1 && map_jobs(false)) || map_jobs(true);
}

void Admission::set_priorities(Part& part, double slack_used) {
  const Instant deadline = part.offer.release + *part.graph().deadline;
  std::size_t uncertain_jobs = 0;
  std::size_t most_pus = 1;
  Duration total_work{};
  finish_.assign(part.jobs.size(), {});
  bound_end_.resize(part.jobs.size());
  jobs_.clear();
  for (const std::uint32_t index : part.order) {
    Job& job = *jobs_.emplace_back(&part.jobs[index]);
    const auto options = options_of(job);
    job.bound = kForever;
    for (const Option& option : options)
      job.bound = std::min(job.bound, option.estimate.value_or(Estimate{}).bound);
    uncertain_jobs += std::ranges::any_of(options, &Option::uncertain) ? 1 : 0;
    most_pus = std::max(most_pus, options.size());
    total_work = std::min(total_work + job.bound, kForever);
    job.due = std::min(deadline, part.offer.release + job.task().deadline.value_or(kForever));
    finish_[index] = std::max(job.release, context_.now);
    for (const Source& source : job.task().after) {
      if (source.is_task()) finish_[index] = std::max(finish_[index], finish_[source.index]);
    }
    job.earliest_start = finish_[index];
    job.earliest_end = finish_[index] = std::min(finish_[index] + job.bound, context_.now + kForever);
  }

  Duration slack = deadline - context_.now - total_work / static_cast<std::int64_t>(most_pus);
  for (Job* const entry : std::views::reverse(jobs_)) {
    Job& job = *entry;
    job.priority = job.due - scaled(std::max(job.due - finish_[job.index], 0ns), 1 - slack_used);
    slack = std::min(slack, job.due - job.return_time - finish_[job.index]);
    for (const std::uint32_t consumer : part.consumers.of_task(job.index)) {
      const Job& child = part.jobs[consumer];
      job.priority = std::min(job.priority, std::max(child.priority - child.bound, context_.now - kForever));
    }
  }
  const double share = kSlackForUncertainJobs * std::max(part.offer.slack_share, 0.25) /
                       static_cast<double>(std::max<std::size_t>(uncertain_jobs, 1));
  allowance_ = std::clamp(scaled(slack, share), Duration::zero(), kLongestAllowance);
  const auto latest_start = [](const Job* job) { return job->priority - job->bound; };
  if (!std::ranges::is_sorted(jobs_, {}, latest_start)) std::ranges::stable_sort(jobs_, {}, latest_start);
}

bool Admission::map_jobs(bool checking_each) {
  candidates_.clear();
  free_at_.clear();
  work_ahead_.clear();
  for (const PuQueue& pu : schedule_.pus()) {
    Duration work = pu.queued_typical;
    for (const Job* job : pu.running) {
      if (job != nullptr) work += remaining(*job, job->typical.value_or(job->bound), context_.now);
    }
    work_ahead_.push_back(work);
    free_at_.push_back(context_.now + work);
  }

  // Tiny jobs keep to one executor, unless the quick mapping has failed with that.
  const bool gathering = !checking_each || jobs_.size() == 1;
  const std::uint64_t effort_at_start = timeline_.effort();
  for (std::size_t placed = 1; placed <= jobs_.size(); ++placed) {
    Job& job = *jobs_[placed - 1];
    rank(job, gathering);
    // Once the effort is spent, the remaining jobs go by rank and are checked together.
    const bool checking = checking_each && timeline_.effort() - effort_at_start < kEffortLimit;
    const bool last = placed == jobs_.size();
    std::size_t choice = 0;
    for (; choice < choices_.size(); ++choice) {
      assign(job, choice);
      if (!(checking || last) || acceptable({jobs_.data(), placed})) break;
      if (!checking) return false;
    }
    if (choice == choices_.size()) return false;
    finish_[job.index] = choices_[choice].finish;
    if (!gathering || !is_tiny(*choices_[choice].option)) {
      for (const std::uint32_t pu : job.pus) free_at_[pu] = choices_[choice].finish;
    }
    note_choices(job, choice);
  }
  return true;
}

void Admission::rank(const Job& job, bool gathering) {
  Instant ready = std::max(job.release, context_.now);
  // On a tie, the PU whose executor will be awake: that of the last parent, or the one that just finished.
  std::uint32_t awake = schedule_.last_freed();
  for (const Source& source : job.task().after) {
    if (!source.is_task() || finish_[source.index] < ready) continue;
    ready = finish_[source.index];
    awake = job.part->jobs[source.index].pus[0];
  }
  const std::optional<std::uint32_t> bound_to = bound_to_[job.index];
  const bool saves_energy = job.part->graph().objective == Objective::energy;
  choices_.clear();
  for (const Option& option : options_of(job)) {
    const std::uint32_t pu = option.pu;
    const Duration time =
        option.estimate
            ? option.estimate->typical + (option.cold ? option.load_time.value_or(kUsualLoadTime) : 0ms)
            : allowance_;
    const Instant finish = std::min(std::max(ready, free_at_[pu]) + time, context_.now + kForever);
    Duration rank = finish - context_.now;
    const bool gathers = gathering && is_tiny(option);
    if (gathers && pu != awake) {
      rank += kTimeToWakeExecutor;
    } else if (gathers && work_ahead_[pu] < schedule_.pus()[pu].deadline_jobs * kShortestToSpread) {
      rank -= std::min(rank, work_ahead_[pu]);
    }
    if (saves_energy && option.estimate)
      rank = energy_rank(rank, expected_energy(schedule_.meter(), pu, option.estimate->typical));
    if (option.promising && job.due - context_.now > kTimeToTryGpu) rank -= 2 * kForever;
    if (pu == bound_to) rank = Duration::min();
    const bool displaces = schedule_.pus()[pu].background_running != nullptr;
    choices_.push_back(
        {&option, finish, rank, (displaces ? 2ULL << 32 : 0) + (pu != awake ? 1ULL << 32 : 0) + pu});
  }
  std::ranges::sort(choices_, {},
                    [](const Choice& choice) { return std::pair(choice.rank, choice.tie_break); });
  if (bound_to) choices_.resize(std::min<std::size_t>(choices_.size(), job.task().needs.cores));
}

void Admission::assign(Job& job, std::size_t choice) {
  const Option& option = *choices_[choice].option;
  job.pus.assign(1, option.pu);
  for (std::size_t next = 1; job.pus.size() < job.task().needs.cores; ++next) {
    job.pus.push_back(choices_[(choice + next) % choices_.size()].option->pu);
  }
  job.shape = option.shape;
  job.shape.task = &job.task();
  job.slowness = option.slowness;
  job.cold = option.cold;
  job.load_time = option.load_time;
  job.typical.reset();
  if (option.estimate)
    job.typical = option.estimate->typical + std::min(option.load_time.value_or(0ms), allowance_);
  job.bound = option.estimate.value_or(Estimate{}).bound +
              (option.uncertain() ? allowance_ + load_overrun(job) : 0ms);
}

// Refusing a run for this would never get its model loaded. So it counts against other runs only.
Duration Admission::load_overrun(const Job& job) const {
  return std::max(job.load_time.value_or(0ns) - allowance_, 0ns);
}

Candidate Admission::candidate(const Job& job, Verdict verdict) const {
  return {job.task().id, context_.config.name, schedule_.pus()[job.pus[0]].name, verdict};
}

void Admission::note_choices(const Job& job, std::size_t chosen) {
  constexpr std::size_t kMostNoted = kMostCandidates / 2;
  if (candidates_.empty()) candidates_.reserve(std::min(jobs_.size() * choices_.size(), kMostNoted));
  // Those before `chosen` were tried, and noted when they failed.
  for (std::size_t i = chosen; i < choices_.size() && candidates_.size() < kMostNoted; ++i) {
    const Option* option = choices_[i].option;
    Candidate& entry =
        candidates_.emplace_back(job.task().id, context_.config.name, schedule_.pus()[option->pu].name,
                                 i == chosen ? Verdict::chosen : Verdict::slower);
    if (option->estimate)
      entry.predicted =
          choices_[i].finish + job.return_time - job.part->reply_margin - job.part->offer.release;
  }
}

// For links and for other parts, by the latest solution.
Duration Admission::wait_of(const Job& job) const {
  return job.part->link_wait +
         std::clamp(job.start - std::max(job.release, context_.now), 0ns, work_ahead_[job.pus[0]]);
}

bool Admission::acceptable(std::span<Job* const> planned) {
  const Instant release = planned[0]->part->offer.release;
  const auto reject = [&](Candidate&& verdict) {
    const auto is_uncertain = [](const Job* job) { return job->cold || !job->typical; };
    if (!expected_.empty() && std::ranges::any_of(planned, is_uncertain)) uncertain_beside_claims_ = true;
    note(candidates_, std::move(verdict));
    return false;
  };
  if (std::ranges::any_of(planned, &Job::memory) && schedule_.peak_memory(planned) > context_.config.memory) {
    Candidate verdict = candidate(*planned.back(), Verdict::busy);
    verdict.detail = "has too little free memory";
    return reject(std::move(verdict));
  }
  if (const Job* job = schedule_.lacks_gpu_memory(planned)) {
    Candidate verdict = candidate(*job, Verdict::busy);
    verdict.detail = "has too little free GPU memory";
    return reject(std::move(verdict));
  }

  for (const Figure figure : {Figure::bound, Figure::typical}) {
    std::vector<Endangered> endangered = timeline_.solve(figure, planned, expected_);
    // It may use others' margins, or a full node could never pass work on.
    if (is_stuck_here(*planned[0]->part))
      std::erase_if(endangered, [](const Endangered& each) { return !each.late; });
    Duration excused{};
    for (const Job* job : planned) excused += figure == Figure::bound && job->cold ? load_overrun(*job) : 0ns;
    const auto cautious_end = [&](const Job& job) {
      return job.end - excused + job.return_time +
             scaled(wait_of(job), estimator_.waits().caution(*job.part, job.pus[0]));
    };
    const auto own =
        std::ranges::find_if(planned, [&](const Job* job) { return cautious_end(*job) > job->due; });
    if (own != planned.end()) {
      const Job& job = **own;
      Candidate verdict =
          candidate(job, job.typical || allowance_ == 0ms ? Verdict::too_late : Verdict::calibrating);
      verdict.predicted = cautious_end(job) - release;
      verdict.allowed = job.due - release;
      if (job.end + job.return_time <= job.due) {
        verdict.detail = fmt::format("that allows for its wait of {} to grow", format_duration(wait_of(job)));
      } else if (const auto declared = job.shape.declared;
                 declared && job.typical > *declared * 5 / 4 + 1ms) {
        verdict.detail = fmt::format("of late it has taken {}, not {}", format_duration(*job.typical),
                                     format_duration(*declared));
      } else if (!expected_.empty() && job.earliest_end + job.return_time <= job.due) {
        verdict.detail = "streams with a reservation or a higher priority come first";
      } else if (job.release > context_.now) {
        verdict.detail = "it can start at " + format_duration(job.release - release);
      }
      too_late_on_idle_pu_ =
          too_late_on_idle_pu_ ||
          (schedule_.pus()[job.pus[0]].deadline_jobs == 0 && job.release < job.due && job.typical &&
           (expected_.empty() || job.earliest_end + job.return_time > job.due) &&
           job.part->link_wait == 0ns && !is_as_its_node_says(job));
      return reject(std::move(verdict));
    }
    if (figure == Figure::bound) {
      for (const Job* job : planned) bound_end_[job->index] = job->end - excused;
    }
    if (endangered.empty()) continue;
    auto& before = endangered_already_.at(static_cast<std::size_t>(figure));
    if (!before) before = timeline_.solve(figure, {}, expected_);
    if (const Endangered* victim = first_harmed(*before, endangered)) {
      Candidate verdict = candidate(*planned.back(), Verdict::harms);
      if (victim->job != nullptr) {
        verdict.detail = victim->job->task().id;
      } else {
        verdict.verdict = Verdict::busy;
        verdict.detail = "keeps that time for a stream with a reservation or a higher priority";
      }
      return reject(std::move(verdict));
    }
  }
  return true;
}

Placement Admission::placement(Part& part) {
  Placement placement;
  placement.typical = typical_latency(part);
  for (Job& job : part.jobs) {
    part.caution = estimator_.waits().caution(part, job.pus[0]);
    job.work_ahead = work_ahead_[job.pus[0]];
    // A promise without the margin would leave no room for anything more urgent.
    const Instant bound_end =
        std::min(bound_end_[job.index] + job.return_time + scaled(wait_of(job), part.caution), job.due);
    job.allowed = job.due;
    job.due = bound_end + scaled(job.due - bound_end, part.offer.slack_share);
    placement.promised = std::max(placement.promised, job.due - part.offer.release);
    if (load_overrun(job) > 0ns) placement.typical.reset();
  }
  return placement;
}

std::optional<Duration> Admission::typical_latency(Part& part) {
  const auto swap_releases = [&] {
    for (Job& job : part.jobs) std::swap(job.release, job.usual_release);
  };
  if (std::ranges::any_of(part.jobs, [](const Job& job) { return job.usual_release < job.release; })) {
    swap_releases();
    timeline_.solve(Figure::typical, jobs_, expected_);
    for (const Job& job : part.jobs) part.wait = std::max(part.wait, wait_of(job));
    swap_releases();
  } else {
    for (const Job& job : part.jobs) part.wait = std::max(part.wait, wait_of(job));
  }
  if (!std::ranges::all_of(part.jobs, [](const Job& job) { return job.typical.has_value(); }))
    return std::nullopt;

  const Job& last =
      *std::ranges::max_element(part.jobs, {}, [](const Job& job) { return job.end + job.return_time; });
  const Instant heard = last.end + estimator_.wake_time(last.pus[0]) + last.return_time - part.reply_margin;
  return std::min(heard, last.due) - part.offer.release;
}

}  // namespace canopy
