#include "traverser/traverser.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "traverser/agenda.h"
#include "traverser/buffer.h"
#include "traverser/sharing.h"
#include "traverser/slots.h"

namespace canopy {
namespace {

using traversal::Agenda;
using traversal::Buffer;
using traversal::kInfinity;

// Times in this file are nanoseconds, and are rounded only when they are read.
constexpr auto kNever = static_cast<double>(kForever.count());
constexpr std::uint32_t kNoEdge = std::numeric_limits<std::uint32_t>::max();

double nanoseconds(Duration time) { return static_cast<double>(std::max(time, Duration::zero()).count()); }
Duration rounded(double time) { return Duration(static_cast<Duration::rep>(std::rint(time))); }

// Events up to here differ from `now` by rounding alone, and must not break a tie.
double end_of_instant(double now) { return now + 1e-4 + now * 1e-12; }

// A part of a buffer.
struct Range {
  std::uint32_t first = 0;
  std::uint32_t count = 0;

  template <class Item>
  static Range since(std::size_t first, const Buffer<Item>& items) {
    return {static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(items.size() - first)};
  }
  template <class Item>
  std::span<const Item> of(const Buffer<Item>& items) const {
    return {items.begin() + first, count};
  }
};

// What many activities go without. It is kept apart, as page faults are much of a large graph's cost.
struct Terms {
  double delay = 0;  // a task's release, or a transfer's latency
  std::int64_t priority = 0;
  Range demands;
};

struct Activity {
  double work = 0;  // at a speed of 1
  Range places;     // a task's PUs, or a transfer's links
  std::uint32_t terms : 30 = 0;
  std::uint32_t is_transfer : 1 = false;
  std::uint32_t started : 1 = false;
  std::uint32_t last_edge = kNoEdge;
  std::uint32_t parents = 0;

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

struct Pu {
  ResourceId resource;
  bool always_shared;  // otherwise a task is alone on it, unless more have started than it has slots
};

}  // namespace

struct Traverser::State {
  traversal::Sharing sharing;
  traversal::Slots slots;
  Buffer<Pu> pus;

  Buffer<Activity> activities;
  Buffer<std::uint32_t> places;
  Buffer<Terms> terms;  // the first stands for none
  Buffer<Demand> demands;
  Buffer<Edge> edges;
  Buffer<ActivityId> started;

  double now = 0;
  Agenda timers;
  Buffer<ActivityId> timed;  // by the timers' entries
  Buffer<ActivityId> ended;  // at this instant, and not yet acted on
  std::size_t unfinished = 0;
  std::size_t waiting_without_work = 0;
  Buffer<Demand> running_demands;

  ActivityId last_added() const { return static_cast<ActivityId>(activities.size() - 1); }

  std::uint32_t add_terms(Terms added) {
    if (added.delay == 0 && added.priority == 0 && added.demands.count == 0) return 0;
    terms.push(added);
    return static_cast<std::uint32_t>(terms.size() - 1);
  }

  // Those since `first` are of the same activity.
  void add_pu(std::size_t first, PuId pu) {
    for (std::size_t known = first; known < places.size(); ++known) {
      if (places[known] == pu) return;
    }
    places.push(pu);
  }

  void add_demand(Buffer<Demand>& all, std::size_t first, Demand demand) const {
    if (!(demand.amount > 0) || sharing.capacity(demand.resource) == kInfinity) return;
    for (std::size_t known = first; known < all.size(); ++known) {
      if (all[known].resource != demand.resource) continue;
      all[known].amount += demand.amount;
      return;
    }
    all.push(demand);
  }

  [[gnu::flatten]] void run() {
    begin_run();
    while (true) {
      settle_instant();
      if (sharing.changed()) sharing.solve(now);
      now = std::min(timers.first_time(), sharing.next_end());
      if (now >= kNever) break;
      const double horizon = end_of_instant(now);
      if (sharing.next_end() <= horizon) sharing.take_ended(now, horizon, ended);
      while (timers.first_time() <= horizon) {
        const Agenda::Entry timer = timers.first();
        timers.close(timer);
        on_timer(timed[timer]);
      }
    }
    timers.clear();
    sharing.reset();
    if (unfinished > 0) slots.reset();
  }

  void begin_run() {
    now = 0;
    unfinished = activities.size();
    waiting_without_work = 0;
    for (const ActivityId id : started) slots.seize(activities[id].places.of(places));
    ActivityId id = 0;
    for (Activity& activity : activities) {
      activity.parents_left = activity.parents;
      activity.start = activity.end = kNever;
      if (activity.started) {
        start_task(id);
      } else if (activity.parents == 0) {
        on_parents_ended(id);
      }
      ++id;
    }
  }

  void set_timer(double time, ActivityId id) {
    const Agenda::Entry entry = timers.open();
    if (entry == timed.size()) timed.push(id);
    timed[entry] = id;
    timers.set(entry, time);
  }

  void on_timer(ActivityId id) {
    if (activities[id].is_transfer) return start_sending(id);
    if (activities[id].start == kNever) return make_ready(id);
    ended.push(id);
  }

  // Does all that takes no time, and only then starts the tasks that have won slots.
  void settle_instant() {
    do {
      while (!ended.empty()) finish(ended.pop());
    } while (start_task_without_work());
    slots.grant_all([this](ActivityId id) { start_task(id); });
  }

  bool start_task_without_work() {
    if (waiting_without_work == 0) return false;
    while (const std::optional<ActivityId> id = slots.grant_provisionally()) {
      if (activities[*id].work > 0) continue;
      slots.confirm_last();
      --waiting_without_work;
      start_task(*id);
      return true;
    }
    return false;
  }

