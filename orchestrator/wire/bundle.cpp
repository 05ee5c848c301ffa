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

std::size_t padded(std::size_t size) { return (size + 7) / 8 * 8; }

}  // namespace

bool Bundler::is_burst(Instant time) {
  paced_ = std::clamp(paced_ + kSlowestPace, time + kSlowestPace, time + kLongestLead);
  return paced_ - time > kShortestBurst * kSlowestPace;
}

bool Bundler::hold(const Encoded& message, bool more_expected, Instant time) {
  if (!is_burst(time) || !more_expected || time >= due_ || !message.attachments.empty()) return false;
  const std::size_t start = due_ == kNever ? kMark.size() : bundle_.size();
  const HeadSize size = message.head.size();
  const std::size_t end = start + sizeof(size) + padded(size);
  if (end > kLargestBundle) return false;
  if (due_ == kNever) {
    const auto mark = std::as_bytes(std::span(kMark));
    bundle_.assign(mark.begin(), mark.end());
    due_ = time + kLongestHold;
  }
  bundle_.resize(end);
  std::memcpy(&bundle_[start], &size, sizeof(size));
  std::ranges::copy(message.head, bundle_.data() + start + sizeof(size));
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
