#include "orchestrator/wire/kept_inputs.h"

#include <algorithm>

#include "orchestrator/wire/codec.h"
#include "tasks/one_off.h"

namespace canopy::wire {
namespace {

// Part of the protocol, since both ends must agree.
constexpr std::size_t kMostValues = 16;
constexpr ByteCount kLargestKept = 256ULL << 20;

}  // namespace

bool KeptInputs::may_keep(const Value& input) {
  if (input.size() <= kLargestCopiedValue || input.size() > kLargestKept) return false;
  const std::optional<Digest> digest = input.known_digest();
  return digest && !is_one_off(*digest);
}

void KeptInputs::leave_out(std::vector<Value>& inputs) {
  for (Value& input : inputs) {
    if (!may_keep(input)) continue;
    if (const Entry* kept = use(input.digest()); kept != nullptr && kept->layout == input.layout()) {
      input = Value().with_digest(kept->digest);
    } else {
      keep(input, {});
    }
  }
}

Result<> KeptInputs::put_back(std::vector<Value>& inputs) {
  for (Value& input : inputs) {
    if (may_keep(input)) keep(input, input);
    const std::optional<Digest> digest = input.empty() ? input.known_digest() : std::nullopt;
    if (!digest) continue;
    if (const Entry* kept = use(*digest)) {
      input = kept->value;
    } else if (*digest != Value().digest()) {
      return Error("an input was left out that the node has not kept");
    }
  }
  return {};
}

const KeptInputs::Entry* KeptInputs::use(const Digest& digest) {
  const auto found = std::ranges::find(entries_, digest, &Entry::digest);
  if (found == entries_.end()) return nullptr;
  std::rotate(found, found + 1, entries_.end());
  return &entries_.back();
}

void KeptInputs::keep(const Value& input, Value held) {
  if (const Entry* in_another_layout = use(input.digest())) {
    bytes_ -= in_another_layout->size;
    entries_.pop_back();
  }
  entries_.push_back({input.digest(), input.layout(), input.size(), std::move(held)});
  bytes_ += input.size();
  while (entries_.size() > kMostValues || bytes_ > allowance_) {
    bytes_ -= entries_.front().size;
    entries_.pop_front();
  }
}

}  // namespace canopy::wire
