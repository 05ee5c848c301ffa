#include "orchestrator/node/node.h"

#include <pthread.h>

#include <atomic>
#include <future>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "base/clock.h"
#include "orchestrator/core/limiting.h"
#include "orchestrator/node/executors.h"
#include "orchestrator/node/hand_over.h"
#include "orchestrator/node/journal_thread.h"
#include "orchestrator/node/knowledge.h"
#include "orchestrator/node/pacer.h"
#include "orchestrator/node/policy_driver.h"
#include "orchestrator/node/reconfigurer.h"
#include "orchestrator/node/setup.h"
#include "orchestrator/node/shelf_keeper.h"
#include "orchestrator/node/worker/doorbell.h"
#include "orchestrator/wire/home.h"
#include "tasks/graph_file.h"

namespace canopy {
namespace {

constexpr std::chrono::microseconds kShortJob(2);

// A step is over sooner than a thread could sleep and wake, so a waiter spins first.
class BriefMutex {
 public:
  void lock() { pthread_mutex_lock(&mutex_); }
  void unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t mutex_ = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
};

Received from_own_program(Message message) { return {kOwnProgram, PeerRole::client, {std::move(message)}}; }

}  // namespace

// One mutex guards the core. Whoever has an event takes it and steps: the loop for sockets and timers, an
// executor for its own job's end, a caller of submit(). So a job's successor needs no hand-over between
// threads.
struct Node::State {
  using Done = std::function<void(RunReport&&)>;
  struct Submission {
    Submit request;
    Done done;
  };

  explicit State(NodeOptions given) : options(std::move(given)), kinds(own_kinds()) {
    CoreConfig config = configure_core(options.spec, kinds);
    transport = open_transport(options, config);
    if (options.serves) {
      journal.emplace(node_state_folder(config.name) / "journal",
                      [this](std::vector<JournalReply>&& replies) { on_journalled(std::move(replies)); });
      config.journal = journal->load();
    }
    shelves.emplace(
        options.serves ? std::optional(node_state_folder(config.name) / "versions") : std::nullopt,
        [this](Shelved&& shelved) { post([this, shelved = std::move(shelved)] { step(shelved); }); },
        std::bind_front(&State::log, this, true));
    config.shelves = shelves->load(config.streams);
    reconfigurer.follow_streams(config.streams, kinds, *shelves);
    knowledge.emplace(options, config, kinds, turns, knowledge_hooks());
    config.calibration = knowledge->predictor().calibration();
    executors = std::make_unique<Executors>(
        config.hardware, kinds,
        Executors::Callbacks{
            [this](Finished&& finished) { from_executor(std::move(finished)); },
            [this](const Task& submitter, const std::string& graph, std::vector<NamedValue> inputs) {
              return attempt([&] { submit_for_task(submitter, graph, std::move(inputs)); });
            },
            [this](Wrote&& wrote) { from_executor(std::move(wrote)); }, [this] { return attend(); }});
    if (config.policy) policy.emplace(*config.policy, policy_hooks());
    const HwGraph hardware = config.hardware;
    core.emplace(std::move(config), knowledge->predictor(), steady_now());
    locked([&] { step(from_own_program(Hello{})); });
    reconfigurer.start(hardware, [this](Reconfigured&& change) { reconfigure(std::move(change)); });
    knowledge->start();
    loop = std::thread([this] { serve(); });
  }

  ~State() {
    reconfigurer.stop();
    knowledge->stop_calibrating();
    locked([&] {
      pacer.admit_all();
      step(Shutdown{});
      stopping = true;
    });
    transport->wake();
    loop.join();
    policy.reset();
    journal.reset();
    shelves.reset();
    executors.reset();
    knowledge->stop();
  }

  State(const State&) = delete;
  State& operator=(const State&) = delete;

  KindCatalog own_kinds() {
    KindCatalog own = load_kinds(options);
    if (options.serves) own.add(turns.kind()).value();
    return own;
  }

