#include "orchestrator/wire/parcel.h"

#include <algorithm>

#include "orchestrator/wire/bundle.h"

namespace canopy::wire {
namespace {

// ZeroMQ applies its limit on a frame to the handshake too, before it knows the sender. So over TCP the limit
// is low, and what is larger goes in pieces.
constexpr std::size_t kPiece = 1 << 20;
constexpr std::int64_t kCurveOverhead = 64;

// Keeps a value alive for as long as a frame refers to it.
struct Loan {
  Value value;
  Tally tally;
};

zmq::message_t lend(const Value& value, const Tally& tally) {
  if (tally) *tally += value.size();
  const auto give_back = [](void*, void* hint) {
    const std::unique_ptr<Loan> loan(static_cast<Loan*>(hint));
    if (loan->tally) *loan->tally -= loan->value.size();
  };
  return {const_cast<std::byte*>(value.bytes().data()), value.size(), give_back, new Loan{value, tally}};
}

std::span<const std::byte> bytes_of(const zmq::message_t& frame) {
  return {frame.data<std::byte>(), frame.size()};
}

// The C calls report a full queue or an absent peer without the cost of an exception.
template <class Call>
bool succeeds(Call call) {
  while (call() < 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

bool send_frame(zmq::socket_t& socket, zmq::message_t& frame, bool more) {
  return succeeds(
      [&] { return zmq_msg_send(frame.handle(), socket.handle(), ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0)); });
}

bool receive_frame(zmq::socket_t& socket, zmq::message_t& frame) {
  return succeeds([&] { return zmq_msg_recv(frame.handle(), socket.handle(), ZMQ_DONTWAIT); });
}

bool takes_pieces(zmq::socket_t& socket) {
  return socket.get(zmq::sockopt::maxmsgsize) == kPiece + kCurveOverhead;
}

// Whole pieces, and then a shorter one.
bool send_in_pieces(zmq::socket_t& socket, zmq::message_t& frame, bool more) {
  if (frame.size() < kPiece || !takes_pieces(socket)) return send_frame(socket, frame, more);
  const auto whole = std::make_shared<zmq::message_t>();
  whole->copy(frame);
  const Value bytes(whole, bytes_of(*whole));
  for (std::size_t offset = 0; offset <= bytes.size(); offset += kPiece) {
    zmq::message_t piece = lend(bytes.slice(offset, std::min(kPiece, bytes.size() - offset)), nullptr);
    if (!send_frame(socket, piece, more || piece.size() == kPiece)) return false;
  }
  return true;
}

// Joins to `frame` the pieces that follow it, if it is one. Returns whether another frame follows.
bool receive_rest(zmq::socket_t& socket, zmq::message_t& frame, zmq::message_t* first_piece = nullptr) {
  if (frame.size() != kPiece || !frame.more() || !takes_pieces(socket)) return frame.more();
  std::vector<zmq::message_t> pieces;
  pieces.push_back(std::move(frame));
  while (pieces.back().size() == kPiece && pieces.back().more()) receive_frame(socket, pieces.emplace_back());
  frame = zmq::message_t((pieces.size() - 1) * kPiece + pieces.back().size());
  auto* end = frame.data<std::byte>();
  for (const zmq::message_t& piece : pieces) end = std::ranges::copy(bytes_of(piece), end).out;
  if (first_piece != nullptr) *first_piece = std::move(pieces.front());
  return pieces.back().more();
}

}  // namespace

ByteCount Parcel::size() const {
  ByteCount total = head.size();
  for (const zmq::message_t& attachment : attachments) total += attachment.size();
  return total;
}

Parcel pack(const Encoded& encoded, const Tally& tally) {
  const std::string_view head(reinterpret_cast<const char*>(encoded.head.data()), encoded.head.size());
  Parcel parcel{head.size() > kLargestCopiedValue ? lend(Value(std::string(head)), tally)
                                                  : zmq::message_t(head.data(), head.size())};
  parcel.attachments.reserve(encoded.attachments.size());
  for (const Value& value : encoded.attachments) parcel.attachments.push_back(lend(value, tally));
  return parcel;
}

Result<Envelope> unpack(Parcel&& parcel, GraphCache* graphs) {
  std::vector<Value> attachments;
  attachments.reserve(parcel.attachments.size());
  for (zmq::message_t& frame : parcel.attachments) {
    const auto owner = std::make_shared<const zmq::message_t>(std::move(frame));
    attachments.emplace_back(owner, bytes_of(*owner));
  }
  return decode({bytes_of(parcel.head), attachments}, graphs);
}

std::size_t unpack_each(Parcel&& parcel, GraphCache* graphs,
                        const std::function<void(Result<Envelope>&&)>& take) {
  const auto heads = split_bundle(bytes_of(parcel.head));
  for (const std::span<const std::byte> head : heads) take(decode({head}, graphs));
  if (!heads.empty()) return heads.size();
  take(unpack(std::move(parcel), graphs));
  return 1;
}

Sent send_parcel(zmq::socket_t& socket, std::string_view routing_id, Parcel& parcel) {
  // Only a message's first frame can find the queue full.
  const auto refusal = [] { return errno == EAGAIN ? Sent::full : Sent::unreachable; };
  if (!routing_id.empty()) {
    zmq::message_t address(routing_id.data(), routing_id.size());
    if (!send_frame(socket, address, true)) return refusal();
  }
  std::size_t left = parcel.attachments.size();
  if (!send_in_pieces(socket, parcel.head, left > 0)) return refusal();
  for (zmq::message_t& attachment : parcel.attachments) send_in_pieces(socket, attachment, --left > 0);
  return Sent::yes;
}

std::optional<Parcel> receive_parcel(zmq::socket_t& socket, std::string* routing_id) {
  Parcel parcel;
  if (!receive_frame(socket, parcel.head)) return std::nullopt;
  if (routing_id != nullptr) {
    routing_id->assign(parcel.head.data<char>(), parcel.head.size());
    receive_frame(socket, parcel.head);
  }
  for (bool more = receive_rest(socket, parcel.head, &parcel.first_piece); more;) {
    zmq::message_t& frame = parcel.attachments.emplace_back();
    more = receive_frame(socket, frame) && receive_rest(socket, frame);
  }
  return parcel;
}

bool has_input(zmq::socket_t& socket) {
  int events = 0;
  std::size_t size = sizeof(events);
  succeeds([&] { return zmq_getsockopt(socket.handle(), ZMQ_EVENTS, &events, &size); });
  return (events & ZMQ_POLLIN) != 0;
}

zmq::socket_t make_socket(zmq::context_t& context, zmq::socket_type type, std::string_view address) {
  const ByteCount largest_frame = address.starts_with("tcp:") ? kPiece : kLargestValue;
  zmq::socket_t socket(context, type);
  socket.set(zmq::sockopt::linger, 200);
  socket.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(largest_frame) + kCurveOverhead);
  socket.set(zmq::sockopt::handshake_ivl, static_cast<int>(kHandshakeLimit.count()));
  socket.set(zmq::sockopt::ipv6, address.find('[') != std::string_view::npos);
  // TCP alone would take a quarter of an hour to notice that the other machine has lost power.
  socket.set(zmq::sockopt::tcp_maxrt, 30'000);
  socket.set(zmq::sockopt::tcp_keepalive, 1);
  socket.set(zmq::sockopt::tcp_keepalive_idle, 30);
  return socket;
}

}  // namespace canopy::wire
