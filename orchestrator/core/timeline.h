#pragma once

#include <span>
#include <vector>

#include "orchestrator/core/schedule.h"
#include "traverser/machine.h"
#include "traverser/traverser.h"

namespace canopy {

enum class Figure : std::uint8_t { bound, typical };

// Puts the admitted jobs, and any that are planned beside them, before the Traverser.
class Timeline {
 public:
  Timeline(Context& context, Schedule& schedule);

  // Sets `end` of each planned job, and returns the admitted jobs that would be late.
  // Parents come before their children in `planned`.
  std::vector<const Job*> solve(Figure figure, std::span<Job* const> planned);
  // Whether a deferred job can start before its time without making another late.
  bool harmless_to_start(Job& job);
  // Call when the set of running jobs has changed, so that their progress is known.
  void update_speeds();
  // Activities solved so far: a measure of effort that needs no clock.
  std::uint64_t effort() const { return effort_; }

 private:
  bool only_appends(std::span<Job* const> planned) const;
  void add_queues(Figure figure);
  void add_background_load(std::span<Job* const> planned);
  void add(Job& job, Duration work);
  void add_dependencies(const Job& job);

  Context& context_;
  Schedule& schedule_;
  Traverser traverser_;
  std::vector<MachinePu> machine_;
  // A background job takes no slot from a deadline job, yet it loads the same paths to memory.
  std::vector<PuId> shadow_pus_;
  std::vector<PuId> pus_;
  std::vector<Demand> demands_;
  std::uint64_t effort_ = 0;
};

// A job that is late `after` some change and was not `before` it, or null.
const Job* newly_late(std::vector<const Job*> before, std::span<const Job* const> after);

}  // namespace canopy