  Knowledge::Hooks knowledge_hooks() {
    const auto run = [this](std::shared_ptr<const Graph> graph) {
      const auto report = std::make_shared<std::promise<RunReport>>();
      locked([&] {
        submit(prepare(std::move(graph), {}),
               [report](RunReport&& ended) { report->set_value(std::move(ended)); });
      });
      return report->get_future().get();
    };
    return {[this](const std::function<void()>& action) { locked(action); }, run,
            [this](Event&& event) { step(std::move(event)); },
            [this](PeerId client, Message&& reply) { transport->send(client, {std::move(reply)}); }};
  }

  PolicyDriver::Hooks policy_hooks() {
    return {[this](Event&& event) {
              post([this, event = std::move(event)]() mutable { step(std::move(event)); });
            },
            std::bind_front(&State::log, this)};
  }

  void log(bool is_warning, std::string_view text) const {
    if (options.log) options.log(is_warning, text);
  }

  // What could be slow, or call back into the node, waits until the lock is released.
  template <class Action>
  void locked(Action&& action) {
    std::unique_lock lock(mutex);
    action();
    const bool sooner = core->next_timer() < loop_wakes_at;
    if (sooner) loop_wakes_at = core->next_timer();
    auto due_reports = std::exchange(reports, {});
    const auto due_logs = std::exchange(logs, {});
    lock.unlock();
    if (sooner) transport->wake();
    for (const Log& entry : due_logs) log(entry.is_warning, entry.text);
    for (auto& [done, report] : due_reports) done(std::move(report));
  }

  void step(Event&& event) {
    if (knowledge->intercept(event)) return;
    core->step(steady_now(), std::move(event), effects);
    for (Effect& effect : effects) std::visit([this](auto& what) { apply(std::move(what)); }, effect);
    effects.clear();
  }

  void apply(Launch&& launch) {
    knowledge->see(launch);
    pacer.note_launch(launch.executor.pu);
    executors->launch(std::move(launch));
  }
  void apply(const Reshare& share) {
    executors->reshare(share.executor, share.job, share.further_pus, share.fraction);
  }
  void apply(ForgetInstance forget) { executors->forget(forget.executor, forget.instance); }
  void apply(ChangeParent change) { transport->change_parent(change.index); }
  void apply(JournalRequest&& request) { journal->request(std::move(request)); }
  void apply(Consult&& consult) { policy->consult(std::move(consult)); }
  void apply(RunCommand&& command) { policy->run(std::move(command)); }
  void apply(Shelve&& shelve) { shelves->request(std::move(shelve)); }
  void apply(Drop drop) { transport->drop(drop.peer); }
  void apply(Log&& entry) { logs.push_back(std::move(entry)); }

  void apply(CancelJob cancel) {
    if (!cancel.abandon) return executors->cancel(cancel.executor, cancel.job);
    if (executors->abandon(cancel.executor))
      post([this, cancel] { step(Finished{cancel.job, cancel.executor, Finished::Status::killed}); });
  }

  void apply(Send&& send) {
    Message& message = send.envelope.message;
    if (send.peer != kOwnProgram) {
      transport->send(send.peer, send.envelope);
    } else if (auto* report = std::get_if<Report>(&message)) {
      reply(report->tag, std::move(report->report));
    } else if (auto* error = std::get_if<RequestError>(&message)) {
      reply(error->tag, {.outcome = Outcome::refused, .reason = std::move(error->cause)});
    } else if (auto* welcome = std::get_if<Welcome>(&message);
               welcome != nullptr && *tree_kinds.load() != welcome->kinds) {
      tree_kinds = std::make_shared<const std::vector<KindTraits>>(std::move(welcome->kinds));
    }
  }

  void reply(std::uint64_t tag, RunReport&& report) {
    reports.emplace_back(std::move(waiting.extract(tag).mapped()), std::move(report));
  }

  void reconfigure(Reconfigured&& change) {
    locked([&] {
      if (change.link && options.emulates_link) transport->emulate_link(*change.link);
      if (change.hardware) executors->adopt(*change.hardware);
      step(std::move(change));
    });
  }

