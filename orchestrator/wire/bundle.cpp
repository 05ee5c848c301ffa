#include "orchestrator/wire/bundle.h"

#include <algorithm>
#include <cstring>
#include <string_view>

namespace canopy::wire {
namespace {

// The mark is followed by each head's size and its bytes, padded to keep the next aligned.
// Its second half stands where a message has the protocol's identifier.
constexpr std::string_view kMark("\0\0\0\0CNPB", 8);
using HeadSize = std::uint64_t;

constexpr Duration kSlowestPace = std::chrono::microseconds(50);
constexpr int kShortestBurst = 8;
// How far a burst may run ahead of that pace, and so how long a pause it survives.
constexpr Duration kLongestLead = 16 * kSlowestPace;
// A message that is one of many in flight waits behind them anyway, so it loses little by a longer hold.
constexpr Duration kShortestHold = std::chrono::microseconds(100);
constexpr Duration kHoldForEach = std::chrono::microseconds(2);

std::size_t padded(std::size_t size) { return (size + 7) / 8 * 8; }

}  // namespace

bool Bundler::is_burst(Instant time) {
  paced_ = std::clamp(paced_ + kSlowestPace, time + kSlowestPace, time + kLongestLead);
  return paced_ - time > kShortestBurst * kSlowestPace;
}

bool Bundler::hold(const Encoded& message, std::size_t expected, Instant time) {
  const bool may_wait = is_burst(time) && expected > 0;
  if ((!may_wait && due_ == kNever) || !message.attachments.empty()) return false;
  const std::size_t start = due_ == kNever ? kMark.size() : bundle_.size();
  const HeadSize size = message.head.size();
  const std::size_t end = start + sizeof(size) + padded(size);
  if (end > kLargestBundle) return false;
  if (due_ == kNever) {
    const auto mark = std::as_bytes(std::span(kMark));
    bundle_.assign(mark.begin(), mark.end());
    due_ = time + std::clamp<Duration>(kHoldForEach * static_cast<std::int64_t>(expected), kShortestHold,
                                       kLongestHold);
  }
  bundle_.resize(end);
  std::memcpy(&bundle_[start], &size, sizeof(size));
  std::ranges::copy(message.head, bundle_.data() + start + sizeof(size));
  const bool has_room_for_another = end + (end - start) <= kLargestBundle;
  if (!may_wait || !has_room_for_another) due_ = time;
  return true;
}

std::optional<Encoded> Bundler::take() {
  if (std::exchange(due_, kNever) == kNever) return std::nullopt;
  return Encoded{bundle_};
}

std::vector<std::span<const std::byte>> split_bundle(std::span<const std::byte> frame) {
  const std::string_view text(reinterpret_cast<const char*>(frame.data()), frame.size());
  if (!text.starts_with(kMark) || frame.size() > kLargestBundle || frame.size() % 8 != 0) return {};
  std::vector<std::span<const std::byte>> heads;
  for (auto rest = frame.subspan(kMark.size()); !rest.empty();) {
    HeadSize size = 0;
    std::memcpy(&size, rest.data(), sizeof(size));
    rest = rest.subspan(sizeof(size));
    if (size > rest.size()) return {};
    heads.push_back(rest.first(size));
    rest = rest.subspan(padded(size));
  }
  return heads;
}

}  // namespace canopy::wire
