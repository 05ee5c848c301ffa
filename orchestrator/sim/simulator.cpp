#include "orchestrator/sim/simulator.h"

#include <algorithm>
#include <deque>
#include <limits>

#include "orchestrator/core/context.h"
#include "orchestrator/sim/job_planner.h"
#include "orchestrator/sim/links.h"

namespace canopy::sim {
namespace {

constexpr PeerId kClient = std::numeric_limits<PeerId>::max();
constexpr PeerId kOperator = kClient - 1;  // who drains nodes, and ignores the replies

}  // namespace

ByteCount Observer::size_on_link(NodeId, NodeId, const Envelope& envelope) {
  return payload_size(envelope.message);
}

struct Simulator::State {
  State(const Options& options, Observer& observer) : options(options), observer(observer) {}

  const Options options;
  Observer& observer;
  Agenda agenda;
  std::deque<Node> nodes;
  // Each part draws its own numbers, so that a fault on a link does not change the time that tasks take.
  Random node_random{options.seed};
  Links links{nodes, agenda, observer, node_random.bits(),
              [this](Node& node, Event&& event) { step(node, std::move(event)); }};
  JobPlanner jobs{node_random.bits(), options.noise};
  Random disk_random{~options.seed};
  std::deque<Fault> faults;  // channels and conditions refer to them
  std::uint64_t last_tag = 0;
  std::vector<Effect> effects;

  Duration now() const { return agenda.now(); }

  // Does it after `delay`, unless the node has stopped in the meantime.
  template <class Action>
  void later(Node& node, Duration delay, Action&& action) {
    agenda.add(now() + delay, [&node, incarnation = node.incarnation, action = std::forward<Action>(action)] {
      if (node.incarnation == incarnation) action();
    });
  }

  void deliver(Node& node, Event event) {
    node.when_awake([this, &node, event = std::move(event)]() mutable { step(node, std::move(event)); });
  }

  void start(Node& node) {
    CoreConfig config = node.model.config;
    config.incarnation = node.incarnation = node_random.bits() | 1;
    config.plain_search = options.plain_search;
    config.link = node.conditions.declared_link();
    config.hardware = node.conditions.hardware();
    config.journal = node.disk.load();
    config.shelves = node.shelves;
    links.turn_to(node, 0);
    node.core.emplace(std::move(config), node.predictor, node.clock.read(now()));
    if (node.conditions.draining()) tell_of(Fault::Kind::drain, node);
    plan_wake(node);
  }

  void stop(Node& node) {
    node.core.reset();
    node.incarnation = 0;
    node.executors.clear();
    node.held.clear();
    sync(node, disk_random.below(node.disk.unsynced() + 1));
    node.disk.lose_unsynced();
    node.syncing = false;
    for (const auto& [tag, release] : std::exchange(node.open_runs, {})) {
      fail_run(node, tag, release, fmt::format("{} crashed", node.model.config.name));
    }
  }

  std::vector<JournalReply> sync(Node& node, std::size_t count) {
    std::vector<JournalReply> replies;
    for (; count > 0; --count) {
      const JournalRequest request = node.disk.take_oldest();
      if (!replies.emplace_back(node.disk.sync(request)).error) observer.on_stored(node.id, request);
    }
    return replies;
  }

  void plan_sync(Node& node) {
    if (node.disk.unsynced() == 0 || std::exchange(node.syncing, true)) return;
    later(node, disk_random.up_to(options.sync_time), [this, &node, count = node.disk.unsynced()] {
      node.syncing = false;
      for (JournalReply& reply : sync(node, count)) deliver(node, std::move(reply));
      plan_sync(node);
    });
  }

  void fail_run(const Node& node, std::uint64_t tag, Duration release, std::string reason) {
    observer.on_reply(node.id, Report{tag, {0, Outcome::failed, std::move(reason), now() - release}});
  }

  // The agenda has one live entry a node. Those that an earlier one has replaced are passed over.
  void plan_wake(Node& node) {
    if (!node.is_awake()) return;
    Duration next = node.executors.next_end();
    if (const Instant timer = node.core->next_timer(); timer != kNever)
      next = std::min(next, node.clock.when(timer));
    next = std::max(next, now());
    if (next >= node.wake_at) return;
    node.wake_at = next;
    agenda.add(next, [this, &node] {
      if (node.wake_at == now()) wake(node);
    });
  }

  void wake(Node& node) {
    node.wake_at = Duration::max();
    if (!node.is_awake()) return;
    if (auto finished = node.executors.take_ended(now())) {
      step(node, *std::move(finished));
    } else {
      step(node, Tick{});
    }
  }