  void on_reload(PeerId client, std::uint64_t tag) {
    const bool taken = reconfigurer.reload_later([this, client, tag](Result<Reloaded> result) {
      Message reply = result ? Message(ReloadReply{tag, *result}) : RequestError{tag, result.error().what()};
      locked([&] { transport->send(client, {std::move(reply)}); });
    });
    if (!taken) transport->send(client, {RequestError{tag, "too many reloads are waiting"}});
  }

  void serve() {
    const auto on_message = [this](PeerId peer, PeerRole role, Envelope&& envelope) {
      if (pacer.keep(peer, role, envelope)) return;
      const auto* reload = std::get_if<Reload>(&envelope.message);
      if (reload != nullptr && role == PeerRole::client) return on_reload(peer, reload->tag);
      step(Received{peer, role, std::move(envelope)});
    };
    const auto on_closed = [this](PeerId peer) {
      pacer.admit_all();
      step(Closed{peer});
    };
    const Transport::Receiver receiver{on_message, on_closed};
    std::vector<std::function<void()>> errands;
    std::optional<std::string> last_rejection;
    for (bool last = false; !last;) {
      Instant until;
      locked([&] {
        last = stopping;
        pacer.before_receiving();
        transport->receive(receiver);
        posted.collect(errands);
        for (auto& errand : std::exchange(errands, {})) errand();
        if (core->next_timer() <= steady_now()) {
          step(Tick{});
          const auto rejection = transport->rejection();
          if (std::exchange(last_rejection, rejection) != rejection && rejection)
            logs.push_back({true, *rejection});
        }
        until = loop_wakes_at = core->next_timer();
      });
      if (!last) transport->wait(pacer.pause(until));
    }
  }

  // For threads that may be starved, and so must never hold the lock.
  void post(std::function<void()> errand) {
    posted.post(std::move(errand));
    transport->wake();
  }

  template <class News>
  void from_executor(News news) {
    if (news.executor.background) {
      post([this, news = std::move(news)]() mutable { step(std::move(news)); });
    } else {
      bool was_short = false;
      if constexpr (std::is_same_v<News, Finished>) was_short = news.elapsed < kShortJob;
      const HandOver<Submission>::Visit visit(submissions, was_short);
      locked([&] {
        pacer.end_job(news.executor.pu, was_short, [&] {
          step(std::move(news));
          if (was_short) take_submissions();
        });
      });
    }
  }

  void submit_from_program(Submission&& submission) {
    if (submission.request.graph->tasks.size() > kMostTasksHandedOver ||
        !submissions.is_attended_by_another()) {
      locked([&] { submit(std::move(submission.request), std::move(submission.done)); });
    } else if (!submissions.offer(std::move(submission))) {
      locked([&] { take_submissions(); });
    }
  }

  bool attend() {
    if (!submissions.awaits_this_thread()) return false;
    const HandOver<Submission>::Visit visit(submissions, true);
    locked([&] { take_submissions(); });
    return true;
  }

  void take_submissions() {
    submissions.take([this](Submission&& taken) { submit(std::move(taken.request), std::move(taken.done)); });
  }

  void on_journalled(std::vector<JournalReply>&& replies) {
    post([this, replies = std::move(replies)]() mutable {
      for (JournalReply& reply : replies) step(std::move(reply));
    });
  }

  KindCatalog known_kinds() const {
    KindCatalog known = kinds;
    const auto remote = tree_kinds.load();
    for (const KindTraits& traits : *remote) known.add_remote(traits);
    return known;
  }

  Submit prepare(std::shared_ptr<const Graph> graph, std::vector<NamedValue> inputs) {
    Submit request{.tag = ++last_tag, .release = steady_now()};
    request.inputs = bind_inputs(*graph, std::move(inputs)).value();
    name_large_inputs(*graph, request.inputs);
    request.graph = std::move(graph);
    return request;
  }

  void submit(Submit&& request, Done&& done) {
    const std::uint64_t tag = request.tag;
    waiting.emplace(tag, std::move(done));
    if (stopping) reply(tag, {.outcome = Outcome::refused, .reason = "the node is shutting down"});
    step(from_own_program(std::move(request)));
  }

