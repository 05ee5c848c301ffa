#include "orchestrator/core/search.h"

#include <algorithm>
#include <ranges>

#include "orchestrator/core/privacy.h"

namespace canopy {
namespace {

// An offer or its answer can be lost when a connection breaks and is made again.
constexpr Duration kAnswerPatience = 5s;
// With a deadline, a neighbour is pinged after this share of the time left, and has as long again to reply.
constexpr int kPatiencesInDeadline = 6;
constexpr Duration kLeastPatience = 5ms;
constexpr std::size_t kMostSearches = 100'000;
// Summaries cannot rank nodes for a kind whose time is learned, so a survey would otherwise visit them all.
constexpr std::uint32_t kMostRivals = 64;

void add_pace(Answer& answer, Pace pace, Duration round_trip) {
  pace = {std::clamp(pace.work, 0ns, kForever), std::clamp(pace.distance + round_trip, 0ns, kForever)};
  const Pace before = answer.pace.value_or(pace);
  answer.pace = {std::min(before.work, pace.work), std::min(before.distance, pace.distance)};
}

bool names(const Graph& graph, std::string Task::* pin, const std::string& name) {
  return std::ranges::find(graph.tasks, name, pin) != graph.tasks.end();
}

}  // namespace

void Search::begin(Offer&& offer) { start(std::move(offer), std::nullopt); }

void Search::on_offer(Peer& sender, Offer&& offer) {
  if (std::exchange(sender.last_offer, offer.part) == offer.part || searches_.contains(offer.part)) return;
  const CoreConfig& config = context_.config;
  const auto turn_away = [&](Verdict verdict, std::string detail) {
    const std::string task = offer.graph->tasks.empty() ? "" : offer.graph->tasks[0].id;
    const Candidate candidate{task, config.name, "", verdict, {}, {}, std::move(detail)};
    context_.send(sender.id, Answer{.part = offer.part, .candidates = {candidate}, .pace = Pace{}});
  };
  if (!sender.link.measured() || offer.graph->tasks.empty() || offer.way_back.size() >= kLongestRoute)
    return turn_away(Verdict::unreachable, "is not ready for this offer");
  if (const double rate = config.limits.peer_rate; !sender.offers.admits(offer, context_.now, rate))
    return turn_away(Verdict::busy,
                     fmt::format("has a rate limit of {} offers a second from one node", rate));
  offer.release = sender.link.to_local(offer.release);
  offer.way_back.push_back(peers_.token(sender.id));
  if (config.is_private && sender.id == kParent) {
    if (offer.alias.empty()) offer.alias = config.name;
    offer.warm_only = false;  // the owner could not name the PU to warm up
  }
  start(std::move(offer), sender.id);
}

void Search::start(Offer&& offer, std::optional<PeerId> asker) {
  Answer answer{offer.part};
  if (!offer.directed || offer.directed->empty())
    answer.placement = intake_.consider(offer, answer.candidates);
  const bool taken = answer.placement && offer.mode != Offer::Mode::bid;
  if (taken && !asker) return context_.loopback.push(std::move(answer));
  State state{std::move(offer), asker, {}, std::move(answer)};
  if (taken) return conclude(state);

  const std::optional<Route>& directed = state.offer.directed;
  std::optional<Placement>& placement = state.answer.placement;
  if (placement && state.offer.to_beat && placement->promised >= *state.offer.to_beat) placement.reset();
  if (placement) {
    state.offer.to_beat = placement->promised;
    state.offer.rival_can_start = placement->can_start;
  }
  const Graph& graph = *state.offer.graph;
  const std::string& self = context_.config.name;
  state.answer.pin_reached = names(graph, &Task::node, self) || names(graph, &Task::within, self);
  state.pinned =
      directed || std::ranges::any_of(graph.tasks, [](const Task& task) { return !task.node.empty(); });
  if (asker && !state.pinned) {
    if (const auto work = intake_.least_time(state.offer)) add_pace(state.answer, {*work}, 0ns);
  }
  state.remaining = neighbours(state);
  if (!state.remaining.empty()) state.pace_key = pace_key(state.offer);
  if (!ask_next(state)) return conclude(state);
  Waiting& waiting = searches_[state.answer.part];
  waiting.state = std::move(state);
  watch(waiting, context_.now + waiting.state.patience);
}

bool Search::may_cross_to(const Peer& peer, const Task& task, std::optional<PeerId> asker) const {
  const CoreConfig& config = context_.config;
  if ((task.stays_with_submitter && !asker) || task.node == config.name) return false;
  if (peer.id == kParent) {
    if (task.within == config.name) return false;
  } else {
    const bool seeks_subtree = !task.within.empty() && !peers_.is_within(task.within);
    // Whether a pin matched would tell those above what is below.
    if (config.is_private && asker == kParent && (seeks_subtree || !task.node.empty() || !task.pu.empty()))
      return false;
    const auto lacks = [&](const std::string& name) {
      return !config.plain_search && !may_hold_name(peer.outlook.summary(), name);
    };
    if (seeks_subtree && lacks(task.within)) return false;
    if (!task.node.empty() && (lacks(task.node) || peers_.is_within(task.node))) return false;
  }
  if (task.node.empty() || task.node == peer.name) return true;
  return std::ranges::none_of(peers_.all(),
                              [&](const auto& entry) { return entry.second.name == task.node; });
}

bool Search::may_cross_to(const Peer& peer, const Graph& graph, std::optional<PeerId> asker) const {
  return peer.id != asker &&
         std::ranges::all_of(graph.tasks, [&](const Task& task) { return may_cross_to(peer, task, asker); });
}

std::optional<Duration> Search::nearest_peer(const Graph& graph) const {
  std::optional<Duration> nearest;
  for (const auto& [id, peer] : peers_.all()) {
    if (!may_cross_to(peer, graph, std::nullopt) || peer.outlook.first_of_unknown_kind(graph) != nullptr)
      continue;
    nearest = std::min(nearest.value_or(kForever), peer.link.round_trip());
  }
  return nearest;
}

std::vector<PeerId> Search::neighbours(State& state) {
  if (std::optional<Route>& directed = state.offer.directed) {
    const Peer* next = peers_.first_hop(*directed);
    if (next == nullptr || next->id == state.asker) return {};
    directed->pop_back();
    return {next->id};
  }
  std::vector<const Peer*> allowed;
  for (const auto& [id, peer] : peers_.all()) {
    if (may_cross_to(peer, *state.offer.graph, state.asker)) allowed.push_back(&peer);
  }
  std::ranges::sort(allowed, std::greater(), [](const Peer* peer) {
    // A declared latency keeps the order steady, where measured ones would jitter.
    return std::tuple(peer->id == kParent,
                      peer->link.declared().latency.value_or(peer->link.round_trip() / 2), peer->id);
  });
  std::vector<PeerId> ids;
  ids.reserve(allowed.size());
  for (const Peer* peer : allowed) ids.push_back(peer->id);
  return ids;
}

Forecast Search::forecast(const State& state, const Peer& peer) const {
  if (context_.config.plain_search) return {};
  if (!state.pinned) return peer.outlook.forecast(state.offer, state.pace_key, context_.now);
  const Task* task = peer.outlook.first_of_unknown_kind(*state.offer.graph);
  return {task != nullptr ? Forecast::Lack::kind : Forecast::Lack::nothing, task};
}

std::optional<Candidate> Search::objection(const State& state, const Peer& peer,
                                           const Forecast& forecast) const {
  const Offer& offer = state.offer;
  const Graph& graph = *offer.graph;
  const auto skip = [&](Verdict verdict, std::string detail, std::optional<Duration> end = std::nullopt) {
    const Task& task = forecast.task != nullptr ? *forecast.task : graph.tasks[0];
    return Candidate{task.id,          peer.name, "", verdict, end, end ? graph.deadline : std::nullopt,
                     std::move(detail)};
  };
  if (forecast.hopeless()) return skip(Verdict::unable, forecast.describe());
  if (peer.asleep) return skip(Verdict::unreachable, "is asleep");
  if (!peer.takes_work())
    return skip(Verdict::unreachable,
                peer.silent() || peer.joined() ? "is not answering" : "is still joining");
  if (forecast.lack != Forecast::Lack::nothing) return skip(Verdict::busy, forecast.describe());
  if (searches_.size() >= kMostSearches)
    return skip(Verdict::busy, "was not asked, as too many searches are under way");

  const Duration beyond = peer.link.round_trip() + forecast.end;
  const Duration end = context_.now - offer.release + beyond;
  const char* basis = forecast.end > 0ns ? "at best, there or beyond it" : "by the round trip alone";
  if (end > graph.deadline.value_or(kForever)) return skip(Verdict::too_late, basis, end);
  if (!offer.to_beat || offer.mode != Offer::Mode::bid) return std::nullopt;
  // A bid for a deadline leaves out the time that the search has taken.
  const Duration bid = graph.deadline ? offer.path.round_trip + beyond : end;
  if (graph.objective != Objective::energy && bid >= *offer.to_beat) return skip(Verdict::slower, basis, end);
  if (offer.rivals_asked >= kMostRivals && (offer.rival_can_start || !forecast.has_free_pu) &&
      !context_.config.plain_search) {
    return skip(Verdict::busy, fmt::format("was not asked, as {} others had been", kMostRivals));
  }
  return std::nullopt;
}

bool Search::others_remain(const State& state) const {
  const Offer& offer = state.offer;
  return offer.others_remain || std::ranges::any_of(std::views::reverse(state.remaining), [&](PeerId id) {
           const Peer* peer = peers_.find(id);
           if (peer == nullptr || !peer->takes_work() || peer->overdue) return false;
           const Forecast best = forecast(state, *peer);
           const Duration end = context_.now - offer.release + peer->link.round_trip() + best.end;
           return best.lack == Forecast::Lack::nothing && end <= offer.graph->deadline.value_or(kForever);
         });
}

bool Search::ask_next(State& state) {
  while (!state.remaining.empty()) {
    const Peer* peer = peers_.find(state.remaining.back());
    state.remaining.pop_back();
    if (peer == nullptr) continue;
    // Or the offer would go on up, with the name, if that child does not answer.
    if (peer->id != kParent && names(*state.offer.graph, &Task::node, peer->name))
      state.answer.pin_reached = true;
    const Forecast best = forecast(state, *peer);
    std::optional<Candidate> verdict = objection(state, *peer, best);
    if (!verdict) {
      state.others_remain = state.offer.graph->deadline && !state.pinned && others_remain(state);
      if (!peer->overdue || !state.others_remain) {
        ask(state, *peer);
        return true;
      }
      verdict = {
          state.offer.graph->tasks[0].id, peer->name, "", Verdict::unreachable, {}, {}, "is not answering"};
    }
    if (!best.hopeless()) add_pace(state.answer, best.pace, peer->link.round_trip());
    note(state.answer.candidates, *std::move(verdict));
  }
  return false;
}

void Search::ask(State& state, const Peer& peer) {
  if (state.offer.to_beat) ++state.offer.rivals_asked;
  Offer offer = state.offer;
  const auto bandwidth = peer.link.bandwidth(context_.now);
  const Duration backlog = transfer_time(outbound_.backlog(peer.id), bandwidth);
  offer.path.round_trip += peer.link.round_trip();
  offer.path.usual_delay += peer.link.usual_delay();
  offer.path.jitter += peer.link.jitter();
  offer.path.bandwidth = narrowest(offer.path.bandwidth, bandwidth);
  offer.path.backlog += backlog;
  offer.others_remain = state.others_remain;
  if (context_.config.is_private && peer.id == kParent) offer.rivals_asked = 0;

  ByteCount carried = 0;
  for (const OfferedInput& input : offer.inputs) carried += input.value.size();
  const Duration usual =
      peer.link.round_trip() + peer.link.jitter() + backlog + transfer_time(carried, bandwidth);
  const Duration left = offer.release + offer.graph->deadline.value_or(0ns) - context_.now;
  state.patience =
      std::max(std::min(usual, kAnswerPatience) * 3 / 2 + kLeastPatience, left / kPatiencesInDeadline);
  state.asked = peer.id;
  state.asked_at = context_.now;
  context_.send(peer.id, std::move(offer));
}

void Search::watch(Waiting& waiting, Instant due) {
  if (!waiting.state.offer.graph->deadline) return;
  waiting.check.set(context_.timers, due, [this, &waiting, due] { check_on(waiting, due); });
}

// A neighbour that is asking others lives, and is left to watch those.
void Search::check_on(Waiting& waiting, Instant due) {
  State& state = waiting.state;
  const Instant now = context_.now;
  Peer* peer = peers_.find(state.asked);
  // If this node itself was held up, what it waits for may be in its socket.
  if (peer == nullptr || now - due > state.patience / 2) return watch(waiting, now + state.patience);

  const Instant deadline = state.offer.release + *state.offer.graph->deadline;
  const bool silent = peer->pinged_at && now - *peer->pinged_at >= state.patience;
  peer->overdue = peer->overdue || silent;
  if ((silent && (state.others_remain || now >= deadline)) || now >= deadline + 2 * state.patience) {
    give_up_on_peer(state);
    return proceed(state.answer.part);
  }
  if (now - peer->last_heard >= state.patience / 2) peers_.ping(*peer);
  watch(waiting, silent ? std::min(now + state.patience, deadline) : now + state.patience);
}

void Search::on_answer(Peer& sender, Answer&& answer) {
  if (std::exchange(sender.last_answer, answer.part) == answer.part) return;
  if (answer.load) peers_.on_load(sender, *std::move(answer.load));
  if (answer.placement) answer.placement->route.push_back(peers_.token(sender.id));
  const auto entry = searches_.find(answer.part);
  if (entry == searches_.end() || entry->second.state.asked != sender.id) {
    // The search has moved on, and what was admitted there is not wanted.
    if (answer.placement) peers_.send_along(answer.placement->route, Release{answer.part});
    return;
  }
  State& state = entry->second.state;
  state.answer.uncertain = state.answer.uncertain || answer.uncertain;
  state.answer.pin_reached = state.answer.pin_reached || answer.pin_reached;
  state.offer.rivals_asked = std::max(state.offer.rivals_asked, answer.rivals_asked);
  for (Candidate& candidate : answer.candidates) note(state.answer.candidates, std::move(candidate));
  if (answer.pace) {
    sender.outlook.set_pace(state.pace_key, *answer.pace, context_.now);
    add_pace(state.answer, *answer.pace, sender.link.round_trip());
  }
  if (answer.pin_reached || (answer.placement && state.offer.mode != Offer::Mode::bid))
    state.remaining.clear();
  if (answer.placement) {
    state.offer.to_beat = answer.placement->promised;
    state.offer.rival_can_start = answer.placement->can_start;
    state.answer.placement = std::move(answer.placement);
  }
  proceed(answer.part);
}

void Search::skip_silent_peers() {
  std::vector<PartId> stuck;
  for (auto& [id, waiting] : searches_) {
    const Peer* peer = peers_.find(waiting.state.asked);
    if (peer != nullptr && !peer->suspect() && context_.now - waiting.state.asked_at < kAnswerPatience)
      continue;
    give_up_on_peer(waiting.state);
    stuck.push_back(id);
  }
  for (const PartId& id : stuck) proceed(id);
}

void Search::give_up_on_peer(State& state) {
  const Peer* peer = peers_.find(state.asked);
  std::string name = peer != nullptr ? peer->name : "a neighbour of " + context_.config.name;
  note(state.answer.candidates,
       {state.offer.graph->tasks[0].id, std::move(name), "", Verdict::unreachable, {}, {}, "did not answer"});
  add_pace(state.answer, {}, 0ns);
  // It may be running there under this id, so the owner must begin again under another.
  if (state.offer.mode == Offer::Mode::run) state.answer.uncertain = true;
}

void Search::proceed(PartId id) {
  Waiting& waiting = searches_.at(id);
  State& state = waiting.state;
  if (!state.answer.uncertain && ask_next(state)) return watch(waiting, context_.now + state.patience);
  conclude(state);
  searches_.erase(id);
}

void Search::conclude(State& state) {
  Answer& answer = state.answer;
  if (!state.asker) {
    context_.loopback.push(std::move(answer));
    return;
  }
  if (peers_.find(*state.asker) == nullptr) return;
  // A pace is true of this side only if all of it was weighed.
  const bool cut_short = answer.uncertain || (answer.placement && state.offer.mode != Offer::Mode::bid);
  if (cut_short || state.pinned) answer.pace.reset();
  answer.rivals_asked = state.offer.rivals_asked;
  if (state.asker == kParent) {
    answer.load = summaries_.load_for_answer(!answer.placement || state.offer.mode == Offer::Mode::bid);
    if (context_.config.is_private) conceal(answer, context_.config.name);
  }
  context_.send(*state.asker, std::move(answer));
}

}  // namespace canopy
