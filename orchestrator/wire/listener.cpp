#include "orchestrator/wire/listener.h"

namespace canopy::wire {
namespace {

constexpr std::size_t kMostPeers = 10'000;
// How long a child may take to reconnect and still be the same peer.
constexpr Duration kLongestAbsence = std::chrono::minutes(1);
constexpr const char* kRevoked = "its key was revoked or replaced";

}  // namespace

Listener::Listener(Hub& hub, Sources source, const std::string& address, const Gatekeeper* gatekeeper)
    : hub_(hub),
      source_(source),
      guarded_(gatekeeper != nullptr),
      socket_(make_socket(hub.context, zmq::socket_type::router, address)) {
  socket_.set(zmq::sockopt::router_mandatory, true);
  // A child may be back before its old connection is seen to be dead.
  socket_.set(zmq::sockopt::router_handover, true);
  if (guarded_) gatekeeper->guard(socket_);
  if (zmq_bind(socket_.handle(), address.c_str()) != 0) {
    throw Error("'{}' cannot listen at {}: {}", hub.config.name, address, zmq_strerror(errno));
  }
  hub_.poller.add(socket_.get(zmq::sockopt::fd), source_);
}

void Listener::send(PeerId id, const Encoded& encoded) {
  Peer& peer = *numbered_.at(id);
  if (peer.unanswered > 0) --peer.unanswered;
  const bool begins_bundle = peer.bundler.due() == kNever;
  const Instant time = now();
  const bool is_held = peer.bundler.hold(encoded, peer.unanswered, time);
  if (is_held && peer.bundler.due() > time) {
    if (begins_bundle && std::ranges::count(bundling_, id) == 0) bundling_.push_back(id);
    return hub_.remind(peer.bundler.due());
  }
  post_bundle(peer);
  if (!is_held && has(id)) post(peer, encoded);
}

void Listener::drop(PeerId id) { forget(*numbered_.at(id), "the node closed the connection"); }

void Listener::shut_out(Gatekeeper::Passes withdrawn) {
  withdrawn_ = std::move(withdrawn);
  for (const auto& [id, peer] : std::unordered_map(numbered_)) {
    if (!withdrawn_.contains(peer->pass)) continue;
    hub_.warn(fmt::format("cut off '{}': {}", peer->guest.name, kRevoked));
    hub_.report_closed(id);
    forget(*peer, kRevoked);
  }
}

void Listener::receive(const Transport::Receiver& receiver) {
  std::string routing_id;
  std::string pass;
  // The receiver may drop the peer between two messages of a bundle.
  const std::function take = [&](Result<Envelope>&& envelope) {
    if (Peer* peer = admit(routing_id, pass)) accept(*peer, std::move(envelope), receiver);
  };
  for (std::size_t count = 0; count < kBatch;) {
    std::optional<Parcel> parcel = receive_parcel(socket_, &routing_id);
    if (!parcel) return hub_.served(source_, false);
    if (guarded_) pass = Gatekeeper::pass_of(parcel->as_received());
    count += admit(routing_id, pass) != nullptr ? unpack_each(std::move(*parcel), &hub_.graphs, take) : 1;
  }
  hub_.served(source_, true);
}

bool Listener::flush() {
  std::erase_if(bundling_, [&](PeerId id) {
    if (!has(id)) return true;
    Peer& peer = *numbered_.at(id);
    const Instant due = peer.bundler.due();
    if (due != kNever && due > now()) {
      hub_.remind(due);
      return false;
    }
    post_bundle(peer);
    return true;
  });
  if (backlogged_.empty()) return !bundling_.empty();
  for (Peer* peer : std::vector(backlogged_.begin(), backlogged_.end()))
    follow(*peer, peer->outbox.flush(socket_));
  hub_.served(source_, has_input(socket_));
  return !backlogged_.empty() || !bundling_.empty();
}

Listener::Peer* Listener::admit(const std::string& routing_id, std::string_view pass) {
  if (guarded_ && pass.empty()) return nullptr;
  auto known = peers_.find(routing_id);
  if (known == peers_.end()) {
    const Guest guest = guarded_ ? Gatekeeper::guest_of(pass) : Guest{PeerRole::client, "local"};
    Peer peer{routing_id, std::string(pass), guest, Outbox(hub_.config.queue, routing_id)};
    known = peers_.emplace(routing_id, std::move(peer)).first;
  }
  Peer& peer = known->second;
  if (peer.pass != pass) {
    hub_.warn(fmt::format("another key claims the connection of '{}'", peer.guest.name));
    return nullptr;
  }
  if (!withdrawn_.contains(pass)) return &peer;
  refuse(peer, kRevoked, peer.guest.role == PeerRole::child);
  return nullptr;
}

void Listener::accept(Peer& peer, Result<Envelope>&& envelope, const Transport::Receiver& receiver) {
  const PeerRole role = peer.guest.role;
  auto* submit = envelope && role == PeerRole::client ? std::get_if<Submit>(&envelope->message) : nullptr;
  if (submit != nullptr) {
    if (const Result<> whole = peer.inputs.put_back(submit->inputs); !whole) envelope = whole.error();
  }
  if (const auto reason = objection(peer, envelope)) {
    hub_.warn(fmt::format("refused a message from '{}': {}", peer.guest.name, *reason));
    // One bad message is no reason to send a child away that has joined.
    if (!envelope && role == PeerRole::child && peer.id) return;
    return refuse(peer, *reason,
                  envelope ? std::holds_alternative<Heartbeat>(envelope->message) : role == PeerRole::child);
  }
  peer.unreachable_since.reset();
  if (role == PeerRole::client) ++peer.unanswered;
  const bool is_new = !peer.id;
  const PeerId id = is_new ? hub_.new_peer_id() : *peer.id;
  if (is_new) {
    if (role == PeerRole::child) close_predecessors(peer);
    peer.id = id;
    numbered_.emplace(id, &peer);
    for (const PeerId closed : hub_.take_closed()) receiver.closed(closed);
  }
  if (submit != nullptr && raise_allowance(peer, *submit))
    post(peer, hub_.encoder.encode({Credit{.received = peer.inputs.allowance()}}).value());
  if (!has(id)) return;
  receiver.message(id, role, std::move(*envelope));
}

bool Listener::raise_allowance(Peer& peer, const Submit& submit) {
  ByteCount needed = 0;
  for (const Value& input : submit.inputs) needed += KeptInputs::may_keep(input) ? input.size() : 0;
  const ByteCount present = peer.inputs.allowance();
  const ByteCount possible = present + (hub_.config.kept_input_bytes - hub_.allowed_for_inputs);
  if (needed <= present || needed > possible) return false;
  // With room to spare, for the inputs of another graph.
  peer.inputs.allow(std::min(4 * needed, possible));
  hub_.allowed_for_inputs += peer.inputs.allowance() - present;
  return true;
}

std::optional<std::string> Listener::objection(const Peer& peer, const Result<Envelope>& envelope) const {
  if (!envelope) return envelope.error().what();
  if (!peer.id && numbered_.size() >= kMostPeers) {
    return fmt::format("'{}' has its limit of {} connections", hub_.config.name, kMostPeers);
  }
  const bool is_child = peer.guest.role == PeerRole::child;
  if (const auto* heartbeat = std::get_if<Heartbeat>(&envelope->message)) {
    if (!is_child) return "the key is listed for a client, not for a node";
    if (heartbeat->name != peer.guest.name) {
      return fmt::format("the key is listed for the node '{}', which cannot join under another name",
                         peer.guest.name);
    }
  }
  if (is_child && std::holds_alternative<Hello>(envelope->message)) {
    return "the key is listed for a node, not for a client";
  }
  return std::nullopt;
}

// A child that restarts has a new routing id. Its old connection, if that is down, will never be back.
void Listener::close_predecessors(const Peer& successor) {
  std::vector<Peer*> gone;
  for (const auto& [id, peer] : numbered_) {
    if (peer->pass != successor.pass) continue;
    Parcel nothing;
    if (send_parcel(socket_, peer->routing_id, nothing) == Sent::unreachable) gone.push_back(peer);
  }
  for (Peer* peer : gone) {
    hub_.report_closed(*peer->id);
    forget(*peer, nullptr);
  }
}

void Listener::post(Peer& peer, const Encoded& encoded) {
  follow(peer, peer.outbox.send(socket_, peer.outbox.pack(encoded)));
  hub_.sent_on(socket_, source_);
}

void Listener::post_bundle(Peer& peer) {
  if (const std::optional<Encoded> bundle = peer.bundler.take()) post(peer, *bundle);
}

void Listener::queue_bundle(Peer& peer) {
  if (const std::optional<Encoded> bundle = peer.bundler.take())
    peer.outbox.send(socket_, peer.outbox.pack(*bundle));
}

void Listener::refuse(Peer& peer, const std::string& reason, bool as_node) {
  queue_bundle(peer);
  const Message refusal = as_node ? Message(JoinRefused{reason}) : Message(RequestError{0, reason});
  post(peer, hub_.encoder.encode({refusal, hub_.config.incarnation}).value());
}

void Listener::follow(Peer& peer, Outbox::State state) {
  using enum Outbox::State;
  // A client that was closed is owed its last word for as long as it stays connected.
  if (state == overflowed && !peer.id && peer.guest.role == PeerRole::client && !peer.outbox.empty())
    state = waiting;
  if (state == waiting) {
    backlogged_.insert(&peer);
    return hub_.remind(peer.outbox.next_try());
  }
  if (!peer.id) return forget(peer, nullptr);
  if (!backlogged_.empty()) backlogged_.erase(&peer);
  if (state == empty) return;

  if (state == unreachable && peer.guest.role == PeerRole::child) {
    peer.outbox.clear();
    if (!peer.unreachable_since) peer.unreachable_since = now();
    if (now() - *peer.unreachable_since < kLongestAbsence) return;
  }
  if (state == overflowed) {
    hub_.warn(
        fmt::format("closed the connection of '{}', which does not read what it is sent", peer.guest.name));
  }
  hub_.report_closed(*peer.id);
  forget(peer, state == overflowed
                   ? "the node closed the connection, because its messages were not being read"
                   : nullptr);
}

// ZeroMQ cannot hang up on one peer. A client is told instead, or it would wait for what was discarded.
void Listener::forget(Peer& peer, const char* reason) {
  if (peer.id) numbered_.erase(*peer.id);
  peer.id.reset();
  hub_.allowed_for_inputs -= std::exchange(peer.inputs, {}).allowance();
  backlogged_.erase(&peer);
  if (reason != nullptr && peer.guest.role == PeerRole::client) {
    queue_bundle(peer);
    peer.outbox.clear();
    return refuse(peer, reason, false);
  }
  peers_.erase(peers_.find(peer.routing_id));
}

}  // namespace canopy::wire
