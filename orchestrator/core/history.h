#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "orchestrator/core/run.h"

namespace canopy {

// Adds to what a run's explanation will say, up to a limit.
void record(Run& run, std::vector<Candidate>& candidates);
// The sentence that tells the client why. Also records the refusal's candidates, whatever the limit.
std::string explain_refusal(Run& run, Refusal&& refusal);

// Explanations of the latest runs that have ended.
class History {
 public:
  void add(Explanation&& explanation);
  const Explanation* find(RunId run) const;

 private:
  // Apart, so that a flood of runs that went well cannot push out the few that did not.
  std::deque<Explanation> ok_;
  std::deque<Explanation> others_;
};

}  // namespace canopy
