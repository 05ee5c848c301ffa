#include "orchestrator/core/ledger.h"

#include <algorithm>

namespace canopy {
namespace {

constexpr ByteCount kMostBytesInOffer = 4 * kLargestInlineValue;

OwnedPart*& slot_for(OwnedPart& part) {
  Run& run = *part.run;
  if (run.phase == Run::Phase::vetting) return run.inquiry;
  return part.task ? run.tasks[*part.task].part : run.whole;
}

// By its digest, if it has one.
OfferedInput offer_value(const Value& value) {
  if (const auto digest = value.known_digest()) {
    return {
        .via = OfferedInput::Via::digest, .digest = *digest, .layout = value.layout(), .size = value.size()};
  }
  return {.value = value, .size = value.size()};
}

}  // namespace

Offer Ledger::offer(const Run& run, std::shared_ptr<const Graph> graph) {
  Offer offer{.part = context_.new_id(), .graph = std::move(graph), .release = run.release};
  offer.expires = run.graph->deadline.value_or(kForever);
  offer.stream = run.stream;
  offer.frame = run.frame;
  offer.cadence = run.cadence;
  offer.run = run.id;
  offer.timed = run.timed;
  offer.warm_only = static_cast<bool>(run.on_cold);
  offer.inputs.reserve(offer.graph->inputs.size());
  return offer;
}

Offer Ledger::offer_whole(const Run& run) {
  Offer whole = offer(run, run.graph);
  whole.resumes = retries_left(run, context_.config.retries, std::nullopt, Mishap::crash);
  for (const Value& value : run.inputs) whole.inputs.push_back(offer_value(value));
  for (std::size_t slot = 0; run.ladder && slot < whole.inputs.size(); ++slot) {
    if (!run.ladder->is_read[slot]) whole.inputs[slot] = {};
  }
  return whole;
}

// The journal keeps a copy of each output that another task needs, unless that would let confined data out.
bool Ledger::returns_output(const Run& run, std::uint32_t task) const {
  const TaskProgress& progress = run.tasks[task];
  if (progress.output_slot) return !run.outputs_received[*progress.output_slot];
  const std::string& within = run.graph->tasks[task].within;
  return run.detachment && progress.unfinished_consumers > 0 && (within.empty() || peers_.is_within(within));
}

Offer Ledger::offer_task(const Run& run, std::uint32_t task) {
  Offer single = offer_afresh(run, task);
  const auto checkpoint = run.checkpoints.find(task);
  if (checkpoint == run.checkpoints.end()) return single;
  Graph graph = *single.graph;
  graph.tasks[0].after.push_back({Source::From::input, static_cast<std::uint32_t>(graph.inputs.size())});
  graph.inputs.emplace_back();
  single.graph = std::make_shared<const Graph>(std::move(graph));
  single.inputs.push_back(offer_value(checkpoint->second.state));
  single.resumed = checkpoint->second.left;
  return single;
}

Offer Ledger::offer_afresh(const Run& run, std::uint32_t task) {
  Offer single =
      offer(run, isolate(*run.graph, task, run.windows[task].latest_end, returns_output(run, task)));
  single.resumes = retries_left(run, context_.config.retries, task, Mishap::crash);
  ByteCount carried = 0;
  for (const Source& source : run.graph->tasks[task].after) {
    if (!source.is_task()) {
      single.inputs.push_back(offer_value(run.inputs[source.index]));
      continue;
    }
    const OwnedPart* parent = run.tasks[source.index].part;
    const Value* value = output_at_owner(run, source.index);
    if (value != nullptr && (value->empty() || (value->size() <= kLargestInlineValue && !run.confined &&
                                                carried < kMostBytesInOffer))) {
      carried += single.inputs.emplace_back(OfferedInput{.value = *value, .size = value->size()}).size;
    } else if (parent == nullptr && value != nullptr) {
      single.inputs.push_back({.via = OfferedInput::Via::delivery,
                               .size = value->size(),
                               .producer = context_.config.incarnation});
    } else if (parent == nullptr) {
      single.inputs.emplace_back();  // it is only being vetted
    } else {
      const Placement& placement = parent->placement;
      const Instant from = parent->state == OwnedPart::State::held ? parent->assumed_commit : context_.now;
      const Duration ready = parent->state == OwnedPart::State::done
                                 ? 0ns
                                 : std::max(run.release + placement.promised - from, 0ns);
      single.inputs.push_back({.via = OfferedInput::Via::delivery,
                               .size = placement.output,
                               .ready = ready,
                               .producer = placement.host,
                               .producer_bandwidth = placement.path.bandwidth,
                               .early = std::max(ready - parent->typical_lead.value_or(ready), 0ns)});
    }
  }
  return single;
}

OwnedPart& Ledger::open(Run& run, std::optional<std::uint32_t> task, const Offer& offer) {
  OwnedPart& part = parts_[offer.part.serial];
  part.serial = offer.part.serial;
  part.run = &run;
  part.task = task;
  part.mode = offer.mode;
  part.left_at_start = offer.resumed.value_or(1);
  part.outputs_missing = static_cast<std::uint32_t>(offer.graph->outputs.size());
  for (std::uint32_t slot = 0; slot < offer.inputs.size(); ++slot) {
    if (offer.inputs[slot].via == OfferedInput::Via::delivery) part.slots_to_deliver.push_back(slot);
  }
  slot_for(part) = &part;
  return part;
}

OwnedPart* Ledger::find(const PartId& id) {
  const auto found = parts_.find(id.serial);
  return id.owner != context_.config.incarnation || found == parts_.end() ? nullptr : &found->second;
}

PartId Ledger::renumber(OwnedPart& part) {
  auto entry = parts_.extract(part.serial);
  entry.key() = part.serial = context_.new_id().serial;
  parts_.insert(std::move(entry));
  return id(part);
}

void Ledger::place(OwnedPart& part, Placement&& placement) {
  part.placement = std::move(placement);
  part.placed_at = context_.now;
  part.assumed_commit = std::max(context_.now, part.run->release + part.run->holding.commit_at);
  part.state = OwnedPart::State::held;
  if (part.is_remote()) remote_parts_.insert(part.serial);
  if (Run& run = *part.run; run.detachment) {
    const std::vector<std::string>& pus = part.placement.pus;
    tell(run, {context_.now - run.release, RunEvent::Kind::placed, run.graph->tasks[*part.task].id,
               part.placement.node, run.report.tasks[*part.task].attempts + 1, pus.empty() ? "" : pus[0]});
  }
}

void Ledger::start(OwnedPart& part, bool output_leaves_node) {
  Run& run = *part.run;
  if (part.task && (part.is_remote() || run.detachment)) {
    bool& repeatable = run.tasks[*part.task].repeatable;
    repeatable = may_repeat(run.graph->tasks[*part.task]);
    if (run.detachment && !repeatable && part.mode == Offer::Mode::hold)
      return start_once_journalled(id(part), output_leaves_node);
  }
  commit(part, output_leaves_node);
  if (run.detachment) journal_.note_start(run, *part.task, run.report.tasks[*part.task]);
}

void Ledger::start_once_journalled(const PartId& id, bool output_leaves_node) {
  const OwnedPart* part = find(id);
  if (part == nullptr) return;
  TaskReport started = part->run->report.tasks[*part->task];
  started.node = part->placement.node;
  ++started.attempts;
  journal_.note_start(*part->run, *part->task, std::move(started), [=, this](bool stored) {
    if (!stored) return journal_.later([=, this] { start_once_journalled(id, output_leaves_node); });
    if (OwnedPart* held = find(id)) commit(*held, output_leaves_node);
  });
}

void Ledger::commit(OwnedPart& part, bool output_leaves_node) {
  Run& run = *part.run;
  run.may_have_run = true;
  part.state = OwnedPart::State::started;
  for_each_task(part, [&](std::uint32_t task, std::uint32_t position) {
    TaskReport& report = run.report.tasks[task];
    report.node = part.placement.node;
    if (position < part.placement.pus.size()) report.pu = std::move(part.placement.pus[position]);
    ++report.attempts;
  });
  part.placement.pus.clear();
  for (const std::uint32_t slot : part.slots_to_deliver) deliver(part, slot);
  if (part.mode == Offer::Mode::hold)
    peers_.send_along(part.placement.route, Commit{id(part), output_leaves_node});
  if (part.task && !run.fault.empty()) deliver_to_started_consumers(part);
  if (!run.detachment) return;
  run.detachment->unplaceable_since.erase(*part.task);
  tell(run, context_.now, RunEvent::Kind::started, part.task);
}

// They may have been waiting for an earlier attempt.
void Ledger::deliver_to_started_consumers(const OwnedPart& part) {
  const Run& run = *part.run;
  for (const std::uint32_t task : run.consumers.of_task(*part.task)) {
    const OwnedPart* consumer = run.tasks[task].part;
    if (consumer == nullptr || consumer->state != OwnedPart::State::started) continue;
    for (const std::uint32_t slot : consumer->slots_to_deliver) {
      if (run.graph->tasks[task].after[slot].index == *part.task) deliver(*consumer, slot);
    }
  }
}

bool Ledger::deliver(const OwnedPart& part, std::uint32_t slot) {
  const Run& run = *part.run;
  const std::uint32_t task = run.graph->tasks[*part.task].after[slot].index;
  const OwnedPart* parent = run.tasks[task].part;
  const Placement& to = part.placement;
  if (const Value* value = output_at_owner(run, task);
      value != nullptr && (parent == nullptr || !part.is_remote())) {
    outbound_.send_once(to.route, to.path, {.purpose = Chunk::For::input, .part = id(part), .slot = slot},
                        *value, run.windows[*part.task].latest_end.has_value());
    return true;
  }
  if (parent == nullptr || parent->state == OwnedPart::State::offered) return false;
  const Placement& from = parent->placement;
  const Path path{from.path.round_trip + to.path.round_trip,
                  narrowest(from.path.bandwidth, to.path.bandwidth)};
  peers_.send_along(from.route, Deliver{id(*parent), id(part), slot, route_between(from, to), path});
  return true;
}

void Ledger::recall(const OwnedPart& part) {
  peers_.send_along(part.placement.route, Probe{.part = id(part), .committed = true, .recall = true});
}

void Ledger::close(OwnedPart& part) {
  const std::uint64_t serial = part.serial;
  if (part.state != OwnedPart::State::offered) peers_.send_along(part.placement.route, Release{id(part)});
  if (part.is_remote()) remote_parts_.erase(serial);
  slot_for(part) = nullptr;
  parts_.erase(serial);
}

void Ledger::close_all(Run& run) {
  if (run.whole != nullptr) close(*run.whole);
  if (run.inquiry != nullptr) close(*run.inquiry);
  for (const TaskProgress& task : run.tasks) {
    if (task.part != nullptr) close(*task.part);
  }
}

void Ledger::close_holds(Run& run) {
  for (std::uint32_t task = 0; task < run.tasks.size(); ++task) {
    OwnedPart* part = run.tasks[task].part;
    if (part != nullptr && part->state < OwnedPart::State::started && run.windows[task].latest_end)
      close(*part);
  }
}

bool Ledger::may_repeat(const Task& task) const {
  return canopy::may_repeat(task, peers_.find_kind(task.kind));
}

void Ledger::probe() {
  for (const std::uint64_t serial : remote_parts_) {
    const OwnedPart& part = parts_.at(serial);
    if (context_.now - part.placed_at < kHeartbeatPeriod) continue;
    Probe probe{id(part), part.state >= OwnedPart::State::started, part.state == OwnedPart::State::done};
    const std::vector<bool>& received = part.run->outputs_received;
    const std::size_t outputs = !probe.heard_done || part.outputs_missing == 0 ? 0
                                : part.task                                    ? 1
                                                                               : received.size();
    for (std::uint32_t slot = 0; slot < outputs && probe.missing_outputs.size() < kMostAskedAgain; ++slot) {
      if (part.task || !received[slot]) probe.missing_outputs.push_back(slot);
    }
    peers_.send_along(part.placement.route, std::move(probe));
  }
}

std::vector<PartId> Ledger::parts_behind(PeerId peer) const {
  std::vector<PartId> behind;
  for (const std::uint64_t serial : remote_parts_) {
    const OwnedPart& part = parts_.at(serial);
    if (part.placement.route.back() == peers_.token(peer)) behind.push_back(id(part));
  }
  return behind;
}

}  // namespace canopy
