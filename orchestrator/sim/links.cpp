#include "orchestrator/sim/links.h"

#include <algorithm>

namespace canopy::sim {

void Links::send(Node& from, Send&& send) {
  if (send.peer == kParent) {
    if (!from.uplinks.empty()) transmit(from, nodes_[from.uplink().parent], true, std::move(send.envelope));
  } else if (const auto connection = connections_.find(send.peer); connection != connections_.end()) {
    Node& child = nodes_[connection->second];
    if (child.connected_as == child.incarnation) transmit(from, child, false, std::move(send.envelope));
  }
}

void Links::transmit(Node& from, Node& to, bool upward, Envelope&& envelope) {
  if (!observer_.on_send(from.id, to.id, envelope.message) || !to.core) return;
  Channel& channel = upward ? from.uplink().up : to.uplink().down;
  const int copies = channel.copies(random_);
  if (copies == 2) carry(from, to, upward, channel, Envelope(envelope));
  if (copies > 0) carry(from, to, upward, channel, std::move(envelope));
}

void Links::carry(Node& from, Node& to, bool upward, Channel& channel, Envelope&& envelope) {
  const Duration arrival = channel.carry(std::max(agenda_.now(), from.busy_until),
                                         observer_.size_on_link(from.id, to.id, envelope), random_);
  agenda_.add(arrival,
              [this, &from, &to, upward, addressee = to.incarnation, sent = std::move(envelope)]() mutable {
                if (to.incarnation != addressee) return;
                to.when_awake([this, &from, &to, upward, sent = std::move(sent)]() mutable {
                  receive(from, to, upward, std::move(sent));
                });
              });
}

// As on the wire, a child that was dropped or has restarted comes back under a new number.
void Links::receive(Node& from, Node& to, bool upward, Envelope&& envelope) {
  const bool still_linked = upward ? from.uplink().parent == to.id : to.uplink().parent == from.id;
  if (!still_linked) return;
  if (!upward) return step_(to, Received{kParent, PeerRole::parent, std::move(envelope)});
  if (from.connected_as != envelope.sender) close_connection(from);
  if (!from.connection) {
    from.connection = ++last_connection_;
    from.connected_as = envelope.sender;
    connections_.emplace(last_connection_, from.id);
  }
  step_(to, Received{*from.connection, PeerRole::child, std::move(envelope)});
}

void Links::turn_to(Node& child, std::size_t uplink) {
  if (std::exchange(child.uplink_in_use, uplink) != uplink && child.connection)
    forget_connection(*child.connection);
}

void Links::close_connection(Node& child) {
  if (!child.connection) return;
  const PeerId peer = *child.connection;
  forget_connection(peer);
  Node& parent = nodes_[child.uplink().parent];
  parent.when_awake([this, &parent, peer] { step_(parent, Closed{peer}); });
}

void Links::forget_connection(PeerId peer) {
  if (const auto entry = connections_.extract(peer)) nodes_[entry.mapped()].connection.reset();
}

}  // namespace canopy::sim