  void submit_for_task(const Task& submitter, const std::string& text, std::vector<NamedValue> inputs) {
    if (const std::uint16_t limit = options.spec.limits.nesting; submitter.nesting >= limit) {
      throw Error("its graph is refused: graphs that tasks submit may nest {} deep, which is the limit",
                  limit);
    }
    Graph graph = read_graph(Yaml::parse(text, "submitted graph").value(), known_kinds()).value();
    // The submitter may have come from a peer, and must gain it no rights.
    const auto check_rights = [&](const Task& task) {
      const Kind* kind = kinds.find(task.kind);
      if (kind == nullptr || !kind->objection || kind->objection(task, false)) return;
      if (const auto objection = kind->objection(task, true)) {
        throw Error("task '{}': {} {}", task.id, options.spec.name, *objection);
      }
    };
    for (Task& task : graph.tasks) {
      task.nesting = submitter.nesting + 1;
      if (task.within.empty() && task.node.empty()) task.within = submitter.within;
      check_rights(task);
    }
    for (const Variant& variant : graph.variants) check_rights(variant.instead);
    post([this,
          request = prepare(std::make_shared<const Graph>(std::move(graph)), std::move(inputs))]() mutable {
      submit(std::move(request), [this](RunReport&& report) {
        if (report.outcome == Outcome::ok) return;
        log(true, fmt::format("run {}, which a task submitted, is {}: {}", report.run,
                              to_string(report.outcome), report.reason));
      });
    });
  }

  const NodeOptions options;
  Reconfigurer reconfigurer{options};  // first, as it confines the process
  calibration::Turns turns;
  const KindCatalog kinds;
  std::atomic<std::shared_ptr<const std::vector<KindTraits>>> tree_kinds{
      std::make_shared<const std::vector<KindTraits>>()};
  worker::Inbox<std::function<void()>> posted;

  alignas(64) std::atomic<std::uint64_t> last_tag = 0;
  HandOver<Submission> submissions;

  alignas(64) BriefMutex mutex;
  std::optional<Knowledge> knowledge;
  std::unique_ptr<Transport> transport;
  std::optional<JournalThread> journal;
  std::optional<ShelfKeeper> shelves;
  std::unique_ptr<Executors> executors;
  std::optional<Core> core;
  std::vector<Effect> effects;
  std::unordered_map<std::uint64_t, Done> waiting;  // by tag
  std::vector<std::pair<Done, RunReport>> reports;
  std::vector<Log> logs;
  Instant loop_wakes_at = Instant::min();
  Pacer pacer{{[this](Received&& request) { step(std::move(request)); },
               [this] { locked([&] { transport->flush(); }); }}};
  bool stopping = false;
  std::optional<PolicyDriver> policy;
  std::thread loop;
};

Result<std::unique_ptr<Node>> Node::start(NodeOptions options) {
  return attempt(
      [&] { return std::unique_ptr<Node>(new Node(std::make_unique<State>(std::move(options)))); });
}

Node::Node(std::unique_ptr<State> state) : state_(std::move(state)) {}
Node::~Node() = default;

KindCatalog Node::kinds() const { return state_->known_kinds(); }

Result<std::uint64_t> Node::submit(std::shared_ptr<const Graph> graph, std::vector<NamedValue> inputs,
                                   std::function<void(RunReport&&)> done) {
  auto request = attempt([&] { return state_->prepare(std::move(graph), std::move(inputs)); });
  if (!request) return request.error();
  const std::uint64_t tag = request->tag;
  state_->submit_from_program({std::move(*request), std::move(done)});
  return tag;
}

Result<PendingRun> Node::submit(std::shared_ptr<const Graph> graph, std::vector<NamedValue> inputs) {
  auto request = attempt([&] { return state_->prepare(std::move(graph), std::move(inputs)); });
  if (!request) return request.error();
  PendingRun run;
  state_->submit_from_program({std::move(*request), run.completion()});
  return run;
}

Result<Reloaded> Node::reload() { return state_->reconfigurer.reload(); }

void Node::cancel(std::uint64_t handle) {
  state_->locked([&] { state_->step(from_own_program(Cancel{handle})); });
}

}  // namespace canopy
