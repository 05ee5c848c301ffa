#pragma once

#include <deque>

#include "orchestrator/wire/parcel.h"
#include "orchestrator/wire/poller.h"
#include "orchestrator/wire/transport.h"

namespace canopy::wire {

// What waits to go to one peer. ZeroMQ's own queue counts messages but not bytes, and cannot be emptied,
// so it is kept short and the rest waits here.
class Outbox {
 public:
  enum class State : std::uint8_t { empty, waiting, unreachable, overflowed };

  Outbox(const QueueLimits& limits, std::string routing_id);

  // The parcel counts against the limits from now on.
  Parcel pack(const Encoded& encoded);
  State send(zmq::socket_t& socket, Parcel&& parcel);
  State flush(zmq::socket_t& socket);
  void clear();

  bool empty() const { return backlog_.empty(); }
  bool too_many_bytes() const;
  // When to flush again. The socket signals that it has room, but any call on it may consume the signal.
  Instant next_try() const;

 private:
  QueueLimits limits_;
  std::string routing_id_;
  std::deque<Parcel> backlog_;
  ByteCount small_bytes_ = 0;  // in the backlog
  Tally large_bytes_;          // here or in ZeroMQ's queue
  ByteCount largest_ = 0;      // since no large frame was waiting
  Instant progress_;
};

}  // namespace canopy::wire
