#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <vector>

#include "orchestrator/core/arithmetic.h"
#include "orchestrator/core/core.h"
#include "orchestrator/core/keys.h"
#include "orchestrator/core/loopback.h"
#include "orchestrator/core/recorder.h"
#include "orchestrator/core/timers.h"

namespace canopy {

using namespace std::chrono_literals;

// What the pieces of the core share during a step.
struct Context {
  CoreConfig config;
  Instant now;
  std::vector<Effect>* effects = nullptr;
  Loopback loopback;  // an owner and a host speak the same way whether or not they are one node
  Timers timers;
  std::uint64_t last_serial = 0;
  Recorder recorder;
  bool draining = false;

  PartId new_id() { return {config.incarnation, ++last_serial}; }

  // In seconds since 1970.
  double unix_time(Instant time) const { return to_seconds(time.time_since_epoch() + config.unix_lead); }

  template <class T>
  void emit(T&& effect) {
    effects->emplace_back(std::forward<T>(effect));
  }
  void send(PeerId peer, Message&& message) { emit(Send{peer, {std::move(message), config.incarnation}}); }
};

struct PartIdHash {
  std::size_t operator()(const PartId& id) const noexcept { return id.owner + id.serial; }
};

// How many values one message asks for again.
inline constexpr std::size_t kMostAskedAgain = 16;

// How many candidates one answer carries.
inline constexpr std::size_t kMostCandidates = 32;

inline void note(std::vector<Candidate>& candidates, Candidate&& candidate) {
  if (candidates.size() < kMostCandidates) {
    candidates.push_back(std::move(candidate));
    return;
  }
  if (candidate.verdict == Verdict::unable) return;
  // Only if all are `unable` is a background task refused, so any other verdict must stay.
  const auto spare =
      std::ranges::find(candidates.rbegin(), candidates.rend(), Verdict::unable, &Candidate::verdict);
  if (spare != candidates.rend()) {
    candidates.erase(std::prev(spare.base()));
    candidates.push_back(std::move(candidate));
  } else if (candidate.verdict == Verdict::chosen || candidate.verdict == Verdict::cold ||
             candidate.verdict == Verdict::unreachable) {
    candidates.back() = std::move(candidate);
  }
}

}  // namespace canopy
