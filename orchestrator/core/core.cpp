#include "orchestrator/core/core.h"

#include <algorithm>

#include "orchestrator/core/clients.h"
#include "orchestrator/core/host.h"
#include "orchestrator/core/one_off_route.h"
#include "orchestrator/core/search.h"
#include "orchestrator/core/service.h"
#include "orchestrator/core/veil.h"

namespace canopy {
namespace {

constexpr std::uint64_t kEffortInOneGo = 50'000;
constexpr std::uint64_t kBeatsASecond = 1s / kHeartbeatPeriod;

template <class... Handlers>
struct Overloaded : Handlers... {
  using Handlers::operator()...;
};
template <class... Handlers>
Overloaded(Handlers...) -> Overloaded<Handlers...>;

// Leaves out the kinds that no PU is fit for.
CoreConfig with_usable_kinds(CoreConfig config) {
  const std::vector<ComponentId> pus = config.hardware.pus();
  std::erase_if(config.kinds, [&](const KindDescriptor& kind) {
    return std::ranges::none_of(pus, [&](ComponentId id) {
      const Component& pu = config.hardware.component(id);
      return std::ranges::find(kind.pu_classes, pu.kind) != kind.pu_classes.end();
    });
  });
  return config;
}

template <class... Types>
bool holds_any(const Message& message) {
  return (std::holds_alternative<Types>(message) || ...);
}

bool is_routed(const Message& message) {
  return holds_any<Commit, Release, Suspend, Probe, Lacking, Gone, Done, Deliver, Want, Chunk, Credit, Said>(
      message);
}

}  // namespace

struct Core::State {
  State(CoreConfig config, Predictor& predictor, Instant now)
      : context{with_usable_kinds(std::move(config)), now}, estimator(context, peers, schedule, predictor) {
    heartbeat.set(context.timers, now, [this] { beat(); });
    peers.supply = [this] {
      Supply supply = own_supply(context, schedule);
      supply.may_sleep = context.now - last_job_end > 2 * kHeartbeatPeriod && host.idle() && runs.idle() &&
                         streams.empty() && peers.all().size() == 1 && peers.sleepers.empty();
      return supply;
    };
  }

  Context context;
  Peers peers{context};
  Veil veil{peers};
  Store store{context.config.limits.cache_bytes};
  Inbound inbound{context, peers};
  Outbound outbound{context, peers};

  // As a host
  Schedule schedule{context};
  Estimator estimator;
  Timeline timeline{context, schedule};
  Instances instances{context};
  Host host{context, peers, schedule, estimator, timeline, instances, inbound, outbound};
  Intake intake{context, schedule, estimator, timeline, instances, store, inbound, host};
  Summaries summaries{context, peers, schedule};
  Service service{context, schedule, timeline, host, summaries};
  Search search{context, peers, summaries, intake, outbound};

  // As an owner
  Journal journal{context};
  Runs runs{context, peers, store, intake, search, outbound, journal};
  Streams streams{
      context,
      runs,
      instances,
      {[this](FrameReport&& frame, bool confined) { clients.publish(std::move(frame), confined); },
       [this](StreamEvent&& event) { clients.publish(std::move(event)); }}};
  Census census{context, peers, schedule};
  Clients clients{context, peers, runs, streams, census, journal};

  Timer heartbeat;
  Timer resumption;
  std::uint64_t beats = 0;
  Instant last_job_end;

  bool shut_down = false;

  void beat() {
    heartbeat.set(context.timers, context.now + kHeartbeatPeriod, [this] { beat(); });
    peers.beat();
    search.skip_silent_peers();
    schedule.beat();
    summaries.beat();
    census.beat();
    outbound.beat();
    if (Steward* steward = runs.steward()) steward->beat();
    if (++beats % kBeatsASecond != 0) return;
    inbound.beat();
    host.beat();
    runs.probe();
    clients.send_signs_of_life();
    clients.save_logs();
  }

  void on(Tick) {}
  void on(const Shelved& shelved) { streams.on_shelved(shelved); }

  void on(Advised&& advised) { runs.steward()->on(std::move(advised)); }
  void on(CommandEnded&& ended) { runs.steward()->on(ended); }

  void on(Calibrated&& calibrated) {
    context.config.calibration = std::move(calibrated.calibration);
    timeline.adopt_hardware();
  }

  void on(Wrote&& wrote) { host.on_wrote(std::move(wrote)); }

