#include "traverser/traverser.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "traverser/queues.h"
#include "traverser/sharing.h"
#include "traverser/slots.h"

namespace canopy {
namespace {

using traversal::kInfinity;

// Times in this file are nanoseconds, and are rounded only when they are read.
constexpr auto kNever = static_cast<double>(kForever.count());
constexpr std::uint32_t kNoEdge = std::numeric_limits<std::uint32_t>::max();

double nanoseconds(Duration time) { return std::max(0.0, static_cast<double>(time.count())); }

// Events up to here differ from `now` by rounding alone, and must not break a tie.
double end_of_instant(double now) { return now + 1e-4 + now * 1e-12; }

struct Range {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

struct Activity {
  double work = 0;     // at a speed of 1
  double release = 0;  // of a task
  double latency = 0;  // of a transfer
  std::int64_t priority = 0;
  Range pus;
  Range demands;
  std::uint32_t last_edge = kNoEdge;
  std::uint32_t parents = 0;
  bool is_transfer = false;
  bool started = false;

  // Set by a run.
  std::uint32_t parents_left = 0;
  double start = kNever;
  double end = kNever;
};

// The edges that leave one activity form a chain.
struct Edge {
  ActivityId child;
  std::uint32_t previous;
};

struct Timer {
  enum class Cause : std::uint8_t { released, latency_over, work_done };
  double time;
  ActivityId activity;
  Cause cause;
  bool operator<(const Timer& other) const { return time < other.time; }
};

}  // namespace

struct Traverser::State {
  traversal::Sharing sharing;
  traversal::Slots slots;
  std::vector<ResourceId> pu_resources;
  std::vector<bool> pu_has_model;

  std::vector<Activity> activities;
  std::vector<PuId> all_pus;
  std::vector<Demand> all_demands;
  std::vector<Edge> edges;

  double now = 0;
  traversal::OrderedQueue<Timer> timers;
  std::vector<ActivityId> ended;  // at this instant, and not yet acted on
  std::size_t unfinished = 0;
  std::vector<Demand> running_demands;

  std::span<const PuId> pus_of(const Activity& activity) const {
    return {all_pus.data() + activity.pus.first, activity.pus.count};
  }
  std::span<const Demand> demands_of(const Activity& activity) const {
    return {all_demands.data() + activity.demands.first, activity.demands.count};
  }

  Activity& add_activity() {
    Activity& activity = activities.emplace_back();
    activity.pus.first = static_cast<std::uint32_t>(all_pus.size());
    activity.demands.first = static_cast<std::uint32_t>(all_demands.size());
    return activity;
  }

  void add_demand(Activity& activity, const Demand& demand) {
    if (!(demand.amount > 0) || sharing.capacity(demand.resource) == kInfinity) return;
    for (Demand& known : std::span(all_demands).last(activity.demands.count)) {
      if (known.resource != demand.resource) continue;
      known.amount += demand.amount;
      return;
    }
    all_demands.push_back(demand);
    ++activity.demands.count;
  }

  void run() {
    begin_run();
    while (true) {
      settle_instant();
      if (sharing.changed()) sharing.solve(now);
      now = std::min(timers.empty() ? kInfinity : timers.top().time, sharing.next_end());
      if (now >= kNever) break;
      const double horizon = end_of_instant(now);
      if (sharing.next_end() <= horizon) sharing.take_ended(now, horizon, ended);
      while (!timers.empty() && timers.top().time <= horizon) {
        const Timer timer = timers.top();
        timers.pop();
        fire(timer);
      }
    }
    timers.clear();
    sharing.reset();
    if (unfinished > 0) slots.reset();
  }

  void begin_run() {
    now = 0;
    unfinished = activities.size();
    for (Activity& activity : activities) {
      activity.parents_left = activity.parents;
      activity.start = activity.end = kNever;
      if (activity.started) slots.seize(pus_of(activity));
    }
    for (ActivityId id = 0; id < activities.size(); ++id) {
      if (activities[id].started) {
        start_task(id);
      } else if (activities[id].parents == 0) {
        on_parents_ended(id);
      }
    }
  }

  void fire(const Timer& timer) {
    switch (timer.cause) {
      case Timer::Cause::released:
        return make_ready(timer.activity);
      case Timer::Cause::latency_over:
        return start_sending(timer.activity);
      case Timer::Cause::work_done:
        return ended.push_back(timer.activity);
    }
  }

  // Does all that takes no time, and only then starts the tasks that have won slots.
  void settle_instant() {
    while (true) {
      while (!ended.empty()) {
        const ActivityId id = ended.back();
        ended.pop_back();
        finish(activities[id]);
      }
      const traversal::Turn* turn = slots.grant();
      if (turn == nullptr) break;
      if (activities[turn->task].work == 0) {
        start_task(turn->task);
        slots.confirm_last();
      }
    }
    for (const traversal::Turn& turn : slots.provisional()) start_task(turn.task);
    slots.confirm_all();
  }

