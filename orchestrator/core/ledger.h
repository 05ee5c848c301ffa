#pragma once

#include <set>
#include <unordered_map>
#include <vector>

#include "orchestrator/core/journal.h"
#include "orchestrator/core/outbound.h"
#include "orchestrator/core/peers.h"

namespace canopy {

// The parts of this node's runs, from the offer to the release.
class Ledger {
 public:
  Ledger(Context& context, Peers& peers, Outbound& outbound, Journal& journal)
      : context_(context), peers_(peers), outbound_(outbound), journal_(journal) {}

  // Each makes an offer under a new id, in Mode::run.
  Offer offer_whole(const Run& run);
  // With its checkpoint, if the run has one.
  Offer offer_task(const Run& run, std::uint32_t task);
  Offer offer_afresh(const Run& run, std::uint32_t task);

  OwnedPart& open(Run& run, std::optional<std::uint32_t> task, const Offer& offer);
  OwnedPart* find(const PartId& id);
  // Gives a part that is only offered a new id.
  PartId renumber(OwnedPart& part);
  void place(OwnedPart& part, Placement&& placement);
  // Has its inputs sent to it, and commits it if it is held. A detached task that may not start twice
  // stays held until the journal knows of it.
  void start(OwnedPart& part, bool output_leaves_node);
  // Has one input sent to it. False if nobody has the value or is making it.
  bool deliver(const OwnedPart& part, std::uint32_t slot);
  // Asks its host to give it back if it still lacks an input.
  void recall(const OwnedPart& part);
  // Releases it at its host.
  void close(OwnedPart& part);
  void close_all(Run& run);
  // Those of tasks with a deadline that have not started.
  void close_holds(Run& run);

  bool may_repeat(const Task& task) const;
  // Renews the leases of remote parts; a host that has lost one answers Gone.
  void probe();
  std::vector<PartId> parts_behind(PeerId peer) const;
  std::size_t size() const { return parts_.size(); }

 private:
  Offer offer(const Run& run, std::shared_ptr<const Graph> graph);
  bool returns_output(const Run& run, std::uint32_t task) const;
  void start_once_journalled(const PartId& id, bool output_leaves_node);
  void commit(OwnedPart& part, bool output_leaves_node);
  void deliver_to_started_consumers(const OwnedPart& part);
  PartId id(const OwnedPart& part) const { return {context_.config.incarnation, part.serial}; }

  Context& context_;
  Peers& peers_;
  Outbound& outbound_;
  Journal& journal_;
  std::unordered_map<std::uint64_t, OwnedPart> parts_;
  std::set<std::uint64_t> remote_parts_;
};

// Calls `visit` with the index of each task in the part.
template <class Visit>
void for_each_task(const OwnedPart& part, Visit&& visit) {
  const std::size_t count = part.task ? 1 : part.run->graph->tasks.size();
  for (std::uint32_t position = 0; position < count; ++position)
    visit(part.task.value_or(position), position);
}

}  // namespace canopy
