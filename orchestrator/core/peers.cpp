#include "orchestrator/core/peers.h"

#include <algorithm>

namespace canopy {
namespace {

constexpr int kBeatsToSuspect = 4;
constexpr int kBeatsToLose = 15;
constexpr std::size_t kMostKinds = 1024;

std::string_view relation(PeerId id) { return id == kParent ? "parent" : "child"; }

}  // namespace

bool Peer::suspect() const { return silent_beats >= kBeatsToSuspect; }

Peers::Peers(Context& context, std::vector<KindTraits> own_kinds)
    : context_(context), own_kinds_(std::move(own_kinds)) {
  count_kinds();
  if (!context.config.parent.empty()) knock(5ms);
}

// A heartbeat that is sent before the connection stands is lost, so the first few come quickly.
void Peers::knock(Duration pause) {
  if (pause >= kHeartbeatPeriod) return;
  knock_.set(context_.timers, context_.now + pause, [this, pause] {
    if (peers_.contains(kParent)) return;
    send_heartbeat(kParent, nullptr);
    knock(pause * 3 / 2);
  });
}

Peer* Peers::find(PeerId id) {
  const auto found = peers_.find(id);
  return found == peers_.end() ? nullptr : &found->second;
}

Peer* Peers::hear(PeerId id, Incarnation incarnation) {
  Peer* peer = find(id);
  if (peer == nullptr || peer->incarnation != incarnation) return nullptr;
  peer->silent_beats = 0;
  peer->last_heard = context_.now;
  return peer;
}

std::optional<std::string> Peers::reason_to_refuse(PeerId id, Incarnation incarnation,
                                                   const Heartbeat& heartbeat) {
  if (id == kParent) return std::nullopt;
  if (is_within(heartbeat.name)) {
    return fmt::format("'{}' is this node or one of its ancestors, so joining would close a loop",
                       heartbeat.name);
  }
  if (peers_.contains(id)) return std::nullopt;
  if (peers_.size() - peers_.count(kParent) >= context_.config.limits.children) {
    return fmt::format("it has {} children, which is the limit", context_.config.limits.children);
  }
  const auto contender = contenders_.find(id);
  const bool rival_lives =
      contender != contenders_.end() && std::ranges::any_of(peers_, [&](const auto& entry) {
        const Peer& rival = entry.second;
        return rival.name == heartbeat.name && rival.incarnation != incarnation &&
               rival.last_heard > contender->second + kHeartbeatPeriod;
      });
  if (rival_lives) return fmt::format("another node named '{}' is running", heartbeat.name);
  return std::nullopt;
}

Peer* Peers::join(PeerId id, Incarnation incarnation, const Heartbeat& heartbeat) {
  if (peers_.contains(id)) lose(id, "it restarted");
  const auto rival = std::ranges::find_if(peers_, [&](const auto& entry) {
    return entry.first != kParent && entry.second.name == heartbeat.name;
  });
  if (id != kParent && rival != peers_.end()) {
    // A restart and a second node of the same name look alike until the first falls silent or speaks again.
    if (rival->second.incarnation != incarnation && !rival->second.suspect()) {
      contenders_.try_emplace(id, context_.now);
      return nullptr;
    }
    lose(rival->first, "it connected again");
  }
  contenders_.erase(id);
  std::erase_if(lost_children_, [&](const NodeStatus& lost) { return lost.name == heartbeat.name; });
  Peer& peer = peers_[id] = Peer{id, heartbeat.name, incarnation, heartbeat.pid};
  peer.link.declare(id == kParent ? context_.config.link : heartbeat.link);
  peer.last_heard = context_.now;
  if (id == kParent) last_refusal_.clear();
  context_.emit(Log{false, fmt::format("joined by its {} '{}'", relation(id), peer.name)});
  return &peer;
}

void Peers::on_heartbeat(PeerId id, Incarnation incarnation, Heartbeat&& heartbeat) {
  if (auto reason = reason_to_refuse(id, incarnation, heartbeat)) {
    context_.send(id, JoinRefused{*reason});
    if (peers_.contains(id)) lose(id, *reason);
    return;
  }
  Peer* peer = hear(id, incarnation);
  if (peer == nullptr) peer = join(id, incarnation, heartbeat);
  if (peer == nullptr) return;

  peer->link.observe(heartbeat, context_.now);
  heartbeat.kinds.resize(std::min(heartbeat.kinds.size(), kMostKinds));
  if (peer->kinds != heartbeat.kinds) {
    peer->kinds = std::move(heartbeat.kinds);
    count_kinds();
  }
  if (id == kParent) {
    heartbeat.lineage.push_back(peer->name);
    // In a loop the lineage would grow for ever. The node that sees its child in it breaks the loop.
    const auto self = std::ranges::find(heartbeat.lineage, context_.config.name);
    if (self != heartbeat.lineage.end()) heartbeat.lineage.erase(heartbeat.lineage.begin(), self + 1);
    changed_ = changed_ || lineage_ != heartbeat.lineage || peer->watching != heartbeat.watching;
    lineage_ = std::move(heartbeat.lineage);
    peer->watching = heartbeat.watching;
  }
  // The other end may have forgotten this one, and be measuring afresh.
  if (peer->link.warming_up() || !heartbeat.lag) send_heartbeat(id, peer);
}

void Peers::on_join_refused(const JoinRefused& refusal) {
  if (std::exchange(last_refusal_, refusal.reason) != refusal.reason) {
    context_.emit(Log{true, "the parent refuses this node: " + refusal.reason});
  }
  lose(kParent, "it refuses this node");
}

void Peers::lose(PeerId id, std::string_view cause) {
  contenders_.erase(id);
  auto entry = peers_.extract(id);
  if (entry.empty()) return;
  const Peer& peer = newly_lost_.emplace_back(std::move(entry.mapped()));
  context_.emit(Log{true, fmt::format("lost its {} '{}': {}", relation(id), peer.name, cause)});
  if (id != kParent) {
    context_.emit(Drop{id});
    lost_children_.push_back({peer.name, context_.config.name, PeerState::lost});
    if (lost_children_.size() > context_.config.limits.children) lost_children_.pop_front();
  }
  count_kinds();
}

void Peers::beat() {
  std::vector<PeerId> silent;
  for (auto& [id, peer] : peers_) {
    if (++peer.silent_beats >= kBeatsToLose) silent.push_back(id);
  }
  for (const PeerId id : silent) lose(id, "it fell silent");
  std::erase_if(contenders_, [&](const auto& entry) { return context_.now - entry.second > 1min; });
  changed_ = true;
}

void Peers::flush() {
  if (!std::exchange(changed_, false)) return;
  if (!context_.config.parent.empty() && !peers_.contains(kParent)) send_heartbeat(kParent, nullptr);
  for (const auto& [id, peer] : peers_) send_heartbeat(id, &peer);
}

void Peers::leave() {
  for (const auto& [id, peer] : peers_) context_.send(id, Leaving{});
}

void Peers::send_heartbeat(PeerId id, const Peer* peer) {
  Heartbeat heartbeat{context_.config.name, context_.config.pid, context_.now};
  if (peer != nullptr) heartbeat.lag = peer->link.lag_here();
  if (id == kParent) {
    heartbeat.link = context_.config.link;
  } else {
    heartbeat.lineage = lineage_;
    heartbeat.watching = watched_here_ || parent_watches();
  }
  for (const auto& [name, kind] : tree_kinds_) {
    const bool only_there = kind.sides == 1 && peer != nullptr &&
                            std::ranges::find(peer->kinds, name, &KindTraits::name) != peer->kinds.end();
    if (!only_there && heartbeat.kinds.size() < kMostKinds) heartbeat.kinds.push_back(kind.traits);
  }
  context_.send(id, std::move(heartbeat));
}

void Peers::count_kinds() {
  const auto before = std::exchange(tree_kinds_, {});
  const auto count = [&](const std::vector<KindTraits>& kinds) {
    for (const KindTraits& traits : kinds) {
      TreeKind& kind = tree_kinds_.try_emplace(traits.name, TreeKind{traits}).first->second;
      kind.traits.pure = kind.traits.pure && traits.pure;
      ++kind.sides;
    }
  };
  count(own_kinds_);
  for (const auto& [id, peer] : peers_) count(peer.kinds);
  // Most children bring nothing new, and telling all the others of each would cost the square of their
  // number.
  changed_ =
      changed_ || !std::ranges::equal(before, tree_kinds_, [](const auto& was, const auto& is) {
        return was.second.traits == is.second.traits && (was.second.sides == 1) == (is.second.sides == 1);
      });
}

bool Peers::is_within(std::string_view subtree) const {
  return subtree == context_.config.name || std::ranges::find(lineage_, subtree) != lineage_.end();
}

std::vector<KindTraits> Peers::tree_kinds() const {
  std::vector<KindTraits> kinds;
  kinds.reserve(tree_kinds_.size());
  for (const auto& [name, kind] : tree_kinds_) kinds.push_back(kind.traits);
  return kinds;
}

const KindTraits* Peers::find_kind(std::string_view name) const {
  const auto found = tree_kinds_.find(name);
  return found == tree_kinds_.end() ? nullptr : &found->second.traits;
}

void Peers::set_watched_here(bool watched) {
  changed_ = std::exchange(watched_here_, watched) != watched || changed_;
}

bool Peers::parent_watches() const {
  const auto parent = peers_.find(kParent);
  return parent != peers_.end() && parent->second.watching;
}

bool Peers::send_along(const Route& route, Message&& message, Route trace) {
  if (route.empty()) {
    context_.loopback.push_back(std::move(message));
    return true;
  }
  const Peer* peer = first_hop(route);
  if (peer == nullptr || trace.size() >= kLongestRoute) return false;
  context_.emit(Send{peer->id,
                     {std::move(message), context_.config.incarnation, Route(route.begin(), route.end() - 1),
                      std::move(trace)}});
  return true;
}

}  // namespace canopy
