#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "orchestrator/wire/bundle.h"
#include "orchestrator/wire/gatekeeper.h"
#include "orchestrator/wire/hub.h"
#include "orchestrator/wire/kept_inputs.h"
#include "orchestrator/wire/outbox.h"

namespace canopy::wire {

// A socket that children and clients dial, and the peers on it.
class Listener {
 public:
  // Without a gatekeeper, `address` must be a local socket, and whoever reaches it is a client. Throws.
  Listener(Hub& hub, Sources source, const std::string& address, const Gatekeeper* gatekeeper);

  bool has(PeerId id) const { return numbered_.contains(id); }
  void send(PeerId id, const Encoded& encoded);
  void drop(PeerId id);
  // Closes the peers that have these passes, and from now on refuses their messages unread.
  void shut_out(Gatekeeper::Passes withdrawn);
  void receive(const Transport::Receiver& receiver);
  // Sends the bundles that are due and tries the backlogs again. Returns whether anything is left.
  bool flush();

 private:
  struct Peer {
    std::string routing_id;
    std::string pass;
    Guest guest;
    Outbox outbox;
    std::optional<PeerId> id;  // absent while the node does not know of it, but a last word is on its way
    std::optional<Instant> unreachable_since;
    KeptInputs inputs;
    Bundler bundler;
    std::size_t unanswered = 0;  // a guess: a client's messages less those sent to it
  };

  // Null, after a refusal, if what comes with this pass is not to be read.
  Peer* admit(const std::string& routing_id, std::string_view pass);
  void accept(Peer& peer, Result<Envelope>&& envelope, const Transport::Receiver& receiver);
  // Returns whether the peer may now have more of its inputs kept.
  bool raise_allowance(Peer& peer, const Submit& submit);
  std::optional<std::string> objection(const Peer& peer, const Result<Envelope>& envelope) const;
  void close_predecessors(const Peer& successor);

  // Before a last word, whose sending then shows the state of the queue.
  void queue_bundle(Peer& peer);

  // Each of these may destroy the peer.
  void post(Peer& peer, const Encoded& encoded);
  void post_bundle(Peer& peer);
  void refuse(Peer& peer, const std::string& reason, bool as_node);
  void follow(Peer& peer, Outbox::State state);
  void forget(Peer& peer, const char* reason);

  Hub& hub_;
  Sources source_;
  bool guarded_;
  zmq::socket_t socket_;
  std::unordered_map<std::string, Peer> peers_;  // by routing id
  std::unordered_map<PeerId, Peer*> numbered_;
  std::unordered_set<Peer*> backlogged_;
  std::vector<PeerId> bundling_;  // those for which a bundle may be waiting
  Gatekeeper::Passes withdrawn_;
};

}  // namespace canopy::wire
