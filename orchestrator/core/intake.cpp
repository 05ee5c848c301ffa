#include "orchestrator/core/intake.h"

#include <algorithm>

namespace canopy {
namespace {

// For the report to reach the client.
constexpr Duration kLongestReplyMargin = 500us;

bool is_consistent(const Offer& offer) {
  const Graph& graph = *offer.graph;
  const bool one_task_if_background = graph.deadline || graph.tasks.size() == 1;
  const bool bids_are_background = offer.mode != Offer::Mode::bid || !graph.deadline;
  return one_task_if_background && bids_are_background && offer.inputs.size() == graph.inputs.size() &&
         offer.slack_share >= 0 && offer.slack_share <= 1 &&
         std::ranges::all_of(offer.inputs, [](const OfferedInput& input) { return input.size < 1ULL << 50; });
}

void plan_returns(Part& part) {
  const Graph& graph = part.graph();
  const Duration margin = std::min(kLongestReplyMargin, graph.deadline.value_or(0ms) / 50);
  ByteCount returned = 0;
  for (const std::uint32_t task : graph.outputs) returned += part.jobs[task].output_size;
  for (Job& job : part.jobs) job.return_time = margin;
  for (std::uint32_t slot = 0; slot < graph.outputs.size(); ++slot) {
    Job& job = part.jobs[graph.outputs[slot]];
    job.output_slot = slot;
    job.return_time = margin + transfer_time(returned, part.offer.path.bandwidth);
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

// On this node's clock the owner's "now" is a round trip away; see Link::to_local.
void Intake::time_inputs(Part& part) {
  const Offer& offer = part.offer;
  const Instant reply_is_back = part.admitted_at + offer.path.round_trip;
  for (Job& job : part.jobs) job.release = offer.mode == Offer::Mode::hold ? reply_is_back : context_.now;

  part.inputs.resize(offer.inputs.size());
  ByteCount crossing = 0;
  for (std::uint32_t slot = 0; slot < offer.inputs.size(); ++slot) {
    const OfferedInput& input = offer.inputs[slot];
    Instant arrival = reply_is_back + input.ready;
    if (input.via == OfferedInput::Via::offer) {
      part.inputs[slot] = input.value;
      continue;
    }
    if (input.via == OfferedInput::Via::digest) {
      if (const auto held = store_.find(input.digest); held && input.layout.describes(held->size())) {
        part.inputs[slot] = held->with_layout(input.layout);
        continue;
      }
      crossing += input.size - std::min(input.size, inbound_.received(input.digest));
      arrival += offer.path.backlog + transfer_time(crossing, offer.path.bandwidth);
    } else if (input.producer == context_.config.incarnation) {
      arrival = std::max(reply_is_back, part.admitted_at + input.ready);
    } else {
      crossing += input.size;
      arrival += offer.path.backlog +
                 transfer_time(crossing, narrowest(offer.path.bandwidth, input.producer_bandwidth));
    }
    ++part.missing_inputs;
    for (const std::uint32_t consumer : part.consumers.of_input(slot)) {
      part.jobs[consumer].release = std::max(part.jobs[consumer].release, arrival);
    }
  }
  // A bid is followed by the offer itself.
  if (offer.mode == Offer::Mode::bid) part.jobs[0].release += offer.path.round_trip;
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
    placement = binding_.bid(*part);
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
  } else {
    const auto has_pus = [&](const Job& job) {
      return estimator_.options(job, false).size() >= job.task().needs.cores;
    };
    if (!offer.warm_only || std::ranges::all_of(part->jobs, has_pus))
      placement = admission_.admit(*part, candidates);
    if (!placement) {
      if (offer.warm_only) note_cold_pus(*part, candidates);
      prefetch(*part);
      return std::nullopt;
    }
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
