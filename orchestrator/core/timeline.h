#pragma once

#include <span>
#include <vector>

#include "orchestrator/core/claims.h"
#include "orchestrator/core/schedule.h"
#include "traverser/machine.h"
#include "traverser/traverser.h"

namespace canopy {

enum class Figure : std::uint8_t { bound, typical };

// An admitted job or an expected one that would end with less to spare than it should have.
struct Endangered {
  std::uint64_t position;  // in the order of admission; expected ones come last
  const Job* job;          // null if it is only expected
  Instant end;
  bool late;
};

// Puts the admitted jobs, and any that are planned beside them, before the Traverser.
class Timeline {
 public:
  Timeline(Context& context, Schedule& schedule);

  // Follows a change of the configuration's hardware or calibration.
  void adopt_hardware();
  // Sets `start` and `end` of each planned job.
  // Parents come before their children in `planned`.
  std::vector<Endangered> solve(Figure figure, std::span<Job* const> planned,
                                std::span<const Expected> expected = {});
  // Whether a deferred job can start before its time without making another late.
  bool harmless_to_start(Job& job);
  // Call when the set of running jobs has changed, so that their progress is known.
  void update_speeds();
  // Activities solved so far: a measure of effort that needs no clock.
  std::uint64_t effort() const { return effort_; }

 private:
  bool only_appends(std::span<Job* const> planned) const;
  void add_joined_queues(Figure figure, std::span<Job* const> planned);
  void add_queue_as_one(std::uint32_t index, Figure figure);
  void add_everything(Figure figure, std::span<Job* const> planned, std::span<const Expected> expected);
  std::vector<Endangered> endangered(std::span<const Expected> expected) const;
  void add_background_load(std::span<Job* const> planned);
  void add(Job& job, Duration work);
  void add_dependencies(const Job& job);
  ActivityId add(const Expected& task, Figure figure);

  Context& context_;
  Schedule& schedule_;
  Traverser traverser_;
  std::vector<MachinePu> machine_;
  // A background job takes no slot from a deadline job, yet it loads the same paths to memory.
  std::vector<PuId> shadow_pus_;
  std::vector<Job*> others_;              // the admitted jobs that are before the Traverser
  std::vector<std::uint64_t> joined_in_;  // by PU: the last solution that had its queue
  std::uint64_t solutions_ = 0;
  std::vector<PuId> pus_;
  std::vector<Demand> demands_;
  std::vector<ActivityId> expected_activities_;
  std::uint64_t effort_ = 0;
};

// One that some change endangers, or delays while it is in danger but not yet late; or null.
// `before` is of a solution with nothing planned.
const Endangered* first_harmed(std::span<const Endangered> before, std::span<const Endangered> after);

}  // namespace canopy
