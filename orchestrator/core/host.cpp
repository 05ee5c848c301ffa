#include "orchestrator/core/host.h"

#include <algorithm>
#include <ranges>

#include "orchestrator/core/one_off_route.h"
#include "orchestrator/core/parts.h"

namespace canopy {
namespace {

// How long a part outlives the last word from its owner.
constexpr Duration kLease = 10s;
constexpr Duration kLeaseOfHold = 3s;
constexpr Duration kInputPatience = 1s;
// The most of a link that the checkpoints of one running task take.
constexpr double kLinkShareOfCheckpoints = 0.25;

// What a task says may quote confined data.
bool must_keep_quiet(const Job& job) { return job.part->is_remote() && !job.task().within.empty(); }

}  // namespace

Host::Host(Context& context, Peers& peers, Schedule& schedule, Estimator& estimator, Timeline& timeline,
           Instances& instances, Inbound& inbound, Outbound& outbound)
    : context_(context),
      peers_(peers),
      schedule_(schedule),
      estimator_(estimator),
      timeline_(timeline),
      instances_(instances),
      inbound_(inbound),
      outbound_(outbound) {}

Part* Host::find(const PartId& id) {
  const auto found = parts_.find(id);
  return found == parts_.end() || found->second->released ? nullptr : found->second.get();
}

Part* Host::find_or_report_gone(const Route& way_back, const PartId& id) {
  Part* part = find(id);
  if (part == nullptr) {
    peers_.send_along(way_back, Gone{id});
  } else {
    part->lease_renewed = context_.now;
  }
  return part;
}

bool Host::awaits_input(const PartId& id, std::uint32_t slot) {
  const Part* part = find(id);
  return part != nullptr && !part->ended && slot < part->inputs.size() && !part->inputs[slot] &&
         part->offer.inputs[slot].via == OfferedInput::Via::delivery;
}

void Host::install(std::unique_ptr<Part> admitted) {
  const PartId id = admitted->offer.part;
  Part& part = *(parts_[id] = std::move(admitted));
  const Offer& offer = part.offer;
  if (part.is_remote()) remote_parts_.insert(id);
  if (part.missing_inputs > 0) incomplete_parts_.insert(id);
  part.lease_renewed = context_.now;

  part.output_leaves_node = part.is_remote();
  part.unfinished = static_cast<std::uint32_t>(part.jobs.size());
  if (offer.expires < kForever) {
    part.expiry.set(context_.timers, offer.release + offer.expires, [this, &part] { expire(part); });
  }
  fetch_inputs(part);
  traffic_.book(part);

  for (const std::uint32_t index : part.order) {
    Job& job = part.jobs[index];
    job.missing = 1 + (job.earlier_frame != nullptr ? 1 : 0);
    for (const Source& source : job.task().after)
      job.missing += source.is_task() || !part.inputs[source.index] ? 1 : 0;
    job.unfinished_consumers = static_cast<std::uint32_t>(part.consumers.of_task(index).size());
    RetrainingPool::takes(part) ? pool_.add(job) : schedule_.add(job);
    if (!part.is_background()) estimator_.waits().queued(job.pus[0], std::max(job.work_ahead, part.wait));
    if (job.instance != 0) instances_.add(job);
  }
  if (!part.committed) return;
  for (const std::uint32_t index : part.order) satisfy(part.jobs[index]);
}

void Host::fetch_inputs(const Part& part) {
  for (std::size_t slot = 0; slot < part.inputs.size(); ++slot) {
    const OfferedInput& input = part.offer.inputs[slot];
    if (!part.inputs[slot] && input.via == OfferedInput::Via::digest)
      inbound_.fetch(part.offer, input.digest, !part.is_background());
  }
}

void Host::ask_again(const Part& part) {
  fetch_inputs(part);
  if (!part.committed || context_.now < part.admitted_at + kInputPatience) return;
  Lacking lacking{part.offer.part};
  for (std::uint32_t slot = 0; slot < part.inputs.size() && lacking.slots.size() < kMostAskedAgain; ++slot) {
    if (!part.inputs[slot] && part.offer.inputs[slot].via == OfferedInput::Via::delivery)
      lacking.slots.push_back(slot);
  }
  if (!lacking.slots.empty()) peers_.send_along(part.offer.way_back, std::move(lacking));
}

void Host::on_commit(const Route& way_back, const Commit& commit) {
  Part* part = find_or_report_gone(way_back, commit.part);
  if (part == nullptr || part->ended || std::exchange(part->committed, true)) return;
  part->output_leaves_node = commit.output_leaves_node;
  // The owner has allowed for the rest of its search.
  const Duration delay = part->commit_delay(context_.now);
  for (const std::uint32_t index : part->order) {
    Job& job = part->jobs[index];
    job.release += delay;
    job.end += delay;
    if (!part->is_background()) job.due = std::min(job.due + delay, job.allowed);
  }
  for (const std::uint32_t index : part->order) satisfy(part->jobs[index]);
}

void Host::on_probe(const Route& way_back, const Probe& probe) {
  // The owner has joined the tree anew, and nothing that the part sends can reach it.
  if (const Part* part = find(probe.part); part != nullptr && part->offer.way_back != way_back)
    release(probe.part);
  Part* part = find_or_report_gone(way_back, probe.part);
  if (part == nullptr) return;
  if (probe.committed) on_commit(way_back, {probe.part, true});
  if (part->done && !probe.heard_done) peers_.send_along(way_back, Done(*part->done));
  if (probe.recall && part->missing_inputs > 0) end(*part, Outcome::refused, "it was recalled");
  const std::vector<std::uint32_t>& outputs = part->graph().outputs;
  for (const std::uint32_t slot : probe.missing_outputs | std::views::take(kMostAskedAgain)) {
    if (slot >= outputs.size() || part->unfinished > 0) continue;
    outbound_.send_once(way_back, part->offer.path,
                        {.purpose = Chunk::For::output, .part = probe.part, .slot = slot},
                        part->jobs[outputs[slot]].output, !part->is_background());
  }
}

void Host::on_suspend(const Route& way_back, const Suspend& suspend) {
  Part* part = find_or_report_gone(way_back, suspend.part);
  if (part == nullptr || !part->is_background()) return;
  if (part->ended) return send_checkpoint(*part);
  if (std::exchange(part->suspending, true)) return;
  if (part->running > 0) return watchdog_.cancel(part->jobs[0]);
  end(*part, Outcome::refused, "it was suspended");
}

void Host::send_checkpoint(const Part& part) {
  if (!part.suspending || part.unfinished == 0 || part.jobs[0].output.empty()) return;
  outbound_.send_once(part.offer.way_back, part.offer.path,
                      {.purpose = Chunk::For::output, .part = part.offer.part, .slot = kCheckpointSlot},
                      part.jobs[0].output, false);
}

void Host::on_deliver(const Route& way_back, Deliver&& request) {
  Part* part = find_or_report_gone(way_back, request.part);
  if (part == nullptr) return;
  if (part->unfinished == 0) {
    deliver(*part, request);
  } else if (part->deliveries.size() < kMostTasks) {
    part->deliveries.try_emplace({request.consumer, request.slot}, std::move(request));
  }
}

void Host::deliver(const Part& part, const Deliver& request) {
  outbound_.send_once(request.route, request.path,
                      {.purpose = Chunk::For::input, .part = request.consumer, .slot = request.slot},
                      part.jobs.back().output, !part.is_background());
}

void Host::on_input(const Chunk& whole) {
  if (awaits_input(whole.part, whole.slot)) supply(*find(whole.part), whole.slot, whole.piece);
}

void Host::on_cached(const Value& value) {
  const Digest digest = *value.known_digest();
  for (const PartId& id : std::set(incomplete_parts_)) {
    Part& part = *parts_.at(id);
    for (std::uint32_t slot = 0; slot < part.inputs.size() && !part.ended; ++slot) {
      const OfferedInput& input = part.offer.inputs[slot];
      if (part.inputs[slot] || input.via != OfferedInput::Via::digest ||
          name_along(part.offer.way_back, input.digest) != digest)
        continue;
      if (input.layout.describes(value.size())) {
        supply(part, slot, value.with_layout(input.layout));
      } else {
        end(part, Outcome::failed, "an input does not fit its shape");
      }
    }
  }
}

void Host::supply(Part& part, std::uint32_t slot, const Value& value) {
  part.inputs[slot] = value;
  if (--part.missing_inputs == 0) incomplete_parts_.erase(part.offer.part);
  for (const std::uint32_t consumer : part.consumers.of_input(slot)) satisfy(part.jobs[consumer]);
}

void Host::satisfy(Job& job) {
  if (job.state == Job::State::planned && job.pool_id != 0 && --job.missing == 0) pool_.make_ready(job);
  if (job.state != Job::State::waiting || --job.missing > 0) return;
  if (job.lane == Job::Lane::deadline && job.release > context_.now && !timeline_.harmless_to_start(job)) {
    deferred_.push_back(&job);
    start_deferred();
    return;
  }
  job.release = context_.now;
  schedule_.make_ready(job);
}

void Host::start_deferred() {
  Instant next = kNever;
  std::erase_if(deferred_, [&](Job* job) {
    if (job->release <= context_.now) {
      schedule_.make_ready(*job);
      return true;
    }
    next = std::min(next, job->release);
    return false;
  });
  if (next != kNever) deferral_.set(context_.timers, next, [this] { start_deferred(); });
}

void Host::dispatch() {
  pool_.decide();
  while (Job* job = schedule_.start_next()) launch(*job);
  if (std::exchange(running_changed_, false)) timeline_.update_speeds();
}

void Host::launch(Job& job) {
  Part& part = *job.part;
  ++part.running;
  ++job.starts;
  running_changed_ = true;
  Launch launch{job.id, job.executor, {job.pus.begin() + 1, job.pus.end()}, part.offer.graph, job.index};
  launch.inputs.reserve(job.task().after.size());
  for (const Source& source : job.task().after) {
    launch.inputs.push_back(source.is_task() ? part.jobs[source.index].output : *part.inputs[source.index]);
  }
  launch.shape = job.shape;
  if (job.lane == Job::Lane::deadline) launch.due = job.priority;
  launch.instance = job.instance;
  if (job.instance != 0) {
    launch.frame = instances_.begin(job);
  } else if (part.offer.stream != 0) {
    launch.frame = FramePosition{part.offer.frame};
  }
  launch.output_leaves_node = part.output_leaves_node && job.unfinished_consumers == 0;
  launch.checkpoint = job.checkpoint;
  if (part.offer.resumed) {
    if (!launch.checkpoint) launch.checkpoint = launch.inputs.back();
    launch.inputs.pop_back();
  }
  if (job.pool_id != 0) pool_.equip(job, launch);
  context_.emit(std::move(launch));
  watchdog_.on_launch(job);
}

void Host::on_wrote(Wrote&& wrote) {
  const Job* job = schedule_.running(wrote.executor, wrote.job);
  if (job == nullptr) return;
  pass_on(*job, std::move(wrote.text));
  if (wrote.checkpoint) send_interim_checkpoint(*job, *wrote.checkpoint);
}

// So that the task can go on elsewhere if this node is lost.
void Host::send_interim_checkpoint(const Job& job, const Value& checkpoint) {
  Part& part = *job.part;
  const Offer& offer = part.offer;
  if (!part.is_remote() || !part.is_background() || part.ended || !job.kind->resumable ||
      !may_repeat(job.task(), job.kind) || must_keep_quiet(job) || context_.now < part.next_checkpoint ||
      checkpoint.size() > context_.config.limits.payload)
    return;
  part.next_checkpoint = context_.now + scaled(transfer_time(checkpoint.size(), offer.path.bandwidth),
                                               1 / kLinkShareOfCheckpoints);
  outbound_.send_once(offer.way_back, offer.path,
                      {.purpose = Chunk::For::output, .part = offer.part, .slot = kInterimCheckpointSlot},
                      checkpoint, false);
}

void Host::pass_on(const Job& job, std::string&& text) {
  const Part& part = *job.part;
  if (text.empty() || part.released || must_keep_quiet(job)) return;
  if (text.size() > kLongestSaid) text.erase(0, text.size() - kLongestSaid);
  peers_.send_along(part.offer.way_back, Said{part.offer.part, job.index, std::move(text)});
}

void Host::time_out(Job& job, const std::string& limit) {
  Part& part = *job.part;
  end(part, Outcome::failed,
      fmt::format("task '{}' timed out on {} after {}", job.task().id, part.host_name(context_.config),
                  limit),
      Mishap::timeout, job.index);
}

void Host::on_finished(Finished&& finished) {
  Job* const stopped = schedule_.stop(finished);
  if (stopped == nullptr) return;
  Job& job = *stopped;
  Part& part = *job.part;
  --part.running;
  running_changed_ = true;
  if (job.pool_id != 0) pool_.on_finished(job, finished);
  estimator_.learn(job, finished);
  context_.recorder.task_ended(job, schedule_.pus()[job.pus[0]], finished.status != Finished::Status::ok,
                               context_.now);

  watchdog_.on_finished(job);
  pass_on(job, std::move(finished.wrote));

  const bool crashed = finished.status == Finished::Status::crashed;
  const bool resumes = crashed && finished.checkpoint && !part.ended && !part.suspending &&
                       may_repeat(job.task(), job.kind) && job.starts <= part.offer.resumes &&
                       context_.now - part.offer.release < part.offer.expires;
  if (resumes) {
    job.checkpoint = std::move(finished.checkpoint);
    schedule_.make_ready(job);
    return;
  }
  retire(job);
  if (part.ended) {
    if (part.released && part.running == 0) parts_.erase(PartId(part.offer.part));
  } else if (part.suspending && finished.status != Finished::Status::ok) {
    if (finished.checkpoint && finished.checkpoint->size() <= context_.config.limits.payload)
      job.output = *finished.checkpoint;
    end(part, Outcome::refused, "it was suspended");
    send_checkpoint(part);
  } else if (finished.status != Finished::Status::ok) {
    if (must_keep_quiet(job)) {
      context_.emit(Log{true, fmt::format("task '{}' failed: {}", job.task().id, finished.error)});
      finished.error = "it has `within`, so the cause is only in its host's log";
    }
    end(part, Outcome::failed,
        fmt::format("task '{}' {} on {}: {}", job.task().id, crashed ? "crashed" : "failed",
                    part.host_name(context_.config), finished.error),
        crashed ? Mishap::crash : Mishap::none, job.index);
  } else if (finished.output.size() > context_.config.limits.payload) {
    end(part, Outcome::failed,
        fmt::format("the output of task '{}' is larger than the limit of {}", job.task().id,
                    format_size(context_.config.limits.payload)));
  } else {
    succeed(job, std::move(finished.output));
  }
}

void Host::retire(Job& job) {
  job.pool_id != 0 ? pool_.remove(job) : schedule_.remove(job);
  if (job.instance == 0) return;
  if (Job* next = instances_.remove(job)) satisfy(*next);
}

void Host::succeed(Job& job, Value&& output) {
  Part& part = *job.part;
  const Task& task = job.task();
  job.output = std::move(output);
  const Duration ended_at = context_.now - part.offer.release;
  if (task.deadline && ended_at > *task.deadline && part.missed.empty()) {
    part.missed = fmt::format("task '{}' ended at {}, past its deadline of {}", task.id,
                              format_duration(ended_at), format_duration(*task.deadline));
  }
  if (job.output_slot) {
    outbound_.send(part.offer.way_back, part.offer.path,
                   {.purpose = Chunk::For::output, .part = part.offer.part, .slot = *job.output_slot},
                   job.output, !part.is_background());
  }
  // What the owner may yet ask for stays until it releases the part.
  const auto free_if_spent = [&](Job& producer) {
    if (producer.unfinished_consumers == 0 && !producer.output_slot && part.jobs.size() > 1)
      producer.output = {};
  };
  for (const Source& source : task.after) {
    if (!source.is_task()) continue;
    --part.jobs[source.index].unfinished_consumers;
    free_if_spent(part.jobs[source.index]);
  }
  for (const std::uint32_t consumer : part.consumers.of_task(job.index)) satisfy(part.jobs[consumer]);
  free_if_spent(job);

  if (--part.unfinished > 0) return;

  for (const auto& [address, request] : std::exchange(part.deliveries, {})) deliver(part, request);
  end(part, Outcome::ok, "");
}

void Host::expire(Part& part) {
  // What is running may still finish, a little late; the owner decides how long to wait for it.
  if (part.running == part.unfinished) return;
  const auto waiting = std::ranges::find_if(part.order, [&](std::uint32_t index) {
    return part.jobs[index].state != Job::State::over && part.jobs[index].state != Job::State::running;
  });
  end(part, Outcome::late,
      fmt::format("task '{}' had not started on {} by the deadline", part.jobs[*waiting].task().id,
                  part.host_name(context_.config)));
}

void Host::end(Part& part, Outcome outcome, std::string reason, Mishap mishap, std::uint32_t culprit) {
  Done done{part.offer.part, outcome, std::move(reason)};
  done.mishap = mishap;
  done.culprit = culprit;
  done.energy = part.energy;
  done.suspended = part.suspending && outcome == Outcome::refused;
  done.starts.reserve(part.jobs.size());
  for (const Job& job : part.jobs) done.starts.push_back(job.starts);
  const Job& last = part.jobs.back();
  done.output = last.output.size();
  // A named output has just been sent.
  const bool worth_carrying =
      part.is_background() && part.graph().outputs.empty() && last.task().within.empty();
  if (done.output <= (worth_carrying ? kLargestInlineValue : 0)) done.value = last.output;
  done.missed = std::move(part.missed);
  done.timings = std::move(part.timings);
  if (part.is_remote()) part.done = done;
  peers_.send_along(part.offer.way_back, std::move(done));
  stop_jobs(part);
}

void Host::stop_jobs(Part& part) {
  if (std::exchange(part.ended, true)) return;
  part.expiry.cancel();
  part.inputs.assign(part.inputs.size(), Value());
  if (std::exchange(part.missing_inputs, 0) > 0) incomplete_parts_.erase(part.offer.part);
  if (part.unfinished == 0) return;
  traffic_.cancel(part);
  std::erase_if(deferred_, [&](const Job* job) { return job->part == &part; });
  for (Job& job : part.jobs) {
    if (job.state == Job::State::running) {
      watchdog_.cancel(job);
    } else if (job.state != Job::State::over) {
      retire(job);
    }
  }
}

void Host::release(const PartId& id) {
  Part* part = find(id);
  if (part == nullptr) return;
  if (const Offer& offer = part->offer; part->committed && !part->is_background()) {
    // A run's end releases its parts. One that did not wait is late for its own time, not for a queue's.
    const bool late = context_.now - offer.path.round_trip >= offer.release + offer.expires;
    if (!late || part->wait > 0ns) estimator_.waits().judged(*part, late);
  }
  stop_jobs(*part);
  part->released = true;
  if (part->is_remote()) remote_parts_.erase(id);
  if (part->running == 0) parts_.erase(id);
}

template <class Predicate>
void Host::release_remote_parts_if(Predicate&& predicate) {
  std::vector<PartId> doomed;
  std::ranges::copy_if(remote_parts_, std::back_inserter(doomed),
                       [&](const PartId& id) { return predicate(*parts_.at(id)); });
  for (const PartId& id : doomed) release(id);
}

void Host::on_peer_lost(PeerId peer) {
  release_remote_parts_if([&](const Part& part) { return part.offer.way_back.back() == peers_.token(peer); });
}

std::uint64_t Host::work_left() const {
  std::uint64_t left = 0;
  for (const auto& [id, part] : parts_) left += std::max(part->ended ? part->running : part->unfinished, 1U);
  return left;
}

void Host::count(Holdings& holdings) const {
  for (const auto& [id, part] : parts_) {
    holdings.hosted.push_back(id);
    for (const Job& job : part->jobs)
      holdings.hosted_jobs +=
          job.state == Job::State::over || job.state == Job::State::planned ? 0 : job.pus.size();
  }
  for (const PuQueue& pu : schedule_.pus())
    holdings.reserved_jobs += pu.deadline_jobs + pu.brief_jobs + pu.background_jobs;
}

void Host::release_all() {
  release_remote_parts_if([](const Part&) { return true; });
}

void Host::beat() {
  traffic_.forget_the_past();
  release_remote_parts_if([&](const Part& part) {
    return context_.now - part.lease_renewed > (part.committed ? kLease : kLeaseOfHold);
  });
  for (const PartId& id : incomplete_parts_) ask_again(*parts_.at(id));
}

}  // namespace canopy