  void finish(Activity& activity) {
    activity.end = now;
    --unfinished;
    slots.release(pus_of(activity));
    for (std::uint32_t edge = activity.last_edge; edge != kNoEdge; edge = edges[edge].previous) {
      Activity& child = activities[edges[edge].child];
      if (--child.parents_left == 0 && !child.started) on_parents_ended(edges[edge].child);
    }
  }

  void on_parents_ended(ActivityId id) {
    Activity& activity = activities[id];
    if (activity.is_transfer) {
      activity.start = now;
      if (activity.latency == 0) return start_sending(id);
      timers.push({now + activity.latency, id, Timer::Cause::latency_over});
    } else if (activity.release > end_of_instant(now)) {
      timers.push({activity.release, id, Timer::Cause::released});
    } else {
      make_ready(id);
    }
  }

  void make_ready(ActivityId id) {
    const Activity& task = activities[id];
    if (task.pus.count == 0) return start_task(id);
    slots.request({task.priority, now, id, task.pus.count, pus_of(task).data()});
  }

  void start_task(ActivityId id) {
    Activity& task = activities[id];
    task.start = now;
    if (task.work == 0) return ended.push_back(id);
    running_demands.clear();
    for (const PuId pu : pus_of(task)) {
      if (slots.can_be_shared(pu) || pu_has_model[pu]) running_demands.push_back({pu_resources[pu], 1});
    }
    for (const Demand& demand : demands_of(task)) running_demands.push_back(demand);
    if (running_demands.empty()) return timers.push({now + task.work, id, Timer::Cause::work_done});
    sharing.begin(now, id, task.work, 1, running_demands);
  }

  void start_sending(ActivityId id) {
    const Activity& transfer = activities[id];
    if (transfer.work == 0 || transfer.demands.count == 0) return ended.push_back(id);
    double narrowest = kInfinity;
    for (const Demand& link : demands_of(transfer))
      narrowest = std::min(narrowest, sharing.capacity(link.resource));
    sharing.begin(now, id, transfer.work, narrowest, demands_of(transfer));
  }
};

Traverser::Traverser() : state_(std::make_unique<State>()) {}
Traverser::Traverser(Traverser&&) noexcept = default;
Traverser& Traverser::operator=(Traverser&&) noexcept = default;
Traverser::~Traverser() = default;

ResourceId Traverser::add_resource(double capacity, std::shared_ptr<const SlowdownModel> model) {
  return state_->sharing.add_resource(capacity, std::move(model));
}

PuId Traverser::add_pu(std::uint32_t slots, std::shared_ptr<const SlowdownModel> model) {
  state_->slots.add_pu(slots);
  state_->pu_has_model.push_back(model != nullptr);
  state_->pu_resources.push_back(add_resource(1, std::move(model)));
  return static_cast<PuId>(state_->pu_resources.size() - 1);
}

void Traverser::clear() {
  state_->activities.clear();
  state_->all_pus.clear();
  state_->all_demands.clear();
  state_->edges.clear();
}

ActivityId Traverser::add_task(const TaskActivity& task) {
  Activity& activity = state_->add_activity();
  activity.work = nanoseconds(task.work);
  activity.release = nanoseconds(task.release);
  activity.priority = task.priority;
  activity.started = task.started;
  for (const PuId pu : task.pus) {
    const std::span<const PuId> known = state_->pus_of(activity);
    if (std::ranges::find(known, pu) != known.end()) continue;
    state_->all_pus.push_back(pu);
    ++activity.pus.count;
  }
  for (const Demand& demand : task.demands) state_->add_demand(activity, demand);
  return static_cast<ActivityId>(state_->activities.size() - 1);
}

ActivityId Traverser::add_transfer(const TransferActivity& transfer) {
  Activity& activity = state_->add_activity();
  activity.is_transfer = true;
  // Its speed is in bytes a second, so this is how long it takes at one byte a second.
  activity.work = static_cast<double>(transfer.size) * 1e9;
  activity.latency = nanoseconds(transfer.latency);
  for (const ResourceId link : transfer.links) state_->add_demand(activity, {link, 1});
  return static_cast<ActivityId>(state_->activities.size() - 1);
}

void Traverser::add_dependency(ActivityId before, ActivityId after) {
  std::uint32_t& last_edge = state_->activities[before].last_edge;
  state_->edges.push_back({after, last_edge});
  last_edge = static_cast<std::uint32_t>(state_->edges.size() - 1);
  ++state_->activities[after].parents;
}

void Traverser::run() { state_->run(); }

Duration Traverser::start(ActivityId activity) const {
  return Duration(std::llrint(state_->activities[activity].start));
}

Duration Traverser::end(ActivityId activity) const {
  return Duration(std::llrint(state_->activities[activity].end));
}

}  // namespace canopy
