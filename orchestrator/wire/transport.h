#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "hwgraph/topology.h"
#include "orchestrator/core/messages.h"

namespace canopy {

// A peer whose queue passes one of these is closed.
struct QueueLimits {
  std::size_t messages = 262'144;
  ByteCount bytes = 256ULL << 20;             // beyond four times the largest message in the queue
  Duration stall = std::chrono::seconds(30);  // full, with nothing leaving
};

struct Parent {
  std::string name;
  std::string address;
};

struct TransportConfig {
  std::string name;  // picks the keys and the local socket under CANOPY_HOME
  Incarnation incarnation = 0;
  std::string listen;       // for children and remote clients; empty for none
  std::string parent_name;  // empty at a root
  std::string parent_address;
  std::optional<LinkSpec> emulated_link;  // delays and paces both directions of the link to the parent
  QueueLimits queue;
  // Told of messages that were refused and peers that were closed. Unset: standard error.
  std::function<void(const std::string&)> warn;
  std::vector<Parent> standby;
  ByteCount kept_input_bytes = 256ULL << 20;  // that all clients together need not send again
};

// A node's sockets: one to its parent, one for children and remote clients, one for local clients.
// Callers serialise send and receive, from any thread. wait and wake need no lock.
class Transport {
 public:
  struct Receiver {
    std::function<void(PeerId, PeerRole, Envelope&&)> message;  // verified, from a listed key
    // The connection is gone for good, or was closed because its queue passed the bound.
    std::function<void(PeerId)> closed;
  };

  // Fails if the name is running here already, the address is taken or the parent's key is unknown.
  static Result<std::unique_ptr<Transport>> open(const TransportConfig& config);
  // Gives queued messages a brief moment to leave.
  virtual ~Transport() = default;

  // Never blocks. A message for a connection that is down is lost, which the protocol allows for.
  // One that is too large is not sent; a reply to a client is then replaced by a failure that says so.
  virtual void send(PeerId peer, const Envelope& envelope) = 0;
  // Hands over a bounded batch of what has arrived; wait returns at once if more is left.
  // The receiver may call send.
  virtual void receive(const Receiver& receiver) = 0;
  // Sends replies that were held back and are due. receive does so too.
  virtual void flush() {}
  // Forgets a child or client. If it speaks again, it has a new id.
  virtual void drop(PeerId peer) = 0;
  // Hangs up on the parent, and dials this one of the first parent and the standbys.
  virtual void change_parent(std::size_t /*index*/) {}
  // From now on the link to the parent is slowed to this.
  virtual void emulate_link(const LinkSpec& /*link*/) {}

  // On one thread only. Returns when receive has work, wake was called, or `until` has come.
  // After a send it may also return once for nothing. Call receive between two waits.
  virtual void wait(Instant until) = 0;
  virtual void wake() = 0;

  // Why the parent has not let this node in, if the handshake says so: an unlisted key or a wrong one.
  virtual std::optional<std::string> rejection() const = 0;
};

}  // namespace canopy
