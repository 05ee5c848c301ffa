#include "orchestrator/sim/channel.h"

#include <algorithm>

namespace canopy::sim {

ByteCount payload_size(const Message& message) {
  ByteCount size = 0;
  if (const auto* chunk = std::get_if<Chunk>(&message)) {
    size = chunk->piece.size();
  } else if (const auto* done = std::get_if<Done>(&message)) {
    size = done->value ? done->value->size() : 0;
  } else if (const auto* offer = std::get_if<Offer>(&message)) {
    for (const OfferedInput& input : offer->inputs) size += input.value.size();
  }
  return size;
}

int Channel::copies(Random& random) const {
  int copies = 1;
  for (const Fault* fault : faults_) {
    if (fault->kind == Fault::Kind::partition) return 0;
    if (fault->kind == Fault::Kind::loss && random.chance(fault->amount)) return 0;
    if (fault->kind == Fault::Kind::duplication && random.chance(fault->amount)) copies = 2;
  }
  return copies;
}

Duration Channel::carry(Duration now, ByteCount size, Random& random) {
  free_at_ = std::max(free_at_, now);
  if (link_.bandwidth)
    free_at_ = std::min(free_at_ + from_seconds(static_cast<double>(size) / *link_.bandwidth), kForever);
  Duration arrival = free_at_ + link_.latency.value_or(Duration::zero());
  for (const Fault* fault : faults_) {
    if (fault->kind == Fault::Kind::delay) arrival += random.up_to(fault->delay);
  }
  last_arrival_ = std::max(last_arrival_, arrival);
  return last_arrival_;
}

}  // namespace canopy::sim
