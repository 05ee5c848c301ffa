#include "orchestrator/wire/uplink.h"

namespace canopy::wire {
namespace {

using namespace std::chrono_literals;

constexpr Duration kShortestPause = 10ms;
constexpr Duration kLongestPause = 500ms;
constexpr int kSocketQueue = 1000;
// A parent that stops during a handshake also hangs up, but only once.
constexpr int kHangUpsThatMeanAWrongKey = 3;

}  // namespace

Uplink::Uplink(Hub& hub) : hub_(hub), outbox_(hub.config.queue, {}) {
  const TransportConfig& config = hub.config;
  std::vector<Parent> parents = config.standby;
  parents.insert(parents.begin(), {config.parent_name, config.parent_address});
  for (const auto& [name, address] : parents)
    parents_.push_back({name, child_credentials(config.name, name, address).value()});
  if (config.emulated_link) emulate(*config.emulated_link);
  dial();
}

void Uplink::turn_to(std::size_t index) {
  parent_index_ = index;
  rejection_.reset();
  hang_ups_ = 0;
  pause_ = {};
  if (downward_) downward_->clear();
  hang_up();
}

void Uplink::emulate(const LinkSpec& link) {
  if (upward_) {
    upward_->set_speed(link);
    downward_->set_speed(link);
  } else if (link.bandwidth || link.latency) {
    upward_.emplace(link);
    downward_.emplace(link);
  }
}

Uplink::~Uplink() {
  if (!upward_ || !connected()) return;
  while (std::optional<Parcel> parcel = upward_->pop(kNever)) send_parcel(dialer_->socket(), {}, *parcel);
}

void Uplink::send(const Encoded& encoded) {
  if (!connected()) return;
  if (!upward_) return follow(outbox_.send(dialer_->socket(), outbox_.pack(encoded)));
  if (is_full(*upward_)) return follow(Outbox::State::overflowed);
  upward_->push(outbox_.pack(encoded), now());
  hub_.remind(upward_->next_arrival());
}

void Uplink::serve(Sources ready, const Transport::Receiver& receiver) {
  if (!dialer_ && now() >= redial_at_) {
    if (const Result<> dialled = attempt([&] { dial(); }); !dialled) {
      hub_.warn(dialled.error().what());
      hang_up();
    }
    ready |= Hub::kUplink | Hub::kUplinkEvents;
  }
  if (dialer_ && (ready & Hub::kUplinkEvents) != 0 && dialer_->update() == Dialer::State::connected) {
    rejection_.reset();
    hang_ups_ = 0;
    pause_ = {};
  }
  hub_.served(Hub::kUplinkEvents, false);

  const bool more = dialer_ && ((ready & Hub::kUplink) != 0 || dialer_->ended()) && read(receiver);
  if (!dialer_ || more || (ready & Hub::kUplink) != 0) hub_.served(Hub::kUplink, more);
  if (dialer_ && dialer_->ended() && !more) {
    note_end(dialer_->state());
    hang_up();
  }
  if (connected() && !outbox_.empty()) follow(outbox_.flush(dialer_->socket()));
  if (upward_) pass_delayed(receiver);
  if (!dialer_) hub_.remind(redial_at_);
}

bool Uplink::is_full(const DelayLine& line) const {
  return line.count() >= hub_.config.queue.messages || line.bytes() > hub_.config.queue.bytes;
}

void Uplink::dial() {
  dialer_.emplace(hub_.context, parent().credentials.address, &parent().credentials, routing_id_,
                  kSocketQueue);
  hub_.poller.add(dialer_->message_descriptor(), Hub::kUplink);
  hub_.poller.add(dialer_->event_descriptor(), Hub::kUplinkEvents);
}

void Uplink::hang_up() {
  if (dialer_) {
    hub_.poller.remove(dialer_->message_descriptor());
    hub_.poller.remove(dialer_->event_descriptor());
    dialer_->socket().set(zmq::sockopt::linger, 0);
    dialer_.reset();
  }
  outbox_.clear();
  if (upward_) upward_->clear();
  pause_ = std::clamp<Duration>(pause_ * 3 / 2, kShortestPause, kLongestPause);
  redial_at_ = now() + pause_;
  hub_.remind(redial_at_);
}

void Uplink::note_end(Dialer::State end) {
  const TransportConfig& config = hub_.config;
  hang_ups_ = end == Dialer::State::wrong_key ? hang_ups_ + 1 : 0;
  if (end != Dialer::State::unlisted && hang_ups_ < kHangUpsThatMeanAWrongKey) return rejection_.reset();
  const char* cause = end == Dialer::State::unlisted ? "does not list this node's key"
                                                     : "does not have the key that this node expects of it";
  rejection_ = fmt::format(
      "'{}' at {} {}: run `canopy invite TOPOLOGY --name {}{}` there, and pass what it prints with --token",
      parent().name, parent().credentials.address, cause, config.name,
      parent_index_ == 0 ? "" : " --node " + parent().name);
}

void Uplink::follow(Outbox::State state) {
  if (state == Outbox::State::overflowed) {
    hub_.warn(fmt::format("closed the link to '{}', whose queue is full", parent().name));
    hub_.report_closed(kParent);
    return hang_up();
  }
  if (state != Outbox::State::waiting) return hub_.sent_on(dialer_->socket(), Hub::kUplink);
  hub_.remind(outbox_.next_try());
  hub_.served(Hub::kUplink, has_input(dialer_->socket()));
}

// Returns whether more may be left. The receiver may send, and so end the connection.
bool Uplink::read(const Transport::Receiver& receiver) {
  for (std::size_t count = 0; count < kBatch && dialer_; ++count) {
    std::optional<Parcel> parcel = receive_parcel(dialer_->socket());
    if (!parcel) return false;
    if (parcel->head.empty()) continue;  // the parent only tested the connection
    if (!downward_) {
      deliver(std::move(*parcel), receiver);
    } else if (is_full(*downward_)) {
      downward_->clear();
      follow(Outbox::State::overflowed);
    } else {
      downward_->push(std::move(*parcel), now());
    }
  }
  return dialer_.has_value();
}

void Uplink::deliver(Parcel&& parcel, const Transport::Receiver& receiver) {
  Result<Envelope> envelope = unpack(std::move(parcel), &hub_.graphs);
  if (envelope) return receiver.message(kParent, PeerRole::parent, std::move(*envelope));
  hub_.warn(fmt::format("refused a message from '{}': {}", parent().name, envelope.error().what()));
}

void Uplink::pass_delayed(const Transport::Receiver& receiver) {
  const Instant time = now();
  while (std::optional<Parcel> parcel = upward_->pop(time))
    follow(outbox_.send(dialer_->socket(), std::move(*parcel)));
  for (std::size_t count = 0; count < kBatch; ++count) {
    std::optional<Parcel> parcel = downward_->pop(time);
    if (!parcel) break;
    deliver(std::move(*parcel), receiver);
  }
  hub_.remind(std::min(upward_->next_arrival(), downward_->next_arrival()));
}

}  // namespace canopy::wire
