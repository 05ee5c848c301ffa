#pragma once

#include <optional>
#include <span>
#include <vector>

#include "orchestrator/wire/codec.h"
#include "orchestrator/wire/poller.h"

// A bundle is one frame that holds several small messages. ZeroMQ's cost, and the wake-ups of its threads,
// go by the frame.
namespace canopy::wire {

inline constexpr std::size_t kLargestBundle = 16'384;

// Gathers the messages of a burst. A lone message, or one of a few, is never held.
class Bundler {
 public:
  static constexpr Duration kLongestHold = std::chrono::milliseconds(1);

  // Shown each message in turn, it says whether it has kept it. If not, what it holds must be sent first; if
  // so, that may be due at once. `expected` is the caller's guess at how many more will follow.
  bool hold(const Encoded& message, std::size_t expected, Instant time);
  // When what it holds must be sent; kNever if that is nothing.
  Instant due() const { return due_; }
  // Valid until the next call of hold.
  std::optional<Encoded> take();

 private:
  bool is_burst(Instant time);

  std::vector<std::byte> bundle_;
  Instant due_ = kNever;
  Instant paced_;  // when the messages so far would have been sent, at the slowest pace of a burst
};

// The heads in a bundle; none if `frame` is not a well-formed one.
std::vector<std::span<const std::byte>> split_bundle(std::span<const std::byte> frame);

}  // namespace canopy::wire
