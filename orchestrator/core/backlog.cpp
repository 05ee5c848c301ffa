#include "orchestrator/core/backlog.h"

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "orchestrator/core/history.h"
#include "orchestrator/core/steward.h"

namespace canopy {
namespace {

// Other owners' tasks end without a word to this node.
constexpr Duration kSurveyPeriod = 50ms;
// A task that a free PU here ends within so many round trips is not worth a survey.
constexpr int kRoundTripsAlone = 4;
constexpr int kRoundTripsInCrowd = 50;
// Each costs a survey a period.
constexpr std::size_t kMostSidings = 64;

bool consumes_results(const Run& run, std::uint32_t task) {
  const Task& spec = run.graph->tasks[task];
  ByteCount taken = 0;
  for (const Source& source : spec.after)
    taken += source.is_task() ? run.tasks[source.index].result_bytes : 0;
  return taken > kLargestInlineValue && taken >= spec.output;
}

std::uint64_t sort_of(const Task& task) {
  std::uint64_t key = combine(task.needs.cores, task.stays_with_submitter ? 1 : 0);
  for (const std::string* text : {&task.kind, &task.node, &task.pu, &task.within, &task.needs.pu_class}) {
    key = combine(stable_hash(*text, key), 0);
  }
  for (const auto& [pu_class, time] : task.time_by_class)
    key = combine(stable_hash(pu_class, key), task.time ? 1 : 0);
  return key;
}

// With all that can keep a task from a node.
std::uint64_t narrowed(std::uint64_t sort, const Task& task) {
  return stable_hash(task.params, combine(sort, task.needs.memory));
}

}  // namespace

bool is_hopeless(std::span<const Candidate> candidates) {
  return std::ranges::all_of(candidates,
                             [](const Candidate& candidate) { return candidate.verdict == Verdict::unable; });
}

bool waits_for_a_pu(const Run& run, std::uint32_t task) {
  const TaskProgress& progress = run.tasks[task];
  return progress.unfinished_parents == 0 && progress.part == nullptr &&
         progress.state == TaskProgress::State::pending && !run.windows[task].latest_end;
}

void Backlog::list_tasks_to_vet(Run& run) const {
  if (run.graph->tasks.size() == 1 && !run.ladder) return;
  std::unordered_set<std::uint64_t> seen;
  for (std::uint32_t index = 0; index < run.graph->tasks.size(); ++index) {
    const Task& task = run.graph->tasks[index];
    if (run.windows[index].latest_end || intake_.could_run(task)) continue;
    if (seen.insert(narrowed(sort_of(task), task)).second) run.to_vet.push_back(index);
  }
}

bool Backlog::vet_next(Run& run) {
  if (run.to_vet.empty()) return false;
  run.phase = Run::Phase::vetting;
  Offer offer = ledger_.offer_task(run, run.to_vet.back());
  offer.mode = Offer::Mode::bid;
  ledger_.open(run, run.to_vet.back(), offer);
  run.to_vet.pop_back();
  context_.loopback.push(std::move(offer));
  return true;
}

std::optional<Refusal> Backlog::on_vetted(OwnedPart& part, Answer&& answer) {
  const std::optional<std::uint32_t> task = part.task;
  ledger_.close(part);
  if (answer.placement || !is_hopeless(answer.candidates) || has_sleepers()) return std::nullopt;
  return Refusal{task, std::move(answer.candidates)};
}

std::uint64_t Backlog::lane_key(const Run& run, std::uint32_t task) const {
  const Task& spec = run.graph->tasks[task];
  // Whether a command is allowed depends on its params.
  const std::uint64_t key = combine(sort_of(spec), spec.params.empty() || intake_.could_run(spec) ? 1 : 0);
  // What may be held back must hold up nothing else.
  if (run.thrift && !run.thrift->consuming.contains(task)) return combine(key, run.id);
  return run.detachment ? combine(key, 0) : key;
}

// A lane for each memory need and params from the start would undo the order of a graph's tasks.
Backlog::Lane& Backlog::lane_of(const Run& run, std::uint32_t task) {
  const std::uint64_t key = lane_key(run, task);
  const auto siding =
      sidings_ == 0 ? lanes_.end() : lanes_.find(combine(narrowed(key, run.graph->tasks[task]), 0));
  return siding != lanes_.end() ? siding->second : lanes_[key];
}

bool Backlog::open_siding(const Run& run, std::uint32_t task) {
  if (sidings_ == kMostSidings) return false;
  const std::uint64_t key = combine(narrowed(lane_key(run, task), run.graph->tasks[task]), 0);
  if (!lanes_.try_emplace(key, Lane{.is_siding = true}).second) return false;
  ++sidings_;
  return true;
}

void Backlog::add(Run& run, std::uint32_t task) {
  if (!waits_for_a_pu(run, task)) return;
  if (run.thrift && consumes_results(run, task)) run.thrift->consuming.insert(task);
  const std::int64_t rank = run.thrift ? run.thrift->rank[task] : -run.windows[task].path_work.count();
  lane_of(run, task).entries.insert({run.id, rank, task, &run});
  if (steward_ != nullptr && steward_->takes(run, task, rank)) return;
  awake_ = true;
}

void Backlog::add_all(Run& run) {
  for (std::uint32_t task = 0; task < run.tasks.size(); ++task) add(run, task);
}

void Backlog::remove(const Run& run) {
  if (steward_ != nullptr) steward_->remove(run);
  constexpr std::int64_t kFirst = std::numeric_limits<std::int64_t>::min();
  for (auto& [key, lane] : lanes_) {
    lane.entries.erase(lane.entries.lower_bound({run.id, kFirst, 0}),
                       lane.entries.lower_bound({run.id + 1, kFirst, 0}));
  }
}

void Backlog::economise(Run& run) {
  if (run.thrift || run.graph->deadline) return;
  run.thrift = std::make_unique<Thrift>(Thrift{depth_first_ranks(*run.graph, run.consumers)});
  remove(run);
  add_all(run);
}

std::size_t Backlog::size() const {
  std::size_t size = 0;
  for (const auto& [key, lane] : lanes_) size += lane.entries.size();
  return size;
}

bool Backlog::is_waiting() const {
  return std::ranges::any_of(
      lanes_, [](const auto& entry) { return !entry.second.entries.empty() || entry.second.away; });
}

bool Backlog::has_sleepers() const { return steward_ != nullptr && steward_->has_sleepers(); }

bool Backlog::is_held_back(const Run& run, std::uint32_t task) const {
  if (run.detachment && journal_.congested()) return true;
  return run.thrift && run.result_bytes > context_.config.limits.result_bytes &&
         !run.thrift->consuming.empty() && !run.thrift->consuming.contains(task);
}

bool Backlog::can_never_run(Run& run, std::uint32_t task, std::span<const Candidate> candidates) const {
  return is_hopeless(candidates) && !has_sleepers() &&
         !waits_for_the_tree(run, task, context_.now, context_.config.limits.patience);
}

void Backlog::explain_wait(const Run& run, std::vector<Candidate>& candidates) const {
  for (Candidate candidate : run.passed_over) {
    // It bid, but nothing won.
    if (candidate.verdict == Verdict::slower && !candidate.pu.empty()) {
      candidate.verdict = Verdict::busy;
      candidate.detail = "is not free, or another will end it sooner";
    }
    candidates.push_back(std::move(candidate));
  }
  if (!run.passed_over.empty()) return;
  for (const auto& [key, lane] : lanes_) {
    const auto first = lane.entries.lower_bound({run.id, std::numeric_limits<std::int64_t>::min(), 0});
    if (first == lane.entries.end() || first->run_id != run.id) continue;
    candidates.push_back({.task = run.graph->tasks[first->task].id,
                          .node = context_.config.name,
                          .verdict = Verdict::busy,
                          .detail = "has other background tasks to place first"});
    return;
  }
}

void Backlog::wake(bool anywhere) {
  awake_ = awake_ || !lanes_.empty();
  if (!anywhere) return;
  for (auto& [key, lane] : lanes_) lane.next_survey = context_.now;
}

std::optional<std::pair<Run*, Refusal>> Backlog::place_ready() {
  if (!awake_) return std::nullopt;
  by_age_.clear();
  for (auto& [key, lane] : lanes_) {
    if (!lane.entries.empty()) by_age_.push_back(&lane);
  }
  std::ranges::sort(by_age_, std::less(),
                    [](const Lane* lane) -> const Entry& { return *lane->entries.begin(); });
  // If younger tasks took each PU that came free, one that needs several would never find them all free.
  bool gathering_pus = false;
  for (Lane* lane : by_age_) {
    const auto first = [&]() -> const Task& {
      return lane->entries.begin()->run->graph->tasks[lane->entries.begin()->task];
    };
    if (gathering_pus && intake_.could_run(first())) continue;
    if (auto refused = place_from(*lane)) return refused;
    if (!lane->entries.empty() && first().needs.cores > 1 && intake_.could_run(first())) gathering_pus = true;
  }
  awake_ = false;
  std::erase_if(lanes_, [&](const auto& entry) {
    const bool unused = entry.second.entries.empty() && !entry.second.away;
    sidings_ -= unused && entry.second.is_siding ? 1 : 0;
    return unused;
  });
  if (!lanes_.empty() && !next_survey_.pending()) {
    next_survey_.set(context_.timers, context_.now + kSurveyPeriod, [this] { wake(true); });
  }
  return std::nullopt;
}

std::optional<std::pair<Run*, Refusal>> Backlog::place_from(Lane& lane) {
  while (!lane.entries.empty()) {
    const std::uint32_t task = lane.entries.begin()->task;
    Run& run = *lane.entries.begin()->run;
    // A parent is to run again.
    if (!waits_for_a_pu(run, task)) {
      lane.entries.erase(lane.entries.begin());
      continue;
    }
    if (Lane* own = sidings_ == 0 ? &lane : &lane_of(run, task); own != &lane) {
      own->entries.insert(lane.entries.extract(lane.entries.begin()));
      continue;
    }
    if (is_held_back(run, task)) break;
    Offer offer = ledger_.offer_task(run, task);
    offer.queued_behind = static_cast<std::uint32_t>(lane.entries.size() - 1);
    const std::optional<Duration> round_trip = search_.nearest_peer(*offer.graph);

    if (round_trip && !stays_here(lane, offer, *round_trip)) {
      if (lane.away || context_.now < lane.next_survey) break;
      lane.entries.erase(lane.entries.begin());
      offer.mode = Offer::Mode::bid;
      send_away(lane, run, task, std::move(offer));
      continue;
    }
    const bool awaits_journal = run.detachment && !ledger_.may_repeat(run.graph->tasks[task]);
    offer.mode = awaits_journal ? Offer::Mode::hold : Offer::Mode::run;
    candidates_.clear();
    std::optional<Placement> placement = intake_.consider(offer, candidates_);
    if (!placement && can_never_run(run, task, candidates_))
      return std::pair(&run, Refusal{task, candidates_});
    if (!placement) {
      run.passed_over.swap(candidates_);
      const bool had_a_bid =
          std::ranges::any_of(run.passed_over, [](const Candidate& bid) { return !bid.pu.empty(); });
      if (had_a_bid || !open_siding(run, task)) break;
      continue;
    }
    lane.entries.erase(lane.entries.begin());
    record(run, candidates_);
    start(ledger_.open(run, task, offer), *std::move(placement));
  }
  return std::nullopt;
}

bool Backlog::stays_here(const Lane& lane, Offer& offer, Duration round_trip) {
  offer.mode = Offer::Mode::bid;
  candidates_.clear();
  const std::optional<Placement> bid = intake_.consider(offer, candidates_);
  const int round_trips = lane.away || offer.queued_behind > 0 ? kRoundTripsInCrowd : kRoundTripsAlone;
  return bid && bid->can_start &&
         offer.release + bid->promised - context_.now <= scaled(round_trip, round_trips);
}

void Backlog::send_away(Lane& lane, Run& run, std::uint32_t task, Offer&& offer) {
  lane.away = ledger_.open(run, task, offer).serial;
  context_.loopback.push(std::move(offer));
}

void Backlog::start(OwnedPart& part, Placement&& placement) {
  Run& run = *part.run;
  run.passed_over.clear();
  if (run.graph->tasks.size() == 1) run.report.predicted = placement.typical;
  ledger_.place(part, std::move(placement));
  ledger_.start(part, part.is_remote());
}

void Backlog::note_answered(const PartId& id) {
  for (auto& [key, lane] : lanes_) {
    if (lane.away != id.serial) continue;
    lane.away.reset();
    awake_ = true;
  }
}

std::optional<Refusal> Backlog::on_answer(OwnedPart& part, Answer&& answer) {
  Run& run = *part.run;
  const std::uint32_t task = *part.task;
  const bool was_survey = part.mode == Offer::Mode::bid;
  if (answer.placement && !was_survey) {
    record(run, answer.candidates);
    start(part, *std::move(answer.placement));
    return std::nullopt;
  }

  ledger_.close(part);
  run.may_have_run = run.may_have_run || answer.uncertain;
  if (!waits_for_a_pu(run, task)) return std::nullopt;
  if (was_survey && !answer.placement && can_never_run(run, task, answer.candidates))
    return Refusal{task, std::move(answer.candidates)};
  const Task& spec = run.graph->tasks[task];
  if (was_survey && !answer.placement) open_siding(run, task);
  Lane& lane = lane_of(run, task);
  if (!answer.placement || !answer.placement->can_start) {
    run.passed_over = std::move(answer.candidates);
    lane.next_survey = context_.now + kSurveyPeriod;
    add(run, task);
    return std::nullopt;
  }

  std::erase_if(answer.candidates,
                [&](const Candidate& candidate) { return candidate.node == answer.placement->node; });
  record(run, answer.candidates);
  Offer offer = ledger_.offer_task(run, task);
  offer.directed = std::move(answer.placement->route);
  if (!ledger_.may_repeat(spec)) offer.mode = Offer::Mode::hold;
  send_away(lane, run, task, std::move(offer));
  return std::nullopt;
}

}  // namespace canopy
