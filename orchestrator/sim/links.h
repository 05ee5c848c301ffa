#pragma once

#include <deque>
#include <functional>
#include <unordered_map>

#include "orchestrator/sim/agenda.h"
#include "orchestrator/sim/node.h"
#include "orchestrator/sim/simulator.h"

namespace canopy::sim {

// Carries messages between children and their parents, and numbers their connections as the wire does.
class Links {
 public:
  using Step = std::function<void(Node&, Event&&)>;

  Links(std::deque<Node>& nodes, Agenda& agenda, Observer& observer, std::uint64_t seed, Step step)
      : nodes_(nodes), agenda_(agenda), observer_(observer), random_(seed), step_(std::move(step)) {}

  // To its parent or to a child. What is meant for any other peer is dropped.
  void send(Node& from, Send&& send);
  // The parent that it leaves finds out by its silence.
  void turn_to(Node& child, std::size_t uplink);
  // Its parent is told.
  void close_connection(Node& child);
  void forget_connection(PeerId peer);

 private:
  void transmit(Node& from, Node& to, bool upward, Envelope&& envelope);
  void carry(Node& from, Node& to, bool upward, Channel& channel, Envelope&& envelope);
  void receive(Node& from, Node& to, bool upward, Envelope&& envelope);

  std::deque<Node>& nodes_;
  Agenda& agenda_;
  Observer& observer_;
  Random random_;
  Step step_;
  std::unordered_map<PeerId, NodeId> connections_;
  PeerId last_connection_ = kParent;
};

}  // namespace canopy::sim