  void on(JournalReply&& reply) {
    const bool was_congested = journal.congested();
    journal.on_reply(std::move(reply));
    if (was_congested) runs.on_pu_freed();
  }

  void on(Reconfigured&& change) {
    if (change.link) peers.declare_link(*change.link);
    if (change.hardware) service.adopt(*std::move(change.hardware));
    if (change.unix_lead) context.config.unix_lead = *change.unix_lead;
    if (!change.stopped_streams.empty() || !change.started_streams.empty())
      streams.change(change.stopped_streams, std::move(change.started_streams), std::move(change.shelves));
  }

  void on(Finished&& finished) {
    last_job_end = context.now;
    host.on_finished(std::move(finished));
    runs.on_pu_freed();
  }

  void on(Closed closed) {
    peers.lose(closed.peer, "its connection closed");
    clients.on_closed(closed.peer);
  }

  void on(Shutdown) {
    streams.stop();
    clients.save_logs();
    runs.cancel_all(context.config.name + " is shutting down");
    host.release_all();
    settle();
    peers.leave();
    heartbeat.cancel();
    shut_down = true;
  }

  void on(Received&& received) {
    Envelope& envelope = received.envelope;
    if (context.config.is_private && received.role == PeerRole::parent) veil.on_way_in(envelope);
    // So that work can reach every node that a status shows.
    if (holds_any<StatusRequest, StatusReply>(envelope.message)) summaries.send_summaries();
    if (received.role == PeerRole::client) {
      if (const auto* drain = std::get_if<Drain>(&envelope.message))
        return service.on_drain(received.peer, *drain);
      clients.on_request(received.peer, std::move(envelope.message));
    } else if (auto* beat = std::get_if<Heartbeat>(&envelope.message)) {
      peers.on_heartbeat(received.peer, envelope.sender, std::move(*beat));
    } else if (const auto* refusal = std::get_if<JoinRefused>(&envelope.message)) {
      if (received.peer == kParent) peers.on_join_refused(*refusal);
    } else if (Peer* sender = peers.hear(received.peer, envelope.sender)) {
      if (is_routed(envelope.message)) {
        on_routed(*sender, std::move(envelope));
      } else {
        on_neighbour(*sender, std::move(envelope.message));
      }
    }
  }

  void on_neighbour(Peer& sender, Message&& message) {
    const bool from_parent = sender.id == kParent;
    std::visit(Overloaded{
                   [&](Offer& offer) { search.on_offer(sender, std::move(offer)); },
                   [&](Answer& answer) { search.on_answer(sender, std::move(answer)); },
                   [&](Summary& summary) { peers.on_summary(sender, std::move(summary)); },
                   [&](Load& load) { peers.on_load(sender, std::move(load)); },
                   [&](Leaving&) { peers.lose(sender.id, "it shut down"); },
                   [&](StatusReply& reply) { census.on_reply(sender.id, std::move(reply)); },
                   [&](StatusRequest& request) {
                     if (from_parent) census.on_request(kParent, request);
                   },
                   [&](FrameReport& frame) {
                     if (!from_parent) clients.publish(std::move(frame), false);
                   },
                   [&](StreamEvent& event) {
                     if (!from_parent) clients.publish(std::move(event));
                   },
                   [](auto&) {},
               },
               message);
  }

  void on_routed(Peer& sender, Envelope&& envelope) {
    if (std::holds_alternative<Done>(envelope.message)) sender.outlook.set_load({});
    Route& way_back = envelope.trace;
    way_back.push_back(peers.token(sender.id));
    if (!envelope.route.empty()) {
      const auto* probe = std::get_if<Probe>(&envelope.message);
      if (probe != nullptr && peers.first_hop(envelope.route) == nullptr) {
        peers.send_along(way_back, Gone{probe->part});
      } else {
        peers.send_along(envelope.route, std::move(envelope.message), std::move(way_back));
      }
    } else if (auto* chunk = std::get_if<Chunk>(&envelope.message)) {
      if (chunk->purpose == Chunk::For::cache) chunk->digest = name_along(way_back, chunk->digest);
      const bool wanted = is_wanted(*chunk);
      inbound.on_chunk(way_back, std::move(*chunk), wanted);
    } else {
      deliver(way_back, std::move(envelope.message));
    }
  }

