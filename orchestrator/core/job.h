#pragma once

#include <algorithm>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "orchestrator/core/context.h"
#include "orchestrator/core/parts.h"
#include "predictors/predictor.h"

// Work that this node has admitted, or is considering.
namespace canopy {

struct Part;

// One task of a part.
struct Job {
  enum class State : std::uint8_t { planned, waiting, ready, running, over };
  enum class Lane : std::uint8_t {
    deadline,
    brief,  // background, but over sooner than it could give up the core: it uses the deadline executor's
            // gaps
    background,
  };

  Part* part = nullptr;
  std::uint32_t index = 0;
  const KindDescriptor* kind = nullptr;
  State state = State::planned;
  Lane lane = Lane::deadline;

  // What it needs
  std::uint64_t key = 0;  // the kind, its params and its models
  ByteCount input_size = 0;
  ByteCount output_size = 0;  // expected
  ByteCount memory = 0;
  std::optional<std::uint32_t> output_slot;
  std::uint64_t instance = 0;
  std::uint64_t pool_id = 0;     // 0 unless the pool of retrainings has it
  Job* earlier_frame = nullptr;  // of the same instance

  // Where and when it is to run
  std::vector<std::uint32_t> pus;
  TaskShape shape;
  bool contends = false;  // its speed can depend on other jobs; set as it is admitted
  std::optional<Duration> typical;
  Duration bound{};
  Instant release;   // when its inputs from other nodes are expected
  Instant priority;  // its deadline, less the time that its successors need
  Instant due;       // what admission protects; before `priority` if another node counts on that
  Instant allowed;   // the most that `due` can slip to
  Duration return_time{};
  Instant usual_release;  // when those inputs typically come
  // By its own part alone
  Instant earliest_start;
  Instant earliest_end;
  Duration work_ahead{};  // on its PU, at admission
  double slowness = 1;    // of its PU, as counted in `typical` and `bound`
  bool cold = false;
  std::optional<Duration> load_time;  // if it is cold

  // How far it has come
  std::uint32_t missing = 0;  // parents, inputs, the commit and the earlier frame
  std::uint32_t unfinished_consumers = 0;
  std::uint32_t starts = 0;
  std::uint64_t sequence = 0;  // orders ready jobs of equal priority
  JobId id = 0;
  ExecutorId executor;
  Instant started;
  Duration pu_busy_at_start{};
  Joules meter_reading = 0;
  Duration work_done{};  // at `speed_since`
  Instant speed_since;
  double speed = 1;
  Value output;
  std::optional<Value> checkpoint;
  std::list<Job*>::iterator admitted_entry;
  std::uint64_t admission = 0;  // counts up along that list

  // The timeline's notes
  std::uint32_t activity = 0;
  Instant start;
  Instant end;

  const Task& task() const;
  bool reads_resident_input() const;
  Duration progress(Instant now) const { return work_done + scaled(now - speed_since, speed); }
};

struct LinkTurn {
  std::uint64_t lane;
  Instant start;
  Instant end;
};

// A whole run, or one task of it.
struct Part {
  Offer offer;  // its `release` is on this node's clock
  std::vector<std::uint32_t> order;
  std::vector<Job> jobs;
  std::vector<std::optional<Value>> inputs;
  Consumers consumers;
  std::map<std::pair<PartId, std::uint32_t>, Deliver> deliveries;  // by consumer and slot

  // Of a part with a deadline
  std::uint64_t sort = 0;  // the same for parts of like tasks and deadlines
  std::vector<LinkTurn> turns;
  Duration link_wait{};
  Duration wait{};          // for links and behind other parts' jobs, as predicted
  double caution = 0;       // the share of its wait that it must have to spare
  Duration reply_margin{};  // the part of each return_time that is typically not needed

  Instant admitted_at;  // or later, if a hold was told not to count on its commit until then
  Instant lease_renewed;
  Instant next_checkpoint;  // none goes to the owner before this
  std::uint32_t missing_inputs = 0;
  std::uint32_t unfinished = 0;
  std::uint32_t running = 0;
  bool committed = false;
  bool output_leaves_node = false;
  bool ended = false;     // the owner has been told
  bool released = false;  // it lingers only until its running jobs stop
  bool suspending = false;
  std::optional<Joules> energy;  // above idle, of its jobs that have ended
  std::string missed;
  std::optional<Done> done;  // kept for a remote owner, who may not have heard it
  Timer expiry;
  std::vector<TaskTiming> timings;  // if its offer asks for them

  const Graph& graph() const { return *offer.graph; }
  // As the owner may know it.
  const std::string& host_name(const CoreConfig& config) const {
    return offer.alias.empty() ? config.name : offer.alias;
  }
  bool is_remote() const { return !offer.way_back.empty(); }
  // A hold counts on its commit as soon as the answer has been to the owner.
  Duration commit_delay(Instant now) const {
    return std::max(now - admitted_at - offer.path.round_trip, 0ns);
  }
  bool is_background() const { return !graph().deadline; }
};

inline const Task& Job::task() const { return part->graph().tasks[index]; }

inline bool Job::reads_resident_input() const {
  return std::ranges::any_of(task().after, [&](const Source& source) {
    return !source.is_task() && part->graph().inputs[source.index].resident;
  });
}

}  // namespace canopy
