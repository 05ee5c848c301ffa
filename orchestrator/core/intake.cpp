#include "orchestrator/core/intake.h"

#include <algorithm>

#include "orchestrator/core/limiting.h"
#include "orchestrator/core/summary.h"

namespace canopy {
namespace {

// For the report to reach the client.
constexpr Duration kLongestReplyMargin = 500us;
// A link carries a little less than its bandwidth: there are headers, and gaps between transfers.
constexpr double kLinkWaitBound = 1.1;
constexpr std::size_t kMostTasksPaced = 64;

bool is_consistent(const Offer& offer) {
  const Graph& graph = *offer.graph;
  const bool one_task_if_background = graph.deadline || graph.tasks.size() == 1;

  return one_task_if_background && offer.inputs.size() == graph.inputs.size() && offer.slack_share >= 0 &&
         offer.slack_share <= 1 &&
         std::ranges::all_of(offer.inputs, [](const OfferedInput& input) { return input.size < 1ULL << 50; });
}

ByteCount returned_size(const Part& part) {
  ByteCount size = 0;
  for (const std::uint32_t task : part.graph().outputs) size += part.jobs[task].output_size;
  return size;
}

void plan_returns(Part& part) {
  const Graph& graph = part.graph();
  const Path& path = part.offer.path;
  const Duration deadline = graph.deadline.value_or(0ms);
  const Duration usual = std::clamp(path.usual_delay, 0ns, deadline / 4);
  const Duration delay =
      std::min(kLongestReplyMargin, deadline / 50) + std::clamp(path.jitter, usual, deadline / 4);
  part.reply_margin = delay - usual;
  for (Job& job : part.jobs) job.return_time = delay;
  const Duration transfer = transfer_time(returned_size(part), path.bandwidth);
  for (std::uint32_t slot = 0; slot < graph.outputs.size(); ++slot) {
    Job& job = part.jobs[graph.outputs[slot]];
    job.output_slot = slot;
    job.return_time += transfer;
  }
}

}  // namespace

Intake::Intake(Context& context, Schedule& schedule, Estimator& estimator, Timeline& timeline,
               Instances& instances, Store& store, Inbound& inbound, Host& host)
    : context_(context),
      schedule_(schedule),
      estimator_(estimator),
      instances_(instances),
      store_(store),
      inbound_(inbound),
      host_(host),
      admission_(context, schedule, estimator, timeline),
      binding_(context, schedule, estimator, timeline) {}

bool Intake::could_run(const Task& task) const {
  return estimator_.may_run_here(task, false) && !estimator_.obstacle(task, false);
}

std::unique_ptr<Part> Intake::draft(const Offer& offer, std::vector<Candidate>& candidates) {
  const Graph& graph = *offer.graph;
  const bool from_peer = !offer.way_back.empty();
  const auto decline = [&](const Task& task, Verdict verdict, std::string detail) {
    note(candidates, {task.id, context_.config.name, "", verdict, {}, {}, std::move(detail)});
    return nullptr;
  };
  auto order = execution_order(graph);
  if (!order || !is_consistent(offer) || host_.knows(offer.part)) {
    return decline({}, Verdict::unable, "was sent an offer that makes no sense");
  }
  if (!std::ranges::all_of(graph.tasks,
                           [&](const Task& task) { return estimator_.may_run_here(task, from_peer); })) {
    return nullptr;
  }
  for (const Task& task : graph.tasks) {
    if (auto obstacle = estimator_.obstacle(task, from_peer))
      return decline(task, Verdict::unable, *std::move(obstacle));
  }
  for (const Task& task : graph.tasks) {
    if (estimator_.is_drained_for(task))
      return decline(task, Verdict::busy, context_.draining ? "is draining" : "has drained the PUs for it");
  }
  // The size of what is yet to be produced is only a guess.
  const auto known_size = [](const OfferedInput& input) {
    return input.via == OfferedInput::Via::digest ? input.size : input.value.size();
  };
  if (auto passed =
          from_peer ? size_passed(context_.config.limits, graph, offer.inputs, known_size) : std::nullopt)
    return decline(graph.tasks[0], Verdict::unable, *std::move(passed));
  if (graph.deadline && schedule_.admitted().size() + graph.tasks.size() > context_.config.limits.tasks) {
    return decline(graph.tasks[0], Verdict::busy, "has as many admitted tasks as it can hold");
  }

  auto part = std::make_unique<Part>();
  part->offer = offer;
  part->admitted_at = std::max(context_.now, offer.release + offer.commit_at);
  part->committed = offer.mode == Offer::Mode::run;
  part->order = std::move(order).value();
  part->jobs.resize(graph.tasks.size());
  for (std::uint32_t index = 0; index < graph.tasks.size(); ++index) {
    part->jobs[index].part = part.get();
    part->jobs[index].index = index;
  }
  part->consumers = Consumers(graph);
  estimator_.describe(*part);
  std::set<std::uint64_t> stateful;
  for (Job& job : part->jobs) {
    if (!graph.deadline) job.instance = 0;
    if (job.instance == 0) continue;
    if (!stateful.insert(job.instance).second)
      return decline(job.task(), Verdict::unable, "was sent one task twice");
    if (!instances_.plan(job)) {
      return decline(job.task(), Verdict::busy, "has given this stateful task a later frame already");
    }
  }
  time_inputs(*part);
  plan_returns(*part);
  return part;
}

std::optional<Duration> Intake::least_time(const Offer& offer) {
  if (offer.graph->tasks.size() > kMostTasksPaced) return 0ns;
  std::vector<Candidate> verdicts;
  const std::unique_ptr<Part> part = draft(offer, verdicts);
  if (!part)
    return verdicts.empty() || verdicts[0].verdict == Verdict::unable ? std::nullopt : std::optional(0ns);
  // Its time depends on its share.
  if (RetrainingPool::takes(*part)) return 0ns;
  // Bids are ranked by the typical time, and deadlines admitted by the bound.
  const auto figure = offer.mode == Offer::Mode::bid ? &Estimate::typical : &Estimate::bound;
  return earliest_end(*offer.graph, [&](std::size_t task, Duration ready) {
    std::optional<Duration> least;
    for (const Option& option : estimator_.options(part->jobs[task], false))
      least = std::min(least.value_or(kForever), option.estimate.value_or(Estimate{}).*figure);
    // A PU that has yet to load it may be the fastest.
    return ready + (estimator_.passed_over() ? 0ns : least.value_or(0ns));
  });
}

// On this node's clock the owner's "now" is a round trip away; see Link::to_local.
void Intake::time_inputs(Part& part) {
  const Offer& offer = part.offer;
  const Instant reply_is_back = part.admitted_at + offer.path.round_trip;
  for (Job& job : part.jobs)
    job.usual_release = job.release = offer.mode == Offer::Mode::hold ? reply_is_back : context_.now;

  part.inputs.resize(offer.inputs.size());
  ByteCount crossing = 0;
  // What crosses a link is taken to come in one turn, from where the largest piece does.
  Traffic::Transfer turn{.ready = reply_is_back};
  ByteCount largest = 0;
  for (std::uint32_t slot = 0; slot < offer.inputs.size(); ++slot) {
    const OfferedInput& input = offer.inputs[slot];
    const Duration early = std::clamp(input.early, 0ns, std::max(input.ready, 0ns));
    Instant arrival = reply_is_back + input.ready;
    if (input.via == OfferedInput::Via::offer) {
      // Nobody has checked a digest that it carries, and workers keep values by theirs.
      const Value& value = input.value;
      part.inputs[slot] =
          value.known_digest() ? value.slice(0, value.size()).with_layout(value.layout()) : value;
      continue;
    }
    const bool by_digest = input.via == OfferedInput::Via::digest;
    if (const auto held = by_digest ? store_.find(input.digest) : std::nullopt;
        held && input.layout.describes(held->size())) {
      part.inputs[slot] = held->with_layout(input.layout);
      continue;
    }
    if (!by_digest && input.producer == context_.config.incarnation) {
      arrival = std::max(reply_is_back, part.admitted_at + input.ready);
    } else {
      const auto bandwidth = narrowest(offer.path.bandwidth, input.producer_bandwidth);
      crossing += input.size - (by_digest ? std::min(input.size, inbound_.received(input.digest)) : 0);
      if (!by_digest || !inbound_.is_fetching(input.digest)) turn.size += input.size;
      if (input.size >= largest) {
        largest = input.size;
        turn = {Traffic::Way::in, by_digest ? offer.part.owner : input.producer, turn.size, bandwidth,
                arrival - early};
      }
      arrival += transfer_time(crossing, bandwidth);
    }
    ++part.missing_inputs;
    for (const std::uint32_t consumer : part.consumers.of_input(slot)) {
      Job& job = part.jobs[consumer];
      job.release = std::max(job.release, arrival);
      job.usual_release = std::max(job.usual_release, arrival - early);
    }
  }
  if (crossing > 0) {
    // Background data goes last, and so takes no turn from others.
    if (part.is_background()) turn.size = 0;
    part.link_wait = host_.traffic().plan(part, turn);
    for (Job& job : part.jobs) {
      if (job.usual_release <= turn.ready) continue;
      job.release += scaled(part.link_wait, kLinkWaitBound);
      job.usual_release += part.link_wait;
    }
  }
  // A bid is followed by the offer itself.
  if (offer.mode == Offer::Mode::bid && part.is_background()) part.jobs[0].release += offer.path.round_trip;
}

bool Intake::plan_outputs(Part& part, Placement& placement, std::vector<Candidate>& candidates) {
  if (!part.is_remote() || part.graph().outputs.empty()) return true;
  const Offer& offer = part.offer;
  const auto end_of = [&](std::uint32_t task) { return part.jobs[task].end; };
  const Job& last = part.jobs[std::ranges::max(part.graph().outputs, {}, end_of)];
  const Duration wait = host_.traffic().plan(
      part, {Traffic::Way::out, offer.part.owner, returned_size(part), offer.path.bandwidth, last.end});
  part.wait += wait;
  if (placement.typical) *placement.typical += wait;
  const Instant end =
      last.end + last.return_time + scaled(wait, kLinkWaitBound) + scaled(part.wait, part.caution);
  if (wait == 0ns || end <= last.allowed) return true;
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return candidate.verdict <= Verdict::slower && candidate.node == context_.config.name;
  });
  note(candidates, {last.task().id, context_.config.name, "", Verdict::too_late, end - offer.release,
                    last.allowed - offer.release, "its output would wait for the link"});
  return false;
}

