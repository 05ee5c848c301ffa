#pragma once

#include <string>

#include "orchestrator/wire/keys.h"
#include "orchestrator/wire/parcel.h"

namespace canopy::wire {

// Secret, so that no other peer can claim it and take the connection over.
std::string new_routing_id();

// One attempt at a connection to a node. ZeroMQ would reconnect unseen and then send stale messages, and in
// some cases not reconnect at all; so whoever wants another attempt makes another Dialer.
class Dialer {
 public:
  enum class State : std::uint8_t {
    dialling,
    connected,
    // The ends. Messages that came before one can still be received.
    absent,     // nothing answers at the address
    unlisted,   // the node does not accept our key
    wrong_key,  // it hung up on our greeting, which it does if the key that we hold for it is not its own
    disconnected,
  };

  // Without credentials, `address` must be a local socket. `queue` is in messages, and 0 for no limit.
  // Throws.
  Dialer(zmq::context_t& context, const std::string& address, const Credentials* credentials,
         const std::string& routing_id, int queue);
  ~Dialer();

  zmq::socket_t& socket() { return socket_; }
  int message_descriptor() const { return socket_.get(zmq::sockopt::fd); }
  int event_descriptor() const { return monitor_.get(zmq::sockopt::fd); }

  // Call it once at first, and whenever the event descriptor is readable.
  State update();
  State state() const { return state_; }
  bool ended() const { return state_ > State::connected; }

 private:
  State after(std::uint16_t event) const;

  zmq::socket_t socket_;
  zmq::socket_t monitor_;
  State state_ = State::dialling;
  Instant started_;
};

}  // namespace canopy::wire
