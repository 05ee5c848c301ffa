#include "orchestrator/wire/hub.h"

namespace canopy::wire {
namespace {

constexpr Sources kEverySource =
    Hub::kLocal | Hub::kRemote | Hub::kUplink | Hub::kUplinkEvents | Hub::kClosed;

}  // namespace

// A sender sets ready_ or reminder_ and then reads waiting_; here the order is the reverse.
// So one of the two always sees the other.
void Hub::wait(Instant until) {
  waiting_ = true;
  const bool has_work = (ready_ & kEverySource) != 0;
  ready_ |= poller.wait(has_work ? Instant() : std::min(until, reminder_.load()));
  waiting_ = false;
  waited_ = true;
}

Sources Hub::ready() { return waited_.exchange(false) ? ready_.load() : kEverySource; }

void Hub::served(Sources source, bool more) {
  if (!more) {
    ready_ &= ~source;
    return;
  }
  ready_ |= source;
  if (waiting_) poller.wake();
}

void Hub::sent_on(zmq::socket_t& socket, Sources source) {
  // Asking the socket costs system calls, so it is left to the next receive if that is coming anyway.
  if ((ready_.fetch_or(source) & source) == 0 && waiting_) served(source, has_input(socket));
}

void Hub::remind(Instant time) {
  if (time >= reminder_.load()) return;
  reminder_ = time;
  if (waiting_) poller.wake();
}

void Hub::report_closed(PeerId peer) {
  closed_.push_back(peer);
  served(kClosed, true);
}

std::vector<PeerId> Hub::take_closed() {
  served(kClosed, false);
  return std::exchange(closed_, {});
}

void Hub::warn(const std::string& text) {
  if (text == last_warning_ || now() < quiet_until_) return;
  last_warning_ = text;
  quiet_until_ = now() + std::chrono::seconds(1);
  if (config.warn) {
    config.warn(text);
  } else {
    std::fputs(fmt::format("canopy: {}: {}\n", config.name, text).c_str(), stderr);
  }
}

}  // namespace canopy::wire
