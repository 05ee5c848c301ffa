#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <limits>
#include <optional>
#include <string>

#include "hwgraph/limits.h"
#include "orchestrator/core/messages.h"

// Holding requests and offers to a node's Limits.
namespace canopy {

// The program that embeds the node. It is slowed by its own calls, so it needs no rate limit.
inline constexpr PeerId kOwnProgram = std::numeric_limits<PeerId>::max() - 1;

// Lets through `rate` events a second, and a second's worth at once. What it turns away costs nothing.
class RateLimit {
 public:
  bool admits(Instant now, double rate) {
    // Rounded down, so that a full second's worth fits.
    const Instant paid_until = std::max(paid_until_, now) + Duration(static_cast<std::int64_t>(1e9 / rate));
    if (paid_until - now > std::chrono::seconds(1)) return false;
    paid_until_ = paid_until;
    return true;
  }

 private:
  Instant paid_until_ = Instant::min();
};

// A bid also pays for the offer that follows if it wins. Otherwise bids could take the whole allowance, and
// nothing would ever start.
class OfferLimit {
 public:
  bool admits(const Offer& offer, Instant now, double rate) {
    const bool is_bid = offer.mode == Offer::Mode::bid;
    if (!is_bid && offer.directed && paid_for_ >= 1) {
      --paid_for_;
      return true;
    }
    if (!offers_.admits(now, rate)) return false;
    if (is_bid) paid_for_ = std::min(paid_for_ + 1, rate);
    return true;
  }

 private:
  RateLimit offers_;
  double paid_for_ = 0;
};

// Which limit the graph or an input passes, in words that follow the node's name.
template <class Inputs, class SizeOf>
std::optional<std::string> size_passed(const Limits& limits, const Graph& graph, const Inputs& inputs,
                                       SizeOf size_of) {
  if (graph.tasks.size() > limits.graph_tasks) {
    return fmt::format("has a limit of {} tasks in a graph, and this one has {}", limits.graph_tasks,
                       graph.tasks.size());
  }
  for (const auto& input : inputs) {
    if (const ByteCount size = std::invoke(size_of, input); size > limits.payload) {
      return fmt::format("has a payload limit of {}, and an input has {}", format_size(limits.payload),
                         format_size(size));
    }
  }
  return std::nullopt;
}

}  // namespace canopy
