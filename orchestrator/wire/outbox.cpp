#include "orchestrator/wire/outbox.h"

namespace canopy::wire {
namespace {

using namespace std::chrono_literals;

ByteCount untallied(const Parcel& parcel) {
  return parcel.head.size() > kLargestCopiedValue ? 0 : parcel.head.size();
}

}  // namespace

Outbox::Outbox(const QueueLimits& limits, std::string routing_id)
    : limits_(limits), routing_id_(std::move(routing_id)) {
  clear();
}

Parcel Outbox::pack(const Encoded& encoded) {
  if (*large_bytes_ == 0) largest_ = 0;
  Parcel parcel = wire::pack(encoded, large_bytes_);
  largest_ = std::max(largest_, parcel.size());
  return parcel;
}

bool Outbox::too_many_bytes() const { return small_bytes_ + *large_bytes_ > limits_.bytes + 4 * largest_; }

Outbox::State Outbox::send(zmq::socket_t& socket, Parcel&& parcel) {
  if (too_many_bytes() || backlog_.size() >= limits_.messages) return State::overflowed;
  if (backlog_.empty()) {
    const Sent sent = send_parcel(socket, routing_id_, parcel);
    if (sent != Sent::full) return sent == Sent::yes ? State::empty : State::unreachable;
    progress_ = now();
  }
  small_bytes_ += untallied(parcel);
  backlog_.push_back(std::move(parcel));
  return flush(socket);
}

Outbox::State Outbox::flush(zmq::socket_t& socket) {
  for (bool moved = false; !backlog_.empty(); moved = true) {
    const ByteCount size = untallied(backlog_.front());
    const Sent sent = send_parcel(socket, routing_id_, backlog_.front());
    if (sent == Sent::unreachable) return State::unreachable;
    if (sent == Sent::full) {
      if (moved) progress_ = now();
      return now() - progress_ > limits_.stall ? State::overflowed : State::waiting;
    }
    small_bytes_ -= size;
    backlog_.pop_front();
  }
  return State::empty;
}

void Outbox::clear() {
  backlog_ = std::deque<Parcel>();
  small_bytes_ = 0;
  large_bytes_ = std::make_shared<std::atomic<ByteCount>>(0);
}

Instant Outbox::next_try() const {
  const Instant time = now();
  return time + std::clamp<Duration>(time - progress_, 1ms, 250ms);
}

}  // namespace canopy::wire
