#pragma once

#include <atomic>
#include <deque>
#include <functional>

#include "orchestrator/core/core.h"

namespace canopy {

// An executor admits no larger graph, as the job that it has just launched on itself would wait.
inline constexpr std::size_t kMostTasksHandedOver = 16;

// Shares the core between the loop and the executors when messages come faster than one at a time.
//
// In a burst of very short runs it keeps one client's submissions for the executor that is ending them. That
// takes one whenever it would otherwise be idle, so each run begins and ends in one CPU's cache. Admitted all
// at once, they cost twice as much.
//
// All but pause need the node's lock.
class Pacer {
 public:
  struct Hooks {
    std::function<void(Received&&)> admit;
    std::function<void()> flush;  // sends replies that are due; called during pause, without the lock
  };
  explicit Pacer(Hooks hooks) : hooks_(std::move(hooks)) {}

  // The loop calls these three in turn.
  void before_receiving();
  // Returns whether it has kept the message. If not, it has none left of that peer's.
  bool keep(PeerId peer, PeerRole role, Envelope& envelope);
  // Lets executors go first for a while. Returns until when the loop may then wait.
  Instant pause(Instant next_timer);

  void admit_all();

  void note_launch(std::uint32_t pu) {
    has_launched_ = true;
    last_launched_ = pu;
  }

  // On the executor of `pu`. `step` tells the core.
  template <class Step>
  void end_job(std::uint32_t pu, bool was_short, Step&& step) {
    has_launched_ = false;
    step();
    jobs_ended_.store(jobs_ended_ + 1, std::memory_order_relaxed);
    jobs_are_short_.store(was_short, std::memory_order_relaxed);
    // Only the executor of the last launch counts as idle, or the core's state would move to and fro.
    if (!burst_.empty()) feed(was_short && !has_launched_ && last_launched_ == pu);
  }

 private:
  void admit_one();
  void feed(bool is_idle);
  void nap(Duration time) const;
  void give_way(Instant limit) const;
  bool leave_burst_to_executors(Instant limit) const;

  const Hooks hooks_;
  std::deque<Received> burst_;
  bool has_launched_ = false;
  std::uint32_t last_launched_ = 0;

  // Read during a pause
  std::atomic<std::size_t> burst_size_ = 0;
  std::atomic<std::uint64_t> jobs_ended_ = 0;
  std::atomic<bool> jobs_are_short_ = false;

  // The loop's own
  std::size_t received_ = 0;
  bool executors_keep_up_ = true;
};

}  // namespace canopy
