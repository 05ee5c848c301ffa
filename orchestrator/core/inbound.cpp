#include "orchestrator/core/inbound.h"

#include <algorithm>

#include "orchestrator/core/one_off_route.h"
#include "orchestrator/core/parts.h"
#include "tasks/one_off.h"

namespace canopy {
namespace {

constexpr Duration kFetchPatience = 5s;
// Long, because a value that is not urgent waits for all that are.
constexpr Duration kAssemblyPatience = 10min;
constexpr int kMostTransfersOfOneValue = 3;

// A checkpoint will be offered by its digest, and hashing a large one in one go would hold up the node.
bool is_hashed(const Chunk& chunk) {
  if (chunk.purpose == Chunk::For::cache) return !is_one_off(chunk.digest);
  return chunk.purpose == Chunk::For::output && chunk.slot >= kInterimCheckpointSlot &&
         chunk.size > kLargestInlineValue;
}

}  // namespace

void Inbound::fetch(const Offer& offer, const Digest& digest, bool urgent) {
  Fetch& fetch =
      fetches_.try_emplace(name_along(offer.way_back, digest), Fetch{urgent, 0, context_.now}).first->second;
  // Until something comes, the owner that was asked before may no longer have it.
  if (fetch.received > 0 && (fetch.urgent || !urgent)) return;
  fetch.urgent = fetch.urgent || urgent;
  peers_.send_along(offer.way_back, Want{digest, urgent, offer.path});
}

ByteCount Inbound::received(const Digest& digest) const {
  const auto fetch = fetches_.find(digest);
  return fetch == fetches_.end() ? 0 : fetch->second.received;
}

void Inbound::on_chunk(const Route& way_back, Chunk&& chunk, bool wanted) {
  const auto known = assemblies_.find(chunk.transfer);
  const bool continues = known != assemblies_.end() && known->second.size == chunk.size &&
                         known->second.hashed == is_hashed(chunk);
  const bool begins = known == assemblies_.end() && chunk.offset == 0;
  const bool valid = chunk.size <= kLargestValue && chunk.offset <= chunk.size &&
                     chunk.piece.size() <= chunk.size - chunk.offset && chunk.layout.describes(chunk.size);
  if (wanted && valid && known == assemblies_.end() && !begins)
    return;  // the first was lost, and will come again
  if (!wanted || !valid || !(begins || continues)) {
    assemblies_.erase(chunk.transfer);
    peers_.send_along(way_back, Credit{chunk.transfer, 0, true});
    return;
  }

  const bool for_cache = chunk.purpose == Chunk::For::cache;
  if (begins && chunk.piece.size() == chunk.size) {
    peers_.send_along(way_back, Credit{chunk.transfer, chunk.size});
    const Value bytes = chunk.piece.slice(0, chunk.size);
    complete(std::move(chunk), bytes, is_hashed(chunk) ? bytes.digest() : Digest{});
    return;
  }

  if (begins && !make_room(target_of(chunk))) return;  // it will come again
  Assembly& assembly = assemblies_[chunk.transfer];
  if (begins) {
    assembly.target = target_of(chunk);
    assembly.size = chunk.size;
    assembly.hashed = is_hashed(chunk);
    assembly.bytes.reserve(chunk.size);
  }
  // A chunk that is sent again may be cut differently, and overlap what is here.
  if (const ByteCount have = assembly.bytes.size();
      chunk.offset <= have && have < chunk.offset + chunk.piece.size()) {
    const std::string_view fresh = chunk.piece.text().substr(have - chunk.offset);
    assembly.bytes += fresh;
    if (assembly.hashed) assembly.hasher.add(std::as_bytes(std::span(fresh)));
  }
  assembly.last_progress = context_.now;
  if (for_cache) {
    Fetch& fetch = fetches_[chunk.digest];
    fetch.received = assembly.bytes.size();
    fetch.last_progress = context_.now;
  }
  peers_.send_along(way_back, Credit{chunk.transfer, assembly.bytes.size()});
  if (assembly.bytes.size() < assembly.size) return;

  const Value bytes(std::move(assembly.bytes));
  const Digest digest = assembly.hasher.finish();
  assemblies_.erase(chunk.transfer);
  complete(std::move(chunk), bytes, digest);
}

Inbound::Target Inbound::target_of(const Chunk& chunk) {
  if (chunk.purpose == Chunk::For::cache) return {chunk.purpose, chunk.digest, {}, 0};
  return {chunk.purpose, {}, chunk.part, chunk.slot};
}

bool Inbound::make_room(const Target& target) {
  int rivals = 0;
  auto stalest = assemblies_.end();
  for (auto entry = assemblies_.begin(); entry != assemblies_.end(); ++entry) {
    if (entry->second.target != target) continue;
    ++rivals;
    if (rivals == 1 || entry->second.last_progress < stalest->second.last_progress) stalest = entry;
  }
  if (rivals < kMostTransfersOfOneValue) return true;
  if (context_.now - stalest->second.last_progress <= kFetchPatience) return false;
  assemblies_.erase(stalest);
  return true;
}

void Inbound::complete(Chunk&& chunk, const Value& bytes, const Digest& digest) {
  chunk.offset = 0;
  chunk.piece = bytes.with_layout(chunk.layout);
  if (chunk.purpose == Chunk::For::cache) {
    if (is_hashed(chunk) && digest != chunk.digest) {
      context_.emit(Log{true, "discarded a value that does not match its digest"});
      return;
    }
    fetches_.erase(chunk.digest);
    chunk.piece = chunk.piece.with_digest(chunk.digest);
  } else if (is_hashed(chunk)) {
    chunk.piece = chunk.piece.with_digest(digest);
  }
  context_.loopback.push(std::move(chunk));
}

void Inbound::beat() {
  std::erase_if(assemblies_, [&](const auto& entry) {
    return context_.now - entry.second.last_progress > kAssemblyPatience;
  });
  std::erase_if(fetches_, [&](const auto& entry) {
    return context_.now - entry.second.last_progress > kFetchPatience;
  });
}

}  // namespace canopy
