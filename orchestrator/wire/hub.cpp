#include "orchestrator/wire/hub.h"

namespace canopy::wire {
namespace {

constexpr Sources kEverySource =
    Hub::kLocal | Hub::kRemote | Hub::kUplink | Hub::kUplinkEvents | Hub::kClosed;

constexpr Duration kSpin = std::chrono::microseconds(100);
constexpr Duration kQuickSuccession = std::chrono::microseconds(500);
constexpr int kInputsBeforeSpinning = 8;

}  // namespace

// A sender sets ready_ or reminder_ and then reads waiting_; here the order is the reverse.
// So one of the two always sees the other.
void Hub::wait(Instant until) {
  waiting_ = true;
  const bool has_work = (ready_ & kEverySource) != 0;
  ready_ |= has_work ? poller.wait(Instant()) : await_input(std::min(until, reminder_.load()));
  woken_ = false;
  waiting_ = false;
  waited_ = true;
}

// Waking a core that has gone to sleep can take as long as the rest of a hop. So while messages come in quick
// succession, and only then, the thread spins first.
Sources Hub::await_input(Instant until) {
  const Instant start = now();
  if (start - last_input_ > kQuickSuccession) inputs_in_quick_succession_ = 0;
  Sources ready = 0;
  const auto has_news = [&] {
    ready = poller.wait(Instant());
    return ready != 0 || woken_;
  };
  const bool spins =
      inputs_in_quick_succession_ == kInputsBeforeSpinning && until > start && !spinner_.is_unwise();
  if (!spins || !spinner_.until(std::min(kSpin, until - start), has_news)) ready = poller.wait(until);
  if (ready == 0) return 0;
  const Instant time = now();
  const bool is_quick = time - std::exchange(last_input_, time) <= kQuickSuccession;
  inputs_in_quick_succession_ =
      is_quick ? std::min(inputs_in_quick_succession_ + 1, kInputsBeforeSpinning) : 0;
  return ready;
}

// The poller's own note of it is lost on a spinning thread.
void Hub::wake() {
  woken_ = true;
  poller.wake();
}

Sources Hub::ready() { return waited_.exchange(false) ? ready_.load() : kEverySource; }

void Hub::served(Sources source, bool more) {
  if (!more) {
    ready_ &= ~source;
    return;
  }
  ready_ |= source;
  if (waiting_) wake();
}

void Hub::sent_on(zmq::socket_t& socket, Sources source) {
  // Asking the socket costs system calls, so it is left to the next receive if that is coming anyway.
  if ((ready_.fetch_or(source) & source) == 0 && waiting_) served(source, has_input(socket));
}

void Hub::remind(Instant time) {
  if (time >= reminder_.load()) return;
  reminder_ = time;
  if (waiting_) wake();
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
