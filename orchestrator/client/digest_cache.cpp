#include "orchestrator/client/digest_cache.h"

#include <algorithm>

#include "orchestrator/core/messages.h"

namespace canopy::client {
namespace {

constexpr std::size_t kMostEntries = 64;
constexpr ByteCount kMostBytes = 128ULL << 20;

// Only copies of one value share their layout's address. The bytes' would not do: a buffer can be refilled.
bool are_copies(const Value& one, const Value& other) { return &one.layout() == &other.layout(); }

}  // namespace

void DigestCache::name(const Graph& graph, std::vector<Value>& inputs) {
  std::size_t used = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].known_digest() || (inputs[i].size() <= kLargestInlineValue && !graph.inputs[i].resident))
      continue;
    inputs[i] = named(inputs[i]);
    ++used;
  }
  name_large_inputs(graph, inputs);  // any others are small, and not worth remembering
  if (used == 0) return;
  const std::lock_guard lock(mutex_);
  while (entries_.size() > used && (entries_.size() > kMostEntries || bytes_ > kMostBytes)) {
    bytes_ -= entries_.front().given.size();
    entries_.pop_front();
  }
}

Value DigestCache::named(const Value& value) {
  std::unique_lock lock(mutex_);
  const auto known =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return are_copies(entry.given, value); });
  if (known != entries_.end()) {
    std::rotate(known, known + 1, entries_.end());
    return entries_.back().named;
  }
  lock.unlock();
  Entry entry{value, value.with_digest()};
  lock.lock();
  bytes_ += value.size();
  return entries_.emplace_back(std::move(entry)).named;
}

}  // namespace canopy::client
