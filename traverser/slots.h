#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "traverser/queues.h"
#include "traverser/traverser.h"

namespace canopy::traversal {

// A ready task's place in line.
struct Turn {
  std::int64_t priority;
  double ready;
  ActivityId task;
  std::uint32_t pu_count;
  const PuId* first_pu;

  std::span<const PuId> pus() const { return {first_pu, pu_count}; }
  bool operator<(const Turn& other) const {
    if (priority != other.priority) return priority < other.priority;
    return ready != other.ready ? ready < other.ready : task < other.task;
  }
};

// Hands out the PUs' slots in turn. A grant is provisional until it is confirmed: a task of no length can
// make others ready within the same instant, and those may rank before tasks that were just granted.
class Slots {
 public:
  void add_pu(std::uint32_t slots) { pus_.push_back({slots}); }
  bool can_be_shared(PuId pu) const { return pus_[pu].slots > 1 || pus_[pu].taken > 1; }

  // Takes slots out of turn, even if none is free.
  void seize(std::span<const PuId> pus) {
    for (const PuId pu : pus) ++pus_[pu].taken;
  }

  void release(std::span<const PuId> pus) {
    for (const PuId pu : pus) {
      --pus_[pu].taken;
      consider_first(pu);
    }
  }

  void request(const Turn& turn) {
    while (!granted_.empty() && turn < granted_.back()) {
      const Turn overtaken = granted_.back();
      granted_.pop_back();
      line_up(overtaken);
      release(overtaken.pus());
    }
    line_up(turn);
    if (can_start(turn)) candidates_.push(turn);
  }

  // Grants slots to the first task that can have them. Null if there is none.
  const Turn* grant() {
    while (!candidates_.empty()) {
      const Turn turn = candidates_.top();
      candidates_.pop();
      if (!can_start(turn)) continue;
      seize(turn.pus());
      for (const PuId pu : turn.pus()) {
        pus_[pu].line.pop();
        consider_first(pu);
      }
      return &granted_.emplace_back(turn);
    }
    return nullptr;
  }

  std::span<const Turn> provisional() const { return granted_; }
  void confirm_last() { granted_.pop_back(); }
  void confirm_all() { granted_.clear(); }

  // Only needed after a run that left tasks unfinished.
  void reset() {
    for (Pu& pu : pus_) {
      pu.taken = 0;
      pu.line.clear();
    }
  }

 private:
  struct Pu {
    std::uint32_t slots;
    std::uint32_t taken = 0;
    OrderedQueue<Turn> line;
  };

  void line_up(const Turn& turn) {
    for (const PuId pu : turn.pus()) pus_[pu].line.push(turn);
  }

  bool can_start(const Turn& turn) const {
    for (const PuId id : turn.pus()) {
      const Pu& pu = pus_[id];
      if (pu.taken >= pu.slots || pu.line.empty() || pu.line.top().task != turn.task) return false;
    }
    return true;
  }

  void consider_first(PuId id) {
    const Pu& pu = pus_[id];
    if (pu.taken < pu.slots && !pu.line.empty()) candidates_.push(pu.line.top());
  }

  std::vector<Pu> pus_;
  OrderedQueue<Turn> candidates_;  // includes every task that can start
  std::vector<Turn> granted_;      // provisional, in turn
};

}  // namespace canopy::traversal
