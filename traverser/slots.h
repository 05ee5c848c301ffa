#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "traverser/buffer.h"
#include "traverser/ordered_queue.h"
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

// Hands out the PUs' slots in turn.
//
// Who wins does not depend on the order in which the PUs are looked at, until a task of no length takes part:
// it can make others ready within the same instant, and those may rank before tasks that were just granted.
// While one waits, grants are therefore made one at a time, and are provisional.
class Slots {
 public:
  void add_pu(std::uint32_t slots) { pus_.push_back({slots}); }
  bool is_overfull(PuId pu) const { return pus_[pu].taken > pus_[pu].slots; }

  // Takes slots out of turn, even if none is free.
  void seize(std::span<const PuId> pus) {
    for (const PuId pu : pus) ++pus_[pu].taken;
  }

  void release(std::span<const PuId> pus) {
    for (const PuId id : pus) {
      Pu& pu = pus_[id];
      --pu.taken;
      changed_.push_if(!pu.line.empty(), id);
    }
  }

  [[gnu::always_inline]] void request(Turn turn) {
    while (!provisional_.empty() && turn < provisional_.back()) revoke_last();
    line_up(turn);
    changed_.push_if(pus_[*turn.first_pu].has_room(), *turn.first_pu);
  }

  // Grants slots to the first task that can have them, if there is one.
  std::optional<ActivityId> grant_provisionally() {
    while (!changed_.empty()) {
      if (const Turn* turn = winner_on(changed_.pop())) candidates_.push(*turn);
    }
    while (!candidates_.empty()) {
      const Turn turn = candidates_.top();
      candidates_.pop();
      if (!can_start(turn)) continue;
      take(turn.pus());
      provisional_.push(turn);
      return turn.task;
    }
    return std::nullopt;
  }
  void confirm_last() { provisional_.pop(); }

  // Ends the instant: calls `start` for each provisional grant, and for every other task that can have slots.
  template <class Start>
  void grant_all(const Start& start) {
    for (; !candidates_.empty(); candidates_.pop()) changed_.push(*candidates_.top().first_pu);
    while (!provisional_.empty()) start(provisional_.pop().task);
    while (!changed_.empty()) {
      const Turn* turn = winner_on(changed_.pop());
      if (turn == nullptr) continue;
      const ActivityId task = turn->task;
      take(turn->pus());
      start(task);
    }
  }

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

    bool has_room() const { return taken < slots; }
    const Turn* next() const { return has_room() && !line.empty() ? &line.top() : nullptr; }
  };

  [[gnu::always_inline]] void line_up(Turn turn) {
    for (const PuId pu : turn.pus()) pus_[pu].line.push(turn);
  }

  [[gnu::noinline]] void revoke_last() {
    const Turn overtaken = provisional_.pop();
    line_up(overtaken);
    release(overtaken.pus());
  }

  bool can_start(const Turn& turn) const {
    return std::ranges::all_of(turn.pus(), [&](PuId pu) {
      const Turn* next = pus_[pu].next();
      return next != nullptr && next->task == turn.task;
    });
  }

  const Turn* winner_on(PuId pu) const {
    const Turn* next = pus_[pu].next();
    return next != nullptr && (next->pu_count == 1 || can_start(*next)) ? next : nullptr;
  }

  // For the task that is first on them all.
  void take(std::span<const PuId> pus) {
    for (const PuId id : pus) {
      Pu& pu = pus_[id];
      ++pu.taken;
      pu.line.pop();
      if (pu.has_room()) changed_.push(id);
    }
  }

  std::vector<Pu> pus_;
  // A task that can start is first on one of these PUs, or among the candidates.
  Buffer<PuId> changed_;
  OrderedQueue<Turn> candidates_;
  Buffer<Turn> provisional_;  // in turn
};

}  // namespace canopy::traversal