std::optional<Placement> Intake::admit(Part& part, std::vector<Candidate>& candidates) {
  const Offer& offer = part.offer;
  const auto has_pus = [&](const Job& job) {
    return estimator_.options(job, false).size() >= job.task().needs.cores;
  };
  std::optional<Placement> placement;
  if (!offer.warm_only || std::ranges::all_of(part.jobs, has_pus))
    placement = admission_.admit(part, candidates);
  if (placement && !plan_outputs(part, *placement, candidates)) placement.reset();
  estimator_.note_fallbacks(part, candidates);
  if (!placement && offer.warm_only) note_cold_pus(part, candidates);
  if (!placement || offer.mode == Offer::Mode::bid) prefetch(part);
  if (placement && offer.mode == Offer::Mode::bid) {
    // The winner is offered it directly, so the search does not count. An unknown time is hoped to be short,
    // or a faster node would never be found out.
    const Duration age = context_.now - offer.release;
    placement->promised =
        offer.path.round_trip + (placement->typical ? *placement->typical - age : part.wait);
    if (offer.graph->objective == Objective::energy) {
      Joules energy = 0;
      for (const Job& job : part.jobs) {
        for (const std::uint32_t pu : job.pus)
          energy += expected_energy(schedule_.meter(), pu, job.typical.value_or(0ns));
      }
      placement->promised = energy_rank(placement->promised, energy);
    }
  }
  return placement;
}