  void step(Node& node, Event&& event) {
    effects.clear();
    observer.before_step(node.id, event);
    const std::uint64_t effort = node.core->effort();
    node.core->step(node.clock.read(now()), std::move(event), effects);
    if (const Duration cost = observer.after_step(node.id, effects, node.core->effort() - effort);
        cost > 0ns) {
      node.busy_until = std::max(node.busy_until, now()) + cost;
      node.executors.steal(now(), cost);
    }
    for (Effect& effect : effects) {
      if (auto* message = std::get_if<Send>(&effect)) {
        send(node, std::move(*message));
      } else if (const auto* job = std::get_if<Launch>(&effect)) {
        launch(node, *job);
      } else if (const auto* cancel = std::get_if<CancelJob>(&effect)) {
        node.executors.cancel(now(), *cancel);
      } else if (const auto* reshare = std::get_if<Reshare>(&effect)) {
        node.executors.reshare(now(), *reshare);
      } else if (auto* write = std::get_if<JournalRequest>(&effect)) {
        node.disk.request(std::move(*write));
      } else if (auto* shelve = std::get_if<Shelve>(&effect)) {
        store(node, std::move(*shelve));
      } else if (const auto* drop = std::get_if<Drop>(&effect)) {
        links.forget_connection(drop->peer);
      } else if (const auto* command = std::get_if<RunCommand>(&effect)) {
        run_command(node, *command);
      } else if (const auto* change = std::get_if<ChangeParent>(&effect)) {
        links.turn_to(node, change->index);
      }
    }
    plan_sync(node);
    plan_wake(node);
  }

  void store(Node& node, Shelve&& shelve) {
    later(node, options.sync_time, [this, &node, shelve = std::move(shelve)] {
      Shelf& shelf = node.shelves[shelve.name] = shelve.shelf;
      for (auto& [number, revision] : shelf.revisions) revision = revision.with_digest();
      deliver(node, Shelved{shelve.name, shelf.revisions});
    });
  }

  // No program runs. A child that is put to sleep only gets no work.
  void run_command(Node& node, const RunCommand& command) {
    later(node, command.usual_time,
          [this, &node, child = command.child] { deliver(node, CommandEnded{child}); });
  }

  void launch(Node& node, const Launch& job) {
    JobPlan plan = jobs.plan(node, job);
    observer.on_launch(node.id, job, plan);
    if (plan.saves_every) plan_save(node, {job.job, job.executor}, *plan.saves_every);
    node.executors.launch(now(), job, std::move(plan));
  }

  void plan_save(Node& node, const Wrote& blank, Duration period) {
    later(node, period, [this, &node, blank, period] {
      Wrote wrote = blank;
      wrote.checkpoint = node.executors.checkpoint_of(now(), wrote.job);
      if (!wrote.checkpoint) return;
      plan_save(node, blank, period);
      if (node.is_awake()) step(node, std::move(wrote));
    });
  }

  void send(Node& from, Send&& send) {
    if (send.peer == kClient) return reply(from, std::move(send.envelope.message));
    links.send(from, std::move(send));
  }

  void reply(Node& node, Message&& message) {
    if (const auto* report = std::get_if<Report>(&message)) node.open_runs.erase(report->tag);
    if (const auto* error = std::get_if<RequestError>(&message)) node.open_runs.erase(error->tag);
    if (const auto* accepted = std::get_if<Accepted>(&message)) node.open_runs.erase(accepted->tag);
    observer.on_reply(node.id, std::move(message));
  }

  void set_crashed(Node& node, bool crashed) {
    node.crashes += crashed ? 1 : -1;
    if (node.crashes == 0) {
      start(node);
    } else if (node.core) {
      stop(node);
    }
  }

  void set_paused(Node& node, bool paused) {
    node.pauses += paused ? 1 : -1;
    node.executors.set_frozen(now(), node.pauses > 0);
    if (node.pauses > 0) return;
    for (const auto& action : std::exchange(node.held, {})) action();
    plan_wake(node);
  }

  void tell_of(Fault::Kind change, Node& node) {
    node.when_awake([this, &node, change] {
      const Conditions& conditions = node.conditions;
      if (change == Fault::Kind::drain) {
        const Drain drain{0, conditions.draining() ? Drain::Step::begin : Drain::Step::resume};
        step(node, Received{kOperator, PeerRole::client, {drain}});
      } else if (change == Fault::Kind::speed) {
        step(node, Reconfigured{.link = conditions.declared_link()});
      } else {
        step(node, Reconfigured{.hardware = conditions.hardware()});
      }
    });
  }