  bool is_wanted(const Chunk& chunk) {
    if (chunk.purpose == Chunk::For::cache) return inbound.is_fetching(chunk.digest);
    if (chunk.purpose == Chunk::For::input) return host.awaits_input(chunk.part, chunk.slot);
    return runs.awaits_output(chunk.part, chunk.slot);
  }

  // A routed message that has arrived, or one from the loopback. Only the second can be an offer, an answer
  // or a chunk, and then the chunk is whole.
  void deliver(const Route& way_back, Message&& message) {
    std::visit(Overloaded{
                   [&](Offer& offer) { search.begin(std::move(offer)); },
                   [&](Answer& answer) { runs.on_answer(std::move(answer)); },
                   [&](Commit& commit) { host.on_commit(way_back, commit); },
                   [&](Release& release) { host.release(release.part); },
                   [&](Probe& probe) { host.on_probe(way_back, probe); },
                   [&](Suspend& suspend) { host.on_suspend(way_back, suspend); },
                   [&](Lacking& lacking) { runs.on_lacking(lacking); },
                   [&](Gone& gone) { runs.on_gone(gone.part); },
                   [&](Done& done) { runs.on_done(std::move(done)); },
                   [&](Said& said) { runs.on_said(std::move(said)); },
                   [&](Deliver& request) { host.on_deliver(way_back, std::move(request)); },
                   [&](Credit& credit) { outbound.on_credit(way_back, credit); },
                   [&](Chunk& whole) { on_whole_value(whole); },
                   [&](Want& want) {
                     if (const auto value = store.find_pinned(want.digest)) {
                       outbound.send_once(way_back, want.path,
                                          {.purpose = Chunk::For::cache, .digest = want.digest}, *value,
                                          want.urgent);
                     }
                   },
                   [](auto&) {},
               },
               message);
  }

  void on_whole_value(const Chunk& whole) {
    if (whole.purpose == Chunk::For::input) {
      host.on_input(whole);
    } else if (whole.purpose == Chunk::For::output) {
      runs.on_output(whole);
    } else {
      store.cache(whole.piece);
      host.on_cached(whole.piece);
    }
  }

  // Follows an event's consequences. What is left of a long chain of them waits for the next step, so that
  // heartbeats and timers are not held up.
  void settle() {
    const std::uint64_t effort_limit = timeline.effort() + kEffortInOneGo;
    for (const Peer& lost : peers.take_lost()) {
      search.skip_silent_peers();
      host.on_peer_lost(lost.id);
      runs.on_peer_lost(lost.id);
    }
    while (timeline.effort() < effort_limit) {
      if (context.loopback.empty()) runs.place_background_tasks();
      if (context.loopback.empty()) return;
      deliver({}, std::move(context.loopback.front()));
      context.loopback.pop();
    }
    resumption.set(context.timers, context.now + 50us, [] {});
  }
};

Core::Core(CoreConfig config, Predictor& predictor, Instant now)
    : state_(std::make_unique<State>(std::move(config), predictor, now)) {}

Core::~Core() = default;

void Core::step(Instant now, Event&& event, std::vector<Effect>& effects) {
  State& state = *state_;
  if (state.shut_down) return;
  state.context.now = now;
  state.context.effects = &effects;
  const std::size_t first_effect = effects.size();
  while (state.context.timers.fire_one(now)) state.settle();
  std::visit([&](auto& happening) { state.on(std::move(happening)); }, event);
  if (!state.shut_down) {
    state.settle();
    state.host.dispatch();
    state.peers.flush();
    state.summaries.flush();
  }
  if (state.context.config.is_private) state.veil.cover(std::span(effects).subspan(first_effect));
}

Instant Core::next_timer() const { return state_->shut_down ? kNever : state_->context.timers.next(); }

std::optional<RunId> Core::run_of(const PartId& part) const { return state_->runs.run_of(part); }

std::uint64_t Core::effort() const { return state_->timeline.effort(); }

Holdings Core::holdings() const {
  Holdings holdings{.journal_requests = state_->journal.unanswered(),
                    .timers = state_->context.timers.size(),
                    .transfers = state_->outbound.transfers()};
  state_->runs.count(holdings);
  state_->host.count(holdings);
  return holdings;
}

bool Core::idle() const {
  const State& state = *state_;
  return state.runs.idle() && state.host.idle() && state.search.idle() && state.outbound.idle() &&
         state.journal.unanswered() == 0;
}

}  // namespace canopy
