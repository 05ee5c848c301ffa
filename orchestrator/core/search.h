#pragma once

#include <map>
#include <optional>
#include <vector>

#include "orchestrator/core/intake.h"
#include "orchestrator/core/outbound.h"
#include "orchestrator/core/peers.h"

namespace canopy {

// Finds a node for an offer, nearest first: this node's PUs, then its children by latency, then its parent.
// Each node asks one neighbour at a time and never the one that asked it.
class Search {
 public:
  Search(Context& context, Peers& peers, Intake& intake, const Outbound& outbound)
      : context_(context), peers_(peers), intake_(intake), outbound_(outbound) {}

  // For this node's own offers. The Answer comes by the loopback.
  void begin(Offer&& offer);
  void on_offer(Peer& sender, Offer&& offer);
  void on_answer(Peer& sender, Answer&& answer);
  // Stops waiting for peers that are suspect or lost.
  void skip_silent_peers();

  // The round trip to the nearest neighbour that the offer could go to; absent if there is none.
  std::optional<Duration> nearest_peer(const Graph& graph) const;
  bool idle() const { return searches_.empty(); }

 private:
  struct State {
    Offer offer;
    std::optional<PeerId> asker;
    std::vector<PeerId> remaining;  // the next is last
    PeerId asked = 0;
    Instant asked_at;
    Answer answer;
  };

  void start(Offer&& offer, std::optional<PeerId> asker);
  bool may_cross_to(const Peer& peer, const Graph& graph, bool from_owner) const;
  std::vector<PeerId> neighbours(State& state);
  bool ask_next(State& state);
  bool worth_asking(State& state, const Peer& peer);
  void proceed(const PartId& id);
  void conclude(State& state);

  Context& context_;
  Peers& peers_;
  Intake& intake_;
  const Outbound& outbound_;
  std::map<PartId, State> searches_;
};

}  // namespace canopy
