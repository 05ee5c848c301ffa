#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "base/spinner.h"
#include "orchestrator/wire/graph_cache.h"
#include "orchestrator/wire/parcel.h"
#include "orchestrator/wire/poller.h"
#include "orchestrator/wire/transport.h"

namespace canopy::wire {

// After this many messages from one socket, the others get their turn.
inline constexpr std::size_t kBatch = 256;

// What the sockets of one Transport share. Only wait and wake may be called without the callers' lock.
class Hub {
 public:
  static constexpr Sources kLocal = 1, kRemote = 2, kUplink = 4, kUplinkEvents = 8, kClosed = 16;

  explicit Hub(TransportConfig configuration) : config(std::move(configuration)) {}

  void wait(Instant until);
  void wake();
  // The sources that may have work.
  Sources ready();
  // Says whether a source still has work after it was served.
  void served(Sources source, bool more);
  // Follows every send, since that may consume the signal of input on the same socket.
  void sent_on(zmq::socket_t& socket, Sources source);

  // Makes wait return by `time`. Each receive clears this, and whatever still waits asks again.
  void remind(Instant time);
  void clear_reminder() { reminder_ = kNever; }

  PeerId new_peer_id() { return ++last_peer_; }
  void report_closed(PeerId peer);
  std::vector<PeerId> take_closed();

  // At most one a second, and not the same one twice running.
  void warn(const std::string& text);

  const TransportConfig config;
  zmq::context_t context;
  Poller poller;
  Encoder encoder;
  GraphCache graphs;
  ByteCount allowed_for_inputs = 0;  // to all clients

 private:
  Sources await_input(Instant until);

  Spinner spinner_;
  Instant last_input_;
  int inputs_in_quick_succession_ = 0;
  std::atomic<bool> woken_ = false;
  std::atomic<Sources> ready_ = ~0U;
  std::atomic<bool> waiting_ = false;
  std::atomic<bool> waited_ = false;  // since the last ready()
  std::atomic<Instant> reminder_ = kNever;
  PeerId last_peer_ = kParent;
  std::vector<PeerId> closed_;
  std::string last_warning_;
  Instant quiet_until_;
};

}  // namespace canopy::wire
