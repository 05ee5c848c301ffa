#include "orchestrator/core/store.h"

#include "tasks/one_off.h"

namespace canopy {
namespace {

// Counting each entry's bookkeeping bounds the number of tiny values too.
ByteCount footprint(const Value& value) { return value.size() + 512; }

Digest name_of(const Value& value) { return value.known_digest() ? *value.known_digest() : value.digest(); }

}  // namespace

void Store::pin(const Value& value) {
  Pinned& entry = pinned_.try_emplace(name_of(value), Pinned{value}).first->second;
  if (entry.pins++ == 0) pinned_bytes_ += entry.value.size();
}

void Store::unpin(const Value& value) {
  const auto entry = pinned_.find(name_of(value));
  if (--entry->second.pins > 0) return;
  pinned_bytes_ -= entry->second.value.size();
  pinned_.erase(entry);
}

void Store::cache(const Value& value) {
  if (is_one_off(name_of(value))) return;  // nothing vouches for its content
  if (footprint(value) > cache_limit_ || cached_.contains(name_of(value))) return;
  cached_[name_of(value)] = by_last_use_.insert(by_last_use_.end(), value);
  cached_bytes_ += footprint(value);
  while (cached_bytes_ > cache_limit_) {
    cached_bytes_ -= footprint(by_last_use_.front());
    cached_.erase(name_of(by_last_use_.front()));
    by_last_use_.pop_front();
  }
}

std::optional<Value> Store::find(const Digest& digest) {
  const auto cached = cached_.find(digest);
  if (cached == cached_.end()) return find_pinned(digest);
  by_last_use_.splice(by_last_use_.end(), by_last_use_, cached->second);
  return *cached->second;
}

std::optional<Value> Store::find_pinned(const Digest& digest) const {
  const auto pinned = pinned_.find(digest);
  return pinned == pinned_.end() ? std::nullopt : std::optional(pinned->second.value);
}

}  // namespace canopy
