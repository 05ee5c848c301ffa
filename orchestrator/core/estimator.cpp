#include "orchestrator/core/estimator.h"

#include <algorithm>
#include <bit>

#include "hwgraph/gpu_device.h"
#include "orchestrator/core/instances.h"
#include "predictors/retraining/profiler.h"

namespace canopy {
namespace {

constexpr std::size_t kMostRemembered = 4096;
constexpr std::uint32_t kRefusalsBeforeDoubt = 8;
constexpr Duration kStretchShelfLife = 2s;
constexpr Duration kFirstPatience = 1s;
constexpr Duration kPatienceInATree = 30s;
constexpr Duration kLongestPatience = 10min;
constexpr Duration kTimeToFallAsleep = 100us;
constexpr Duration kPauseAfterFailureOnGpu = 1min;

// The same for all PUs of one model.
bool class_suits(const PuQueue& pu, const Task& task, const KindDescriptor& kind) {
  // An exact kind's time is its work, so it cannot run on a class for which it has none.
  if (kind.time_is_exact && !task.time_by_class.empty() && !task.time_on(pu.pu_class)) return false;
  return (task.needs.pu_class.empty() || task.needs.pu_class == pu.pu_class) &&
         std::ranges::find(kind.pu_classes, pu.pu_class) != kind.pu_classes.end();
}

bool may_use(const PuQueue& pu, const Task& task) {
  return pu.has_executor && (task.pu.empty() || task.pu == pu.name) && (!pu.is_cuda || task.needs.cores <= 1);
}

bool suits(const PuQueue& pu, const Task& task, const KindDescriptor& kind) {
  return may_use(pu, task) && class_suits(pu, task, kind);
}

ByteCount room_for(const Task& task, const CoreConfig& config) {
  return task.evolution ? std::min(config.memory, config.retrainings.memory.value_or(config.memory))
                        : config.memory;
}

bool loads_something(const Job& job) { return job.kind->isolated || job.reads_resident_input(); }

// Every kind with code for a GPU runs in that GPU's worker.
bool loads_on(const PuQueue& pu, const Job& job) { return pu.is_cuda && !job.kind->time_is_exact; }

bool has_room(const PuQueue& pu, ByteCount gpu_memory) { return !pu.gpu_room || gpu_memory <= *pu.gpu_room; }

std::uint64_t lane_key(const Job& job) { return profile_key(job.key, job.part->is_background()); }

std::uint64_t output_key(const Job& job) { return combine(job.key, std::bit_width(job.input_size)); }

std::uint64_t stretch_key(const TaskShape& shape, const Schedule& schedule) {
  return combine(shape.key + schedule.pus()[shape.pu].model,
                 std::bit_width(static_cast<std::uint64_t>(shape.declared->count())));
}

// What is learned of an exact kind is how busy the machine is, and that is soon out of date.
bool is_stale(Duration age, const TaskShape& shape) { return age > kStretchShelfLife + *shape.declared; }

TaskShape loading_of(const TaskShape& shape) {
  return {.key = combine(shape.key, stable_hash("load")), .pu = shape.pu};
}

std::uint64_t part_key(const Part& part) {
  std::uint64_t key = 0;
  for (const Job& job : part.jobs) key = combine(key, job.key);
  return key;
}

}  // namespace

bool have_same_options(const Job& first, const Job& second) {
  const auto figures = [](const Job& job) {
    const Task& task = job.task();
    return std::tie(job.key, job.input_size, job.instance, task.time, task.time_by_class, task.params,
                    task.pu, task.needs.pu_class, task.needs.gpu_memory, task.operators, task.operations,
                    task.bytes_moved, task.memory_bandwidth, task.output);
  };
  return figures(first) == figures(second) && !first.task().evolution && !second.task().evolution;
}

const KindDescriptor* Estimator::find_kind(std::string_view name) const {
  const auto& kinds = context_.config.kinds;
  const auto found =
      std::ranges::find_if(kinds, [&](const KindDescriptor& kind) { return kind.name == name; });
  return found == kinds.end() ? nullptr : &*found;
}

ByteCount Estimator::memory_of(const Task& task, const KindDescriptor& kind) const {
  if (!task.evolution || !task.evolution->cost || task.needs.memory > 0)
    return task.needs.memory + kind.memory;
  const std::vector<PuQueue>& pus = schedule_.pus();
  const auto first = std::ranges::find_if(pus, [&](const PuQueue& pu) { return suits(pu, task, kind); });
  const RetrainingProfiler* learned = predictor_.retrainings(static_cast<std::uint32_t>(first - pus.begin()));
  const auto ask = [&](const RetrainingProfiler& profiler) {
    // The margin alone refuses nothing, or a guess would never be put to the test.
    const Evolution& evolution = *task.evolution;
    return std::max(profiler.memory(*evolution.cost, evolution.frames),
                    std::min(profiler.memory_to_reserve(*evolution.cost, evolution.frames),
                             room_for(task, context_.config)));
  };
  return kind.memory + (learned != nullptr ? ask(*learned) : ask(RetrainingProfiler()));
}

double Estimator::gain_of(const Job& job) const {
  const Evolution& evolution = *job.task().evolution;
  const RetrainingProfiler* profiler = evolution.cost ? predictor_.retrainings(job.pus[0]) : nullptr;
  return profiler != nullptr ? profiler->gain(*evolution.cost, evolution.frames).value_or(evolution.drop)
                             : evolution.drop;
}

bool Estimator::may_run_here(const Task& task, bool from_peer) const {
  return (task.node.empty() || task.node == context_.config.name) &&
         (task.within.empty() || peers_.is_within(task.within)) && !(task.stays_with_submitter && from_peer);
}

std::optional<std::string> Estimator::obstacle(const Task& task, bool from_peer) const {
  const std::vector<PuQueue>& pus = schedule_.pus();
  const auto lacks = [&](auto&& matches, std::string_view what) -> std::optional<std::string> {
    if (std::ranges::any_of(pus, [&](const PuQueue& pu) { return pu.has_executor && matches(pu); }))
      return std::nullopt;
    return fmt::format("has no {}{}", std::ranges::any_of(pus, matches) ? "executor for its " : "", what);
  };
  const KindDescriptor* kind = find_kind(task.kind);
  std::uint32_t suitable = 0;
  for (auto pu = pus.begin(); kind != nullptr && pu != pus.end() && suitable < task.needs.cores; ++pu)
    suitable += suits(*pu, task, *kind) ? 1 : 0;
  if (suitable == 0) {
    if (!task.needs.pu_class.empty()) {
      const auto of_class = [&](const PuQueue& pu) { return pu.pu_class == task.needs.pu_class; };
      if (auto reason = lacks(of_class, task.needs.pu_class)) return reason;
    }
    if (!task.pu.empty()) {
      const auto named = [&](const PuQueue& pu) { return pu.name == task.pu; };
      if (auto reason = lacks(named, fmt::format("PU '{}'", task.pu))) return reason;
    }
    if (auto reason = lacks([](const PuQueue&) { return true; }, "PUs")) return reason;
    return fmt::format("cannot run kind '{}'{}", task.kind, kind == nullptr ? "" : " on such a PU");
  }
  if (task.needs.cores > suitable)
    return fmt::format("has {} of the {} cores needed", suitable, task.needs.cores);
  const ByteCount room = room_for(task, context_.config);
  if (const ByteCount memory = memory_of(task, *kind); memory > room) {
    return fmt::format("has {} of the {} of memory needed{}", format_size(room), format_size(memory),
                       room < context_.config.memory ? ", by its `retrainings`" : "");
  }
  const ByteCount declared = gpu_memory_of(task, *kind);
  const ByteCount on_gpu = declared == 0 && task.evolution ? memory_of(task, *kind) : declared;
  if (on_gpu > 0 && std::ranges::none_of(pus, [&](const PuQueue& pu) {
        return suits(pu, task, *kind) && has_room(pu, on_gpu);
      })) {
    ByteCount most = 0;
    for (const PuQueue& pu : pus) most = std::max(most, suits(pu, task, *kind) ? *pu.gpu_room : 0);
    return fmt::format("has {} of the {} of GPU memory needed", format_size(most), format_size(on_gpu));
  }
  return kind->objection ? kind->objection(task, from_peer) : std::nullopt;
}

bool Estimator::is_drained_for(const Task& task) const {
  if (std::ranges::none_of(schedule_.pus(), &PuQueue::drained)) return false;
  const KindDescriptor& kind = *find_kind(task.kind);
  const auto serves = [&](const PuQueue& pu) { return !pu.drained && suits(pu, task, kind); };
  return std::ranges::count_if(schedule_.pus(), serves) < task.needs.cores;
}

void Estimator::describe(Part& part) const {
  for (const std::uint32_t index : part.order) {
    Job& job = part.jobs[index];
    const Task& task = job.task();
    const KindDescriptor& kind = *(job.kind = find_kind(task.kind));
    job.key = stable_hash(kind.profile_key ? kind.profile_key(task) : task.params, stable_hash(kind.name));
    if (!kind.profile_key) job.key = stable_hash(task.variant, job.key);
    job.key = combine(job.key, combine(kind.version, task.needs.cores));
    for (const Source& source : task.after) {
      if (part.offer.resumed && &source == &task.after.back()) break;
      if (source.is_task()) {
        job.input_size += part.jobs[source.index].output_size;
      } else if (const OfferedInput& input = part.offer.inputs[source.index];
                 part.graph().inputs[source.index].resident) {
        job.key =
            stable_hash({reinterpret_cast<const char*>(input.digest.data()), input.digest.size()}, job.key);
      } else {
        job.input_size += input.size;
      }
    }
    job.memory = memory_of(task, kind);
    job.output_size = task.output > 0 ? task.output : kind.output.value_or(0);
    if (job.output_size == 0 && !kind.time_is_exact) {
      if (const auto learned = output_sizes_.find(output_key(job)); learned != output_sizes_.end())
        job.output_size = learned->second;
    }
    if (kind.stateful && part.offer.stream != 0) job.instance = instance_of(task, part.offer.stream);
  }
  const auto deadline = static_cast<std::uint64_t>(part.graph().deadline.value_or(0ns).count());
  const auto confidence = std::bit_cast<std::uint64_t>(part.graph().confidence);
  part.sort = combine(combine(part_key(part), std::bit_width(deadline)), confidence);
  const auto first_time = static_cast<std::uint64_t>(part.jobs[0].task().time.value_or(0ns).count());
  part.sort = combine(part.sort, std::bit_width(first_time));
}

Option Estimator::estimate_on(std::uint32_t index, const Job& job, bool doubting) {
  const PuQueue& pu = schedule_.pus()[index];
  const Task& task = job.task();
  const bool exact = job.kind->time_is_exact;
  Option option{index,
                {lane_key(job), exact ? 0 : job.input_size,
                 fallbacks_.time_of(*job.kind, task, pu.pu_class, pu.operators), exact,
                 job.part->graph().confidence, index, job.key, &task}};
  if (exact && !option.shape.declared) option.shape.declared = Duration::zero();
  if (exact && (doubting || stretch_is_stale(option.shape))) {
    option.estimate = predictor_.predict({.declared = option.shape.declared,
                                          .declared_is_exact = true,
                                          .confidence = option.shape.confidence});
  } else if (!doubting) {
    option.estimate = predictor_.predict(option.shape);
  }
  return option;
}

std::span<const Option> Estimator::options(const Job& job, bool doubting) {
  const Task& task = job.task();
  const bool can_be_cold = loads_something(job);
  options_.clear();
  passed_over_.reset();
  std::optional<std::uint64_t> model;
  std::optional<Option> of_model;
  for (std::uint32_t index = 0; index < schedule_.pus().size(); ++index) {
    const PuQueue& pu = schedule_.pus()[index];
    if (pu.drained || !may_use(pu, task) || (pu.gpu_memory && is_passed_by(pu, job))) continue;
    if (model != pu.model) {
      model = pu.model;
      of_model.reset();
      if (class_suits(pu, task, *job.kind)) of_model = estimate_on(index, job, doubting);
    }
    if (!of_model) continue;
    const bool cold = (can_be_cold || loads_on(pu, job)) && !pu.warm.contains(of_model->shape.key);
    const bool promising = cold && pu.is_cuda && job.kind->isolated;
    if (cold && job.part->offer.warm_only && job.instance == 0) {
      if (!passed_over_ || (promising && !schedule_.pus()[*passed_over_].is_cuda)) passed_over_ = index;
      continue;
    }
    Option& option = options_.emplace_back(*of_model);
    option.pu = option.shape.pu = index;
    option.cold = cold;
    option.promising = promising;
    if (const auto load = cold ? predictor_.predict(loading_of(option.shape)) : std::nullopt)
      option.load_time = load->typical;
    if (doubting || !option.estimate) continue;
    option.slowness = slowness_.of(index);
    for (Duration* time : {&option.estimate->typical, &option.estimate->bound})
      *time = scaled(*time, option.slowness);
  }
  return options_;
}

void Estimator::note_fallbacks(const Part& part, std::vector<Candidate>& candidates) {
  for (const Task& task : part.graph().tasks) {
    if (task.operators.empty()) continue;
    for (Candidate& candidate : candidates) {
      if (candidate.verdict > Verdict::too_late || candidate.task != task.id ||
          candidate.node != context_.config.name)
        continue;
      const auto pu = std::ranges::find(schedule_.pus(), candidate.pu, &PuQueue::name);
      const double share = pu == schedule_.pus().end() ? 0 : fallbacks_.of(task, pu->operators).share;
      if (share == 0) continue;
      candidate.detail += fmt::format("{}{:.3g}% of its work falls back to the CPU",
                                      candidate.detail.empty() ? "" : "; ", 100 * share);
    }
  }
}

// If another PU can take the job, it is kept from a GPU that is too small, or from all if it has just failed
// to load on one.
bool Estimator::is_passed_by(const PuQueue& gpu, const Job& job) const {
  const auto failed = failed_to_load_on_gpu_.find(job.key);
  const bool failed_lately =
      failed != failed_to_load_on_gpu_.end() && context_.now - failed->second < kPauseAfterFailureOnGpu;
  const auto is_fit = [&](const PuQueue& pu) {
    return has_room(pu, gpu_memory_of(job)) && !(pu.is_cuda && failed_lately);
  };
  return !is_fit(gpu) && std::ranges::count_if(schedule_.pus(), [&](const PuQueue& pu) {
                           return is_fit(pu) && !pu.drained && suits(pu, job.task(), *job.kind);
                         }) >= job.task().needs.cores;
}

bool Estimator::stretch_is_stale(const TaskShape& shape) const {
  const auto seen = stretch_seen_.find(stretch_key(shape, schedule_));
  return seen == stretch_seen_.end() || is_stale(context_.now - seen->second, shape);
}

bool Estimator::is_asleep(std::uint32_t pu, Instant when) const {
  return when - schedule_.pus()[pu].idle_since > kTimeToFallAsleep;
}

Duration Estimator::wake_time(std::uint32_t pu) const {
  if (wake_times_.size() == 0 || schedule_.pus()[pu].deadline_jobs > 0 || !is_asleep(pu, context_.now))
    return {};
  return from_seconds(wake_times_.median());
}

void Estimator::learn_overheads(const Job& job, const Finished& finished) {
  const Duration overhead = std::max(context_.now - job.started - finished.elapsed, 0ns);
  if (job.cold) {
    predictor_.observe(loading_of(job.shape), overhead);
  } else if (is_asleep(job.pus[0], job.started)) {
    wake_times_.add(to_seconds(overhead));
  }
}

void Estimator::learn(const Job& job, const Finished& finished) {
  using Status = Finished::Status;
  PuQueue& pu = schedule_.pus()[job.pus[0]];
  if (pu.is_cuda && !pu.warm.contains(lane_key(job)) &&
      (finished.status == Status::failed || finished.status == Status::crashed)) {
    with_room(failed_to_load_on_gpu_, kMostRemembered)[job.key] = context_.now;
  }
  // A GPU's worker outlives a slot that is given up.
  const bool lost_worker =
      finished.status == Status::crashed ||
      (pu.is_cuda ? finished.error.starts_with(kGpuFault) : finished.status == Status::killed);
  if (lost_worker || pu.warm.size() > kMostRemembered) {
    pu.warm.clear();
  } else if (finished.status != Status::failed && finished.status != Status::killed &&
             (loads_something(job) || loads_on(pu, job))) {
    pu.warm.insert(lane_key(job));
  }

  const bool on_deadline = job.lane == Job::Lane::deadline;
  if (on_deadline && finished.status == Status::ok) learn_overheads(job, finished);
  if (job.lane != Job::Lane::background) pu.idle_since = context_.now;

  // Such a kind holds its PUs for at most its time, as a calibration does, and shows nothing of their speed.
  if (job.kind->time_is_exact && !job.kind->pure) return;

  if (job.part->offer.resumed || job.checkpoint) return;
  if (const auto& evolution = job.task().evolution; finished.training && evolution && evolution->cost) {
    if (finished.status != Status::ok) return;
    // One that gave up before it trained, as on bad labels, says nothing of what training takes.
    if (evolution->cost->most_held_out > 0 && finished.training->accuracies.size() < 2) return;
    if (RetrainingProfiler* profiler = predictor_.retrainings(job.pus[0]))
      profiler->observe(*evolution->cost, evolution->frames, *finished.training);
  }
  Duration alone = finished.elapsed;
  if (job.lane == Job::Lane::background) {
    alone = std::max(alone - (pu.busy_until(context_.now) - job.pu_busy_at_start), alone / 100);
  }
  if (const Duration wall = context_.now - job.started; job.contends && wall > Duration::zero()) {
    // An exact kind burns its time however loaded the memory is said to be.
    if (job.kind->time_is_exact) return;
    alone = scaled(alone, to_seconds(job.progress(context_.now)) / to_seconds(wall));
  }
  // A job that was given up still shows that it takes at least this long.
  const bool overran = job.part->ended && job.pool_id == 0 && finished.status != Status::failed &&
                       finished.status != Status::crashed && alone > job.bound;
  if (finished.status == Status::ok || overran) {
    if (job.kind->time_is_exact) {
      const auto [seen, is_new] =
          with_room(stretch_seen_, kMostRemembered).try_emplace(stretch_key(job.shape, schedule_));
      if (is_new || is_stale(context_.now - seen->second, job.shape)) predictor_.doubt(job.shape);
      seen->second = context_.now;
    }
    if (on_deadline && job.typical && !job.cold)
      slowness_.observe(job.pus[0], scaled(*job.typical, 1 / job.slowness), alone);
    predictor_.observe(job.shape, scaled(alone, 1 / job.slowness));
  }

  if (finished.status == Status::ok && !job.kind->time_is_exact && !job.kind->output) {
    with_room(output_sizes_, kMostRemembered)[output_key(job)] = finished.output.size();
    predictor_.observe_output(job.shape, finished.output.size());
  }
}

bool Estimator::time_to_doubt(const Part& part, bool test_may_be_late) {
  Refusals& refusals = with_room(refusals_, kMostRemembered)
                           .try_emplace(part_key(part), Refusals{context_.now, kFirstPatience})
                           .first->second;
  if (++refusals.count < kRefusalsBeforeDoubt || context_.now - refusals.since < refusals.patience)
    return false;
  // Another node may be serving these runs. A test then spends a quarter of the misses that they allow.
  if (test_may_be_late && !peers_.all().empty() && refusals.count < 4 / (1 - part.graph().confidence) &&
      context_.now - refusals.since < kPatienceInATree)
    return false;
  // Each test of an estimate that was right makes a run late, so they become rare.
  refusals = {context_.now, std::min(refusals.patience * 4, kLongestPatience), 0, true};
  for (const Job& job : part.jobs) output_sizes_.erase(output_key(job));
  return true;
}

void Estimator::admitted(const Part& part, bool doubting) {
  if (refusals_.empty()) return;
  if (doubting) {
    for (const Job& job : part.jobs) predictor_.doubt(job.shape);
  }
  const auto entry = refusals_.find(part_key(part));
  if (entry != refusals_.end() && !std::exchange(entry->second.testing, false)) refusals_.erase(entry);
}

}  // namespace canopy
