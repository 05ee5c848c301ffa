#include "orchestrator/sim/message_counter.h"

#include <type_traits>

namespace canopy::sim {

void MessageCounter::on_send(const Simulator& simulator, NodeId from, const Message& message) {
  // Whatever a run sends begins with an offer from its owner.
  const auto* offer = std::get_if<Offer>(&message);
  const bool begins = offer != nullptr && offer->way_back.empty() && offer->stream == 0;
  if (const auto run = begins ? simulator.run_of(from, offer->part) : std::nullopt) {
    Tally* tally = adopt(&tallies_[{offer->part.owner, *run}], offer->part);
    for (const OfferedInput& input : offer->inputs) {
      if (input.via == OfferedInput::Via::digest && std::exchange(by_digest_[input.digest], tally) != tally)
        tally->digests.push_back(input.digest);
    }
  }
  if (Tally* tally = tally_of(message)) {
    ++tally->messages;
    tally->last_sent = simulator.now();
  }
}

MessageCounter::Tally* MessageCounter::tally_of(const Message& message) {
  return std::visit(
      [&]<class Body>(const Body& body) -> Tally* {
        if constexpr (std::is_same_v<Body, Chunk>) {
          if (Tally* known = find(body.transfer)) return known;
          return adopt(body.purpose == Chunk::For::cache ? find(body.digest) : find(body.part),
                       body.transfer);
        } else if constexpr (std::is_same_v<Body, Credit>) {
          return find(body.transfer);
        } else if constexpr (std::is_same_v<Body, Want>) {
          return find(body.digest);
        } else if constexpr (std::is_same_v<Body, Deliver>) {
          // A consumer on the owner's own PUs was never offered to another node.
          return adopt(find(body.part), body.consumer);
        } else if constexpr (requires { body.part; }) {
          return find(body.part);
        } else {
          return nullptr;
        }
      },
      message);
}

MessageCounter::Tally* MessageCounter::find(const PartId& id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

MessageCounter::Tally* MessageCounter::find(const Digest& digest) const {
  const auto found = by_digest_.find(digest);
  return found == by_digest_.end() ? nullptr : found->second;
}

MessageCounter::Tally* MessageCounter::adopt(Tally* tally, const PartId& id) {
  if (tally != nullptr && by_id_.emplace(id, tally).second) tally->ids.push_back(id);
  return tally;
}

std::optional<Duration> MessageCounter::last_sent(const Run& run) const {
  const auto found = tallies_.find(run);
  return found == tallies_.end() ? std::nullopt : std::optional(found->second.last_sent);
}

std::uint64_t MessageCounter::take(const Run& run) {
  const auto entry = tallies_.extract(run);
  if (entry.empty()) return 0;
  const Tally& tally = entry.mapped();
  for (const PartId& id : tally.ids) by_id_.erase(id);
  for (const Digest& digest : tally.digests) {
    if (find(digest) == &tally) by_digest_.erase(digest);
  }
  return tally.messages;
}

}  // namespace canopy::sim