  void set_condition(Node& node, const Fault& fault, bool active) {
    (node.conditions.*(active ? &Conditions::add : &Conditions::remove))(fault);
    for (Uplink& uplink : node.uplinks) {
      uplink.up.set_speed(node.conditions.actual_link());
      uplink.down.set_speed(node.conditions.actual_link());
    }
    tell_of(fault.kind, node);
  }

  void set_fault(const Fault& fault, bool active) {
    Node& node = nodes[fault.node];
    if (fault.is_of_link()) {
      if (node.uplinks.empty()) return;
      const auto change = active ? &Channel::add : &Channel::remove;
      if (fault.direction != Fault::Direction::down) (node.uplinks[0].up.*change)(fault);
      if (fault.direction != Fault::Direction::up) (node.uplinks[0].down.*change)(fault);
    } else if (fault.kind == Fault::Kind::crash || fault.kind == Fault::Kind::leave) {
      if (fault.kind == Fault::Kind::leave && active && node.is_awake()) {
        step(node, Shutdown{});
        sync(node, node.disk.unsynced());
      }
      set_crashed(node, active);
    } else if (fault.kind > Fault::Kind::delay) {
      set_condition(node, fault, active);
    } else if (fault.kind == Fault::Kind::pause) {
      set_paused(node, active);
    } else {
      node.clock.add_drift(now(), active ? fault.amount : -fault.amount);
      plan_wake(node);
    }
  }
};

Simulator::Simulator(const Site& site, const Options& options, Observer& observer)
    : state_(std::make_unique<State>(options, observer)) {
  for (const Site::Node& model : site.nodes) {
    const auto id = static_cast<NodeId>(state_->nodes.size());
    state_->start(state_->nodes.emplace_back(id, model, 1h + state_->node_random.up_to(1000h)));
  }
}

Simulator::~Simulator() = default;

Duration Simulator::now() const { return state_->now(); }

void Simulator::at(Duration time, std::function<void()> action) {
  state_->agenda.add(time, std::move(action));
}

bool Simulator::run_next(Duration limit) { return state_->agenda.run_next(limit); }

void Simulator::advance(Duration time) {
  const Duration limit = now() + time;
  while (run_next(limit)) {
  }
}

std::uint64_t Simulator::submit(NodeId id, std::shared_ptr<const Graph> graph, std::vector<Value> inputs,
                                bool detached) {
  Node& node = state_->nodes[id];
  const std::uint64_t tag = ++state_->last_tag;
  if (node.core) {
    node.open_runs.emplace(tag, now());
    request(id, Submit{tag, std::move(graph), std::move(inputs), node.clock.read(now()),
                       state_->options.timed, detached});
  } else {
    state_->fail_run(node, tag, now(), fmt::format("{} is not running", node.model.config.name));
  }
  return tag;
}

void Simulator::request(NodeId id, Message message) {
  state_->deliver(state_->nodes[id], Received{kClient, PeerRole::client, {std::move(message)}});
}

void Simulator::reconfigure(NodeId node, Reconfigured change) {
  Node& changed = state_->nodes[node];
  change.shelves = changed.shelves;
  state_->deliver(changed, std::move(change));
}

void Simulator::inject(const Fault& fault) {
  if (fault.kind == Fault::Kind::join) {
    crash(fault.node);
    return at(now() + fault.at, [this, node = fault.node] { restart(node); });
  }
  const Fault& kept = state_->faults.emplace_back(fault);
  at(now() + fault.at, [this, &kept] { state_->set_fault(kept, true); });
  if (fault.lasts) at(now() + fault.at + *fault.lasts, [this, &kept] { state_->set_fault(kept, false); });
}

void Simulator::crash(NodeId node) { state_->set_crashed(state_->nodes[node], true); }

void Simulator::restart(NodeId node) { state_->set_crashed(state_->nodes[node], false); }

void Simulator::reconnect(NodeId node) { state_->links.close_connection(state_->nodes[node]); }

void Simulator::set_disk_full(NodeId node, bool full) { state_->nodes[node].disk.set_full(full); }

Holdings Simulator::holdings(NodeId id) const {
  const Node& node = state_->nodes[id];
  return node.core ? node.core->holdings() : Holdings{};
}

Incarnation Simulator::incarnation(NodeId node) const { return state_->nodes[node].incarnation; }

std::optional<RunId> Simulator::run_of(NodeId owner, const PartId& part) const {
  const Node& node = state_->nodes[owner];
  return node.core ? node.core->run_of(part) : std::nullopt;
}

bool Simulator::idle(NodeId id) const {
  const Node& node = state_->nodes[id];
  return !node.core || (node.core->idle() && node.executors.idle());
}

bool Simulator::idle() const {
  return std::ranges::all_of(state_->nodes, [&](const Node& node) { return idle(node.id); });
}

}  // namespace canopy::sim