void Intake::note_cold_pus(const Part& part, std::vector<Candidate>& candidates) {
  for (const Job& job : part.jobs) {
    estimator_.options(job, false);
    if (const auto pu = estimator_.passed_over()) {
      note(candidates, {job.task().id, context_.config.name, schedule_.pus()[*pu].name, Verdict::cold});
    }
  }
}

// A model that takes longer to send than a frame may wait would otherwise never get here.
void Intake::prefetch(const Part& part) {
  for (std::size_t slot = 0; slot < part.inputs.size(); ++slot) {
    const OfferedInput& input = part.offer.inputs[slot];
    if (!part.inputs[slot] && input.via == OfferedInput::Via::digest &&
        input.size < context_.config.limits.cache_bytes &&
        (part.offer.stream != 0 || part.graph().inputs[slot].resident)) {
      inbound_.fetch(part.offer, input.digest, false);
    }
  }
}

std::optional<Placement> Intake::consider(const Offer& offer, std::vector<Candidate>& candidates) {
  std::unique_ptr<Part> part = draft(offer, candidates);
  if (!part) return std::nullopt;

  std::optional<Placement> placement;
  if (part->is_background()) {
    placement = RetrainingPool::takes(*part) ? host_.pool().bid(*part) : binding_.bid(*part);
    const bool declined = offer.mode != Offer::Mode::bid && !placement->can_start;
    const Verdict verdict = declined                         ? Verdict::busy
                            : offer.mode == Offer::Mode::bid ? Verdict::slower
                                                             : Verdict::chosen;
    note(candidates, {offer.graph->tasks[0].id,
                      context_.config.name,
                      schedule_.pus()[part->jobs[0].pus[0]].name,
                      verdict,
                      placement->typical,
                      {},
                      declined ? "is not free" : ""});
    if (declined) return std::nullopt;
  } else if (placement = admit(*part, candidates); !placement) {
    return std::nullopt;
  }

  placement->node = context_.config.name;
  placement->host = context_.config.incarnation;
  placement->way_back = offer.way_back;
  placement->path = offer.path;
  placement->output = part->jobs.back().output_size;
  if (offer.mode == Offer::Mode::bid) return placement;
  placement->pus.reserve(part->jobs.size());
  for (const Job& job : part->jobs) placement->pus.push_back(schedule_.pus()[job.pus[0]].name);
  host_.install(std::move(part));
  return placement;
}

}  // namespace canopy