  // A large graph runs roughly in the order of adding, though too roughly for a processor to foresee.
  void prefetch_after(ActivityId id) const {
    constexpr std::size_t kAhead = 2048;
    if (id + kAhead >= activities.size()) return;
    activities.prefetch(id + kAhead);
    edges.prefetch(activities[id].last_edge + kAhead);
    places.prefetch(activities[id].places.first + kAhead);
  }

  void finish(ActivityId id) {
    prefetch_after(id);
    Activity& activity = activities[id];
    activity.end = now;
    --unfinished;
    if (!activity.is_transfer) slots.release(activity.places.of(places));
    for (std::uint32_t edge = activity.last_edge; edge != kNoEdge; edge = edges[edge].previous) {
      Activity& child = activities[edges[edge].child];
      --child.parents_left;
      if (child.parents_left == 0 && !child.started) on_parents_ended(edges[edge].child);
    }
  }

  void on_parents_ended(ActivityId id) {
    Activity& activity = activities[id];
    const double delay = terms[activity.terms].delay;
    if (activity.is_transfer) {
      activity.start = now;
      if (delay == 0) return start_sending(id);
      set_timer(now + delay, id);
    } else if (delay > end_of_instant(now)) {
      set_timer(delay, id);
    } else {
      make_ready(id);
    }
  }

  void make_ready(ActivityId id) {
    const Activity& task = activities[id];
    if (task.places.count == 0) return start_task(id);
    if (task.work == 0) ++waiting_without_work;
    slots.request({terms[task.terms].priority, now, id, task.places.count, task.places.of(places).data()});
  }

  void start_task(ActivityId id) {
    Activity& task = activities[id];
    task.start = now;
    if (task.work == 0) return ended.push(id);
    running_demands.clear();
    for (const PuId pu : task.places.of(places)) {
      if (pus[pu].always_shared || slots.is_overfull(pu)) running_demands.push({pus[pu].resource, 1});
    }
    for (const Demand& demand : terms[task.terms].demands.of(demands)) running_demands.push(demand);
    if (running_demands.empty()) return set_timer(now + task.work, id);
    sharing.begin(now, id, task.work, 1, running_demands);
  }

  void start_sending(ActivityId id) {
    const Activity& transfer = activities[id];
    double narrowest = kInfinity;
    running_demands.clear();
    for (const ResourceId link : transfer.places.of(places)) {
      narrowest = std::min(narrowest, sharing.capacity(link));
      add_demand(running_demands, 0, {link, 1});
    }
    if (transfer.work == 0 || running_demands.empty()) return ended.push(id);
    sharing.begin(now, id, transfer.work, narrowest, running_demands);
  }
};

Traverser::Traverser() : state_(std::make_unique<State>()) { clear(); }
Traverser::Traverser(Traverser&&) noexcept = default;
Traverser& Traverser::operator=(Traverser&&) noexcept = default;
Traverser::~Traverser() = default;

ResourceId Traverser::add_resource(double capacity, std::shared_ptr<const SlowdownModel> model) {
  return state_->sharing.add_resource(capacity, std::move(model));
}

PuId Traverser::add_pu(std::uint32_t slots, std::shared_ptr<const SlowdownModel> model) {
  const bool always_shared = slots > 1 || model != nullptr;
  state_->slots.add_pu(slots);
  state_->pus.push({add_resource(1, std::move(model)), always_shared});
  return static_cast<PuId>(state_->pus.size() - 1);
}

void Traverser::clear() {
  State& state = *state_;
  state.activities.clear();
  state.places.clear();
  state.terms.clear();
  state.terms.push({});
  state.demands.clear();
  state.edges.clear();
  state.started.clear();
}

ActivityId Traverser::add_task(const TaskActivity& task) {
  State& state = *state_;
  const std::size_t first_pu = state.places.size();
  const std::size_t first_demand = state.demands.size();
  for (const PuId pu : task.pus) state.add_pu(first_pu, pu);
  for (const Demand& demand : task.demands) state.add_demand(state.demands, first_demand, demand);
  const Terms terms{nanoseconds(task.release), task.priority, Range::since(first_demand, state.demands)};
  state.activities.push({.work = nanoseconds(task.work),
                         .places = Range::since(first_pu, state.places),
                         .terms = state.add_terms(terms),
                         .started = task.started});
  state.started.push_if(task.started, state.last_added());
  return state.last_added();
}

ActivityId Traverser::add_transfer(const TransferActivity& transfer) {
  State& state = *state_;
  const std::size_t first_link = state.places.size();
  for (const ResourceId link : transfer.links) state.places.push(link);
  // Its speed is in bytes a second, so its work is how long it takes at one byte a second.
  state.activities.push({.work = static_cast<double>(transfer.size) * 1e9,
                         .places = Range::since(first_link, state.places),
                         .terms = state.add_terms({nanoseconds(transfer.latency)}),
                         .is_transfer = true});
  return state.last_added();
}

void Traverser::add_dependency(ActivityId before, ActivityId after) {
  State& state = *state_;
  std::uint32_t& last_edge = state.activities[before].last_edge;
  state.edges.push({after, last_edge});
  last_edge = static_cast<std::uint32_t>(state.edges.size() - 1);
  ++state.activities[after].parents;
}

void Traverser::run() { state_->run(); }

Duration Traverser::start(ActivityId activity) const { return rounded(state_->activities[activity].start); }
Duration Traverser::end(ActivityId activity) const { return rounded(state_->activities[activity].end); }

}  // namespace canopy
