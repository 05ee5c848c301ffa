#pragma once

#include <array>
#include <optional>
#include <vector>

#include "orchestrator/core/estimator.h"
#include "orchestrator/core/timeline.h"

namespace canopy {

// Maps a part with a deadline onto this node's PUs, if it will be on time and make no admitted job late.
class Admission {
 public:
  Admission(Context& context, Schedule& schedule, Estimator& estimator, Timeline& timeline)
      : context_(context), schedule_(schedule), estimator_(estimator), timeline_(timeline) {}

  // Jobs come described, with `release`, `return_time` and, if they are bound to one, a PU.
  // On success they are mapped but not yet in the schedule. Only the times of the placement are filled in.
  std::optional<Placement> admit(Part& part, std::vector<Candidate>& candidates);

 private:
  struct Choice {
    const Option* option;
    Instant finish;  // a quick figure that only ranks
    Duration rank;
    std::uint64_t tie_break;
  };

  bool plan(Part& part, double slack_used, bool doubting);
  void set_priorities(Part& part, double slack_used);
  bool map_jobs(bool checking_each);
  std::span<const Option> options_of(const Job& job);
  void rank(const Job& job, bool gathering);
  void assign(Job& job, std::size_t choice);
  void note_choices(const Job& job, std::size_t chosen);
  bool acceptable(std::span<Job* const> planned);
  Candidate candidate(const Job& job, Verdict verdict) const;
  void pass_on_candidates(const Part& part, bool admitted, std::vector<Candidate>& candidates);
  Duration load_overrun(const Job& job) const;
  Duration wait_of(const Job& job) const;
  Placement placement(Part& part);
  std::optional<Duration> typical_latency(Part& part);

  Context& context_;
  Schedule& schedule_;
  Estimator& estimator_;
  Timeline& timeline_;

  Claims claims_{context_, estimator_};

  // Of the admission in progress
  std::span<const Expected> expected_;
  std::vector<Duration> work_ahead_;  // by PU
  std::vector<Job*> jobs_;            // by latest start
  std::vector<std::optional<std::uint32_t>> bound_to_;
  std::vector<Instant> finish_;
  std::vector<Instant> bound_end_;
  std::vector<Instant> free_at_;
  const Job* asked_about_ = nullptr;
  std::span<const Option> options_;  // of that job
  std::vector<Choice> choices_;
  std::vector<Candidate> candidates_;
  std::array<std::optional<std::vector<Endangered>>, 2> endangered_already_;
  Duration allowance_{};  // for each job whose time is uncertain
  bool doubting_ = false;
  bool too_late_on_idle_pu_ = false;
  bool uncertain_beside_claims_ = false;
};

}  // namespace canopy
