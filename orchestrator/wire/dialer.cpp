#include "orchestrator/wire/dialer.h"

#include <sodium.h>

#include "orchestrator/wire/poller.h"

namespace canopy::wire {
namespace {

constexpr int kEvents = ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_HANDSHAKE_SUCCEEDED |
                        ZMQ_EVENT_HANDSHAKE_FAILED_AUTH;

}  // namespace

std::string new_routing_id() {
  std::string id(15,
                 'c');  // the longest that a string holds without allocating; the first byte must not be 0
  if (sodium_init() < 0) throw Error("there is no source of randomness");
  randombytes_buf(id.data() + 1, id.size() - 1);
  return id;
}

Dialer::Dialer(zmq::context_t& context, const std::string& address, const Credentials* credentials,
               const std::string& routing_id, int queue)
    : socket_(make_socket(context, zmq::socket_type::dealer, address)),
      monitor_(context, zmq::socket_type::pair),
      started_(now()) {
  socket_.set(zmq::sockopt::routing_id, routing_id);
  socket_.set(zmq::sockopt::sndhwm, queue);
  socket_.set(zmq::sockopt::connect_timeout, 3000);
  // With reconnection off, ZeroMQ would also discard what came just before the connection ended.
  socket_.set(zmq::sockopt::reconnect_ivl, 1'000'000'000);
  if (credentials != nullptr) {
    socket_.set(zmq::sockopt::curve_serverkey, zmq::buffer(credentials->node_key));
    socket_.set(zmq::sockopt::curve_publickey, zmq::buffer(credentials->own.public_key));
    socket_.set(zmq::sockopt::curve_secretkey, zmq::buffer(credentials->own.secret_key));
  }

  static std::atomic<std::uint64_t> monitors = 0;
  const std::string events = fmt::format("inproc://monitor-{}", monitors++);
  if (zmq_socket_monitor(socket_.handle(), events.c_str(), kEvents) != 0) throw zmq::error_t();
  monitor_.connect(events);
  if (zmq_connect(socket_.handle(), address.c_str()) != 0) {
    const Error error("cannot dial {}: {}", address, zmq_strerror(errno));
    zmq_socket_monitor(socket_.handle(), nullptr, 0);
    throw Error(error);
  }
}

Dialer::~Dialer() {
  // An event with nobody to take it would block ZeroMQ's thread.
  zmq_socket_monitor(socket_.handle(), nullptr, 0);
  const int linger = 0;
  if (state_ != State::connected) zmq_setsockopt(socket_.handle(), ZMQ_LINGER, &linger, sizeof(linger));
}

Dialer::State Dialer::update() {
  while (const std::optional<Parcel> parcel = receive_parcel(monitor_)) {
    std::uint16_t event = 0;
    std::memcpy(&event, parcel->head.data(), sizeof(event));
    if (!ended()) state_ = after(event);
  }
  return state_;
}

Dialer::State Dialer::after(std::uint16_t event) const {
  if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) return State::connected;
  if (event == ZMQ_EVENT_HANDSHAKE_FAILED_AUTH) return State::unlisted;
  if (state_ == State::connected) return State::disconnected;
  const bool hung_up = event == ZMQ_EVENT_DISCONNECTED && now() - started_ < kHandshakeLimit;
  return hung_up ? State::wrong_key : State::absent;
}

}  // namespace canopy::wire
