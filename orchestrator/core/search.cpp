#include "orchestrator/core/search.h"

#include <algorithm>

namespace canopy {
namespace {

// An offer or its answer can be lost when a connection breaks and is made again.
constexpr Duration kAnswerPatience = 5s;
constexpr std::size_t kMostSearches = 100'000;

const Task* first_it_cannot_run(const Peer& peer, const Graph& graph) {
  const auto task = std::ranges::find_if(graph.tasks, [&](const Task& candidate) {
    return std::ranges::find(peer.kinds, candidate.kind, &KindTraits::name) == peer.kinds.end();
  });
  return task == graph.tasks.end() ? nullptr : &*task;
}

}  // namespace

void Search::begin(Offer&& offer) { start(std::move(offer), std::nullopt); }

void Search::on_offer(Peer& sender, Offer&& offer) {
  if (std::exchange(sender.last_offer, offer.part) == offer.part || searches_.contains(offer.part)) return;
  if (!sender.link.measured() || offer.graph->tasks.empty() || offer.way_back.size() >= kLongestRoute) {
    const Candidate verdict{"", context_.config.name,         "", Verdict::unreachable, {},
                            {}, "is not ready for this offer"};
    context_.send(sender.id, Answer{.part = offer.part, .candidates = {verdict}});
    return;
  }
  offer.release = sender.link.to_local(offer.release);
  offer.way_back.push_back(peers_.token(sender.id));
  start(std::move(offer), sender.id);
}

void Search::start(Offer&& offer, std::optional<PeerId> asker) {
  State state{std::move(offer), asker};
  state.answer.part = state.offer.part;
  const std::optional<Route>& directed = state.offer.directed;
  std::optional<Placement>& placement = state.answer.placement;
  if (!directed || directed->empty()) placement = intake_.consider(state.offer, state.answer.candidates);

  if (placement && state.offer.mode == Offer::Mode::bid) {
    if (state.offer.to_beat && placement->promised >= *state.offer.to_beat) {
      placement.reset();
    } else {
      state.offer.to_beat = placement->promised;
    }
  }
  if (!placement || state.offer.mode == Offer::Mode::bid) state.remaining = neighbours(state);
  if (ask_next(state)) {
    searches_.emplace(state.answer.part, std::move(state));
  } else {
    conclude(state);
  }
}

bool Search::may_cross_to(const Peer& peer, const Graph& graph, bool from_owner) const {
  const std::string& self = context_.config.name;
  const bool upward = peer.id == kParent;
  return std::ranges::none_of(graph.tasks, [&](const Task& task) {
    if ((task.stays_with_submitter && from_owner) || task.node == self || (upward && task.within == self))
      return true;
    if (task.node.empty() || task.node == peer.name) return false;
    // The pin names another neighbour, or an ancestor.
    const auto has_the_name = [&](const auto& entry) { return entry.second.name == task.node; };
    return std::ranges::any_of(peers_.all(), has_the_name) || (!upward && peers_.is_within(task.node));
  });
}

std::optional<Duration> Search::nearest_peer(const Graph& graph) const {
  std::optional<Duration> nearest;
  for (const auto& [id, peer] : peers_.all()) {
    if (!may_cross_to(peer, graph, true) || first_it_cannot_run(peer, graph) != nullptr) continue;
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
    if (id != state.asker && may_cross_to(peer, *state.offer.graph, !state.asker)) allowed.push_back(&peer);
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

bool Search::worth_asking(State& state, const Peer& peer) {
  const Offer& offer = state.offer;
  Candidate verdict{offer.graph->tasks[0].id, peer.name, "", Verdict::unreachable};
  const Duration earliest = context_.now - offer.release + peer.link.round_trip();
  if (const Task* task = first_it_cannot_run(peer, *offer.graph)) {
    verdict = {task->id,
               peer.name,
               "",
               Verdict::unable,
               {},
               {},
               fmt::format("knows no node that can run kind '{}'", task->kind)};
  } else if (!peer.takes_work()) {
    verdict.detail = peer.suspect() ? "is not answering" : "is still joining";
  } else if (searches_.size() >= kMostSearches) {
    verdict.verdict = Verdict::busy;
    verdict.detail = "was not asked, as too many searches are under way";
  } else if (earliest > offer.graph->deadline.value_or(offer.to_beat.value_or(kForever))) {
    verdict = {verdict.task,
               peer.name,
               "",
               offer.graph->deadline ? Verdict::too_late : Verdict::slower,
               earliest,
               offer.graph->deadline,
               "by the round trip alone"};
  } else {
    return true;
  }
  note(state.answer.candidates, std::move(verdict));
  return false;
}

bool Search::ask_next(State& state) {
  while (!state.remaining.empty()) {
    const Peer* peer = peers_.find(state.remaining.back());
    state.remaining.pop_back();
    if (peer == nullptr || !worth_asking(state, *peer)) continue;
    Offer offer = state.offer;
    const auto bandwidth = peer->link.bandwidth(context_.now);
    offer.path.round_trip += peer->link.round_trip();
    offer.path.bandwidth = narrowest(offer.path.bandwidth, bandwidth);
    offer.path.backlog += transfer_time(outbound_.backlog(peer->id), bandwidth);
    state.asked = peer->id;
    state.asked_at = context_.now;
    context_.send(peer->id, std::move(offer));
    return true;
  }
  return false;
}

void Search::on_answer(Peer& sender, Answer&& answer) {
  if (std::exchange(sender.last_answer, answer.part) == answer.part) return;
  if (answer.placement) answer.placement->route.push_back(peers_.token(sender.id));
  const auto entry = searches_.find(answer.part);
  if (entry == searches_.end() || entry->second.asked != sender.id) {
    // The search has moved on, and what was admitted there is not wanted.
    if (answer.placement) peers_.send_along(answer.placement->route, Release{answer.part});
    return;
  }
  State& state = entry->second;
  state.answer.uncertain = state.answer.uncertain || answer.uncertain;
  for (Candidate& candidate : answer.candidates) note(state.answer.candidates, std::move(candidate));
  if (answer.placement) {
    state.offer.to_beat = answer.placement->promised;
    state.answer.placement = std::move(answer.placement);
    if (state.offer.mode != Offer::Mode::bid) state.remaining.clear();
  }
  proceed(answer.part);
}

void Search::skip_silent_peers() {
  std::vector<PartId> stuck;
  for (auto& [id, state] : searches_) {
    const Peer* peer = peers_.find(state.asked);
    if (peer != nullptr && !peer->suspect() && context_.now - state.asked_at < kAnswerPatience) continue;
    note(state.answer.candidates, {state.offer.graph->tasks[0].id,
                                   peer != nullptr ? peer->name : "a neighbour of " + context_.config.name,
                                   "",
                                   Verdict::unreachable,
                                   {},
                                   {},
                                   "did not answer"});
    if (state.offer.mode == Offer::Mode::run) {
      // It may be running there under this id, so the owner must begin again under another.
      state.answer.uncertain = true;
      state.remaining.clear();
    }
    stuck.push_back(id);
  }
  for (const PartId& id : stuck) proceed(id);
}

void Search::proceed(const PartId& id) {
  State& state = searches_.at(id);
  if (!state.answer.uncertain && ask_next(state)) return;
  conclude(state);
  searches_.erase(id);
}

void Search::conclude(State& state) {
  if (!state.asker) {
    context_.loopback.emplace_back(std::move(state.answer));
  } else if (peers_.find(*state.asker) != nullptr) {
    context_.send(*state.asker, std::move(state.answer));
  }
}

}  // namespace canopy
