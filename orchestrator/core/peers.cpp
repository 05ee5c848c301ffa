#include "orchestrator/core/peers.h"

#include <algorithm>

namespace canopy {
namespace {

constexpr int kBeatsToSuspect = 4;
constexpr int kBeatsToLose = 15;
// A parent that is started together with its children must not lose them to a standby.
constexpr Duration kPatienceAtStart = 10s;
constexpr Duration kPatienceWithParent = kBeatsToLose * kHeartbeatPeriod;
constexpr Duration kPatienceWithLoop = 500ms;

std::string_view relation(PeerId id) { return id == kParent ? "parent" : "child"; }

}  // namespace

bool Peer::silent() const { return silent_beats >= kBeatsToSuspect; }

Peers::Peers(Context& context) : context_(context), leave_parent_at_(context.now + kPatienceAtStart) {
  const CoreConfig& config = context.config;
  if (config.parent.empty()) return;
  parents_ = config.standby;
  parents_.insert(parents_.begin(), config.parent);
  knock(5ms);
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
  const bool was_silent = peer->silent();
  peer->silent_beats = 0;
  peer->last_heard = context_.now;
  peer->pinged_at.reset();
  peer->overdue = false;
  if (was_silent) send_heartbeat(id, peer);
  return peer;
}

// Nodes that turn to each other at one moment form a loop before any can know. If they all broke it they
// would all try again, so the least name goes first.
bool Peers::closes_loop(PeerId id, const std::string& child) {
  const std::string& self = context_.config.name;
  Peer* peer = find(id);
  if (peer == nullptr) return is_within(child);
  const auto loop = std::ranges::find(lineage_, child);
  if (loop == lineage_.end()) {
    peer->in_loop_since.reset();
    return child == self;
  }
  if (!peer->in_loop_since) peer->in_loop_since = context_.now;
  return self < *std::min_element(loop, lineage_.end()) ||
         context_.now - *peer->in_loop_since > kPatienceWithLoop;
}

std::optional<std::string> Peers::reason_to_refuse(PeerId id, Incarnation incarnation,
                                                   const Heartbeat& heartbeat) {
  if (id == kParent) return std::nullopt;
  if (closes_loop(id, heartbeat.name)) {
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
    if (rival->second.incarnation != incarnation && !rival->second.silent()) {
      contenders_.try_emplace(id, context_.now);
      return nullptr;
    }
    lose(rival->first, "it connected again");
  }
  contenders_.erase(id);
  std::erase_if(lost_children_, [&](const NodeStatus& lost) { return lost.name == heartbeat.name; });
  Peer& peer = peers_[id] = Peer{id, heartbeat.name, incarnation, heartbeat.pid};
  summaries_changed = true;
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

  peer->link.declare(id == kParent ? context_.config.link : heartbeat.link);
  peer->link.observe(heartbeat, context_.now);
  peer->deaf = heartbeat.deaf;
  peer->wants_supply = heartbeat.wants_supply;
  if (context_.config.policy) peer->supply = std::move(heartbeat.supply);
  const bool had_time = context_.now - peer->told_at > peer->link.round_trip() + kHeartbeatPeriod / 2;
  if (heartbeat.edition_heard != peer->edition_told && had_time) {
    peer->edition_told = 0;
    summaries_changed = true;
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
  if (peer->link.warming_up() || !heartbeat.lag || heartbeat.wants_reply) send_heartbeat(id, peer);
}

void Peers::on_summary(Peer& sender, Summary&& summary) {
  sender.outlook.set_summary(std::move(summary));
  summaries_changed = true;
}

void Peers::on_load(Peer& sender, Load&& load) const {
  if (sender.id == kParent || !sender.link.measured()) return;
  load.at = std::min(sender.link.to_local(load.at), context_.now);
  sender.outlook.set_load(std::move(load));
}

void Peers::ping(Peer& peer) {
  if (peer.pinged_at) return;
  peer.pinged_at = context_.now;
  send_heartbeat(peer.id, &peer);
}

void Peers::declare_link(const LinkSpec& link) {
  context_.config.link = link;
  Peer* parent = find(kParent);
  if (parent == nullptr) return;
  parent->link.declare(link);
  send_heartbeat(kParent, parent);
}

void Peers::on_join_refused(const JoinRefused& refusal) {
  if (std::exchange(last_refusal_, refusal.reason) != refusal.reason) {
    context_.emit(Log{true, "the parent refuses this node: " + refusal.reason});
  }
  const Instant soon = context_.now + kHeartbeatPeriod;
  const Instant leave_at = peers_.contains(kParent) ? soon : std::min(leave_parent_at_, soon);
  lose(kParent, "it refuses this node");
  leave_parent_at_ = leave_at;
  changed_ = changed_ || !lineage_.empty();
  lineage_.clear();
}

void Peers::lose(PeerId id, std::string_view cause) {
  contenders_.erase(id);
  auto entry = peers_.extract(id);
  if (entry.empty()) return;
  const Peer& peer = newly_lost_.emplace_back(std::move(entry.mapped()));
  context_.emit(Log{!peer.asleep, fmt::format("lost its {} '{}': {}", relation(id), peer.name, cause)});
  if (id != kParent) {
    context_.emit(Drop{id});
    lost_children_.push_back({peer.name, context_.config.name, PeerState::lost});
    if (lost_children_.size() > context_.config.limits.children) lost_children_.pop_front();
  } else {
    leave_parent_at_ = context_.now;
  }
  summaries_changed = true;
}

void Peers::turn_to_next_parent() {
  parent_index_ = (parent_index_ + 1) % parents_.size();
  --parent_alias_;
  CoreConfig& config = context_.config;
  config.parent = parents_[parent_index_];
  leave_parent_at_ = context_.now + kPatienceWithParent + 8 * config.link.latency.value_or(0ns);
  context_.emit(Log{false, fmt::format("turns to '{}' as its parent", config.parent)});
  context_.emit(ChangeParent{parent_index_});
  knock(5ms);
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
  // What went by way of a lost parent is found by its token, so that must have been done.
  if (parents_.size() > 1 && context_.now >= leave_parent_at_ && !peers_.contains(kParent) &&
      newly_lost_.empty())
    turn_to_next_parent();
  if (!std::exchange(changed_, false)) return;
  if (!context_.config.parent.empty() && !peers_.contains(kParent)) send_heartbeat(kParent, nullptr);
  for (const auto& [id, peer] : peers_) send_heartbeat(id, &peer);
}

void Peers::leave() {
  for (const auto& [id, peer] : peers_) context_.send(id, Leaving{});
}

void Peers::send_heartbeat(PeerId id, const Peer* peer) {
  Heartbeat heartbeat{context_.config.name, context_.config.pid, context_.now};
  heartbeat.deaf = peer == nullptr || peer->silent();
  if (peer != nullptr) {
    heartbeat.lag = peer->link.lag_here();
    heartbeat.edition_heard = peer->outlook.summary().edition;
    heartbeat.wants_reply = peer->pinged_at.has_value();
  }
  if (id == kParent) {
    heartbeat.link = context_.config.link;
    if (peer != nullptr && peer->wants_supply && !context_.config.is_private) heartbeat.supply = supply();
  } else {
    heartbeat.lineage = lineage_;
    heartbeat.wants_supply = context_.config.policy.has_value();
    heartbeat.watching = watched_here_ || parent_watches();
  }
  context_.send(id, std::move(heartbeat));
}

void Peers::gather_kinds(const Summary& own) {
  Summary all = own;
  for (const auto& [id, peer] : peers_) merge_abilities(all, peer.outlook.summary());
  tree_kinds_.clear();
  for (const Ability& ability : all.abilities) {
    if (tree_kinds_.empty() || tree_kinds_.back().name != ability.kind.name)
      tree_kinds_.push_back(ability.kind);
    tree_kinds_.back().pure = tree_kinds_.back().pure && ability.kind.pure;
  }
}

bool Peers::is_within(std::string_view subtree) const {
  return subtree == context_.config.name || std::ranges::find(lineage_, subtree) != lineage_.end();
}

const KindTraits* Peers::find_kind(std::string_view name) const {
  const auto found = std::ranges::lower_bound(tree_kinds_, name, std::less(), &KindTraits::name);
  return found == tree_kinds_.end() || found->name != name ? nullptr : &*found;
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
    context_.loopback.push(std::move(message));
    return true;
  }
  Peer* peer = first_hop(route);
  if (peer == nullptr || trace.size() >= kLongestRoute) return false;
  if (std::holds_alternative<Done>(message)) peer->load_told.queues.clear();
  // What is released may be offered again at once, before the child can say that it has room.
  if (std::holds_alternative<Release>(message)) peer->outlook.set_load({});
  context_.emit(Send{peer->id,
                     {std::move(message), context_.config.incarnation, Route(route.begin(), route.end() - 1),
                      std::move(trace)}});
  return true;
}

}  // namespace canopy
