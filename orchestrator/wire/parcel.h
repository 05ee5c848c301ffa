#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include <zmq.hpp>

#include "orchestrator/wire/codec.h"

// Messages as ZeroMQ frames. Nothing here blocks.
namespace canopy::wire {

struct Parcel {
  zmq::message_t head;
  std::vector<zmq::message_t> attachments;
  zmq::message_t first_piece;  // of a head that came in several

  ByteCount size() const;
  // A frame as ZeroMQ received it, with what that knows of the sender.
  zmq::message_t& as_received() { return first_piece.empty() ? head : first_piece; }
};

// Counts the bytes of large frames until ZeroMQ, on its own thread, lets go of them.
using Tally = std::shared_ptr<std::atomic<ByteCount>>;

// Large values are shared, not copied, in both directions.
Parcel pack(const Encoded& encoded, const Tally& tally = nullptr);
Result<Envelope> unpack(Parcel&& parcel, GraphCache* graphs = nullptr);
// The same for a parcel that may be a bundle. Returns how many messages it held.
std::size_t unpack_each(Parcel&& parcel, GraphCache* graphs,
                        const std::function<void(Result<Envelope>&&)>& take);

enum class Sent : std::uint8_t { yes, full, unreachable };
// `routing_id` is empty except on a ROUTER. The parcel is kept unless it was sent.
Sent send_parcel(zmq::socket_t& socket, std::string_view routing_id, Parcel& parcel);

// A ROUTER must pass `routing_id`. Once this finds nothing, the socket's descriptor will signal the next.
std::optional<Parcel> receive_parcel(zmq::socket_t& socket, std::string* routing_id = nullptr);

// A send may consume the descriptor's signal that input has come. This says whether it did.
bool has_input(zmq::socket_t& socket);

inline constexpr std::chrono::milliseconds kHandshakeLimit(10'000);

// A socket with the limits that every link shares.
zmq::socket_t make_socket(zmq::context_t& context, zmq::socket_type type, std::string_view address);

}  // namespace canopy::wire
