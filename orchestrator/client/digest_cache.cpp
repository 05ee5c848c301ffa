#include "orchestrator/client/digest_cache.h"

#include <algorithm>

#include "orchestrator/core/messages.h"
#include "tasks/one_off.h"

namespace canopy::client {
namespace {

constexpr std::size_t kMostEntries = 64;
constexpr ByteCount kMostBytes = 128ULL << 20;
constexpr std::size_t kMostFingerprints = 4096;
constexpr std::size_t kMostInputs = 1024;
// A program that submits only a few values may well be run again with the same.
constexpr std::size_t kNewValuesHashed = 4;

// Only copies of one value share their layout's address. The bytes' would not do: a buffer can be refilled.
bool are_copies(const Value& one, const Value& other) { return &one.layout() == &other.layout(); }

// A host's cache also serves a run's later tasks.
std::vector<std::size_t> readers_of_inputs(const Graph& graph) {
  std::vector<std::size_t> readers(graph.inputs.size());
  for (const Task& task : graph.tasks) {
    for (const Source& source : task.after) {
      if (!source.is_task() && source.index < readers.size()) ++readers[source.index];
    }
  }
  return readers;
}

}  // namespace

void DigestCache::name(const Graph& graph, std::vector<Value>& inputs, Use use) {
  std::size_t used = 0;
  std::vector<std::size_t> readers;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const GraphInput& input = graph.inputs[i];
    const std::optional<Digest> known = inputs[i].known_digest();
    if ((known && !is_one_off(*known)) || (inputs[i].size() <= kLargestInlineValue && !input.resident))
      continue;
    if (readers.empty()) readers = readers_of_inputs(graph);
    const bool may_be_one_off = use == Use::unknown && !input.resident && readers[i] <= 1;
    inputs[i] = inputs[i].with_digest(name_of(inputs[i], input.name, may_be_one_off));
    ++used;
  }
  name_large_inputs(graph, inputs);  // any others are small, and not worth remembering
  if (used > 0) trim(used);
}

template <class Matches>
DigestCache::Entry* DigestCache::find(Matches matches) {
  const auto found = std::ranges::find_if(entries_, matches);
  if (found == entries_.end()) return nullptr;
  std::rotate(found, found + 1, entries_.end());
  return &entries_.back();
}

Digest DigestCache::name_of(const Value& value, const std::string& input, bool may_be_one_off) {
  std::unique_lock lock(mutex_);
  if (const Entry* copy = find([&](const Entry& entry) { return are_copies(entry.given, value); })) {
    new_in_a_row_.erase(input);
    return copy->digest;
  }
  lock.unlock();
  const std::size_t fingerprint = std::hash<std::string_view>()(value.text());
  lock.lock();
  if (note(input, fingerprint) > kNewValuesHashed && may_be_one_off) return new_one_off_name();
  Entry* equal = find([&](const Entry& entry) {
    return entry.fingerprint == fingerprint && entry.given.text() == value.text();
  });
  if (equal != nullptr) {
    equal->given = value;  // whose copies are now the likelier to come
    return equal->digest;
  }
  lock.unlock();
  const Digest digest = value.digest();
  lock.lock();
  bytes_ += value.size();
  entries_.push_back({value, fingerprint, digest});
  return digest;
}

std::size_t DigestCache::note(const std::string& input, std::size_t fingerprint) {
  if (std::ranges::find(fingerprints_, fingerprint) != fingerprints_.end()) {
    new_in_a_row_.erase(input);
    return 0;
  }
  fingerprints_.push_back(fingerprint);
  if (fingerprints_.size() > kMostFingerprints) fingerprints_.pop_front();
  if (new_in_a_row_.size() > kMostInputs) new_in_a_row_.clear();
  return ++new_in_a_row_[input];
}

void DigestCache::trim(std::size_t in_use) {
  const std::lock_guard lock(mutex_);
  while (entries_.size() > in_use && (entries_.size() > kMostEntries || bytes_ > kMostBytes)) {
    bytes_ -= entries_.front().given.size();
    entries_.pop_front();
  }
}

}  // namespace canopy::client
