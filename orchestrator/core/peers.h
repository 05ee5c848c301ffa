#pragma once

#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "orchestrator/core/context.h"
#include "orchestrator/core/link.h"

namespace canopy {

inline constexpr Duration kHeartbeatPeriod = 200ms;

struct Peer {
  PeerId id = 0;
  std::string name;
  Incarnation incarnation = 0;
  std::int32_t pid = 0;
  Link link;
  std::vector<KindTraits> kinds;  // on its side of the link
  bool watching = false;
  // Counted in this node's own beats, so that a pause of this node condemns no peer.
  int silent_beats = 0;
  Instant last_heard;
  // A link keeps its order, so a message that it repeats comes straight after the original.
  PartId last_offer;
  PartId last_answer;

  bool suspect() const;
  bool takes_work() const { return link.measured() && !suspect(); }
};

// The parent and the children: who they are, whether they live, and how to reach what lies beyond them.
class Peers {
 public:
  Peers(Context& context, std::vector<KindTraits> own_kinds);

  // Notes a sign of life. Null if the sender has not joined, or is another incarnation than the one that did.
  Peer* hear(PeerId id, Incarnation incarnation);
  void on_heartbeat(PeerId id, Incarnation incarnation, Heartbeat&& heartbeat);
  void on_join_refused(const JoinRefused& refusal);
  void lose(PeerId id, std::string_view cause);
  void beat();
  // Sends heartbeats at once if what they say has changed.
  void flush();
  void leave();
  // Peers lost since the last call.
  std::vector<Peer> take_lost() { return std::exchange(newly_lost_, {}); }

  Peer* find(PeerId id);
  const std::map<PeerId, Peer>& all() const { return peers_; }
  const std::deque<NodeStatus>& lost_children() const { return lost_children_; }
  // This node's ancestors as last heard, root first.
  const std::vector<std::string>& lineage() const { return lineage_; }
  bool is_within(std::string_view subtree) const;

  // What can run anywhere in the tree.
  std::vector<KindTraits> tree_kinds() const;
  const KindTraits* find_kind(std::string_view name) const;

  void set_watched_here(bool watched);
  bool parent_watches() const;

  // Salted, so that a route through an earlier incarnation of this node leads nowhere.
  std::uint32_t token(PeerId id) const {
    return id ^ static_cast<std::uint32_t>(context_.config.incarnation);
  }
  // Null if the route is empty or its first hop is gone.
  Peer* first_hop(const Route& route) { return route.empty() ? nullptr : find(token(route.back())); }
  // An empty route leads to this node. Returns false if the first hop is gone.
  bool send_along(const Route& route, Message&& message, Route trace = {});

 private:
  struct TreeKind {
    KindTraits traits;
    std::size_t sides = 0;  // this node, and each peer
  };

  std::optional<std::string> reason_to_refuse(PeerId id, Incarnation incarnation, const Heartbeat& heartbeat);
  Peer* join(PeerId id, Incarnation incarnation, const Heartbeat& heartbeat);
  void send_heartbeat(PeerId id, const Peer* peer);
  void knock(Duration pause);
  void count_kinds();

  Context& context_;
  std::vector<KindTraits> own_kinds_;
  std::map<PeerId, Peer> peers_;
  std::map<std::string, TreeKind, std::less<>> tree_kinds_;
  // Since when each newcomer has claimed the name of a child that seemed alive.
  std::map<PeerId, Instant> contenders_;
  std::vector<Peer> newly_lost_;
  std::deque<NodeStatus> lost_children_;
  std::vector<std::string> lineage_;
  Timer knock_;
  std::string last_refusal_;
  bool watched_here_ = false;
  bool changed_ = false;
};

}  // namespace canopy
