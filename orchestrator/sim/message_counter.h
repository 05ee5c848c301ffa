#pragma once

#include <map>
#include <utility>
#include <vector>

#include "orchestrator/sim/simulator.h"

namespace canopy::sim {

// Counts the hops between nodes for each submitted run. Heartbeats and streams' frames belong to none.
class MessageCounter {
 public:
  using Run = std::pair<Incarnation, RunId>;

  void on_send(const Simulator& simulator, NodeId from, const Message& message);
  // Absent if it has sent nothing.
  std::optional<Duration> last_sent(const Run& run) const;
  // Returns its count, and forgets the run.
  std::uint64_t take(const Run& run);

 private:
  struct Tally {
    std::uint64_t messages = 0;
    Duration last_sent{};
    std::vector<PartId> ids;
    std::vector<Digest> digests;
  };

  Tally* tally_of(const Message& message);
  Tally* find(const PartId& id) const;
  Tally* find(const Digest& digest) const;
  Tally* adopt(Tally* tally, const PartId& id);

  std::map<Run, Tally> tallies_;
  std::map<PartId, Tally*> by_id_;      // of parts and transfers
  std::map<Digest, Tally*> by_digest_;  // the run that offered it last
};

}  // namespace canopy::sim
