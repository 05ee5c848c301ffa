#include "bench/program.h"
#include "bench/subject.h"
#include "orchestrator/client/client.h"
#include "orchestrator/node/node.h"
#include "tasks/graph_builder.h"

namespace canopy::bench {
namespace {

using namespace literals;
using SharedGraph = std::shared_ptr<const Graph>;

RunReport report_of(const Ticket& ticket) { return ticket.wait().value(); }
RunReport report_of(PendingRun& run) { return run.get(); }

// `Runtime` is a Client or a Node.
template <class Runtime>
class CanopySubject : public Subject {
 public:
  CanopySubject(std::unique_ptr<Runtime> runtime, bool with_deadlines)
      : runtime_(std::move(runtime)), with_deadlines_(with_deadlines) {}

  void run_empty_task() override { expect_ok(runtime_->submit(empty_).value()); }

  void run_on_second_node(const std::string& payload) override {
    if (payload.empty()) return expect_ok(runtime_->submit(remote_).value());
    const SharedGraph graph = build([&](GraphBuilder& builder) {
      builder.input("data").output("reply");
      builder.task("reply", "spin").time(0ms).after("data").output(Size{payload.size()}).node("far");
    });
    expect_ok(runtime_->submit(graph, {{"data", Value(payload)}}).value());
  }

  void run_independent_tasks(int count) override {
    std::vector<Handle> tickets;
    tickets.reserve(count);
    for (int i = 0; i < count; ++i) tickets.push_back(runtime_->submit(empty_).value());
    for (Handle& ticket : tickets) expect_ok(std::move(ticket));
  }

  void run_independent_tasks_in_one_run(int count) override {
    const SharedGraph graph = build([&](GraphBuilder& builder) {
      for (int i = 0; i < count; ++i) builder.task(std::to_string(i), "noop");
    });
    expect_ok(runtime_->submit(graph).value());
  }

  // Building the graph is part of the time, as it is for the peers.
  void run_chain(int length) override {
    const SharedGraph graph = build([&](GraphBuilder& builder) {
      builder.task("0", "noop");
      for (int i = 1; i < length; ++i) builder.task(std::to_string(i), "noop").after(std::to_string(i - 1));
    });
    expect_ok(runtime_->submit(graph).value());
  }

  std::size_t serve_frames(const std::vector<Instant>& releases) override {
    const SharedGraph frame = build([&](GraphBuilder& builder) {
      builder.deadline(kFrameDeadline);
      for (int i = 0; i < kTasksInFrame; ++i) builder.task(std::to_string(i), "spin").time(kSensorTaskTime);
    });
    std::vector<Ticket> tickets;
    tickets.reserve(releases.size());
    if constexpr (kIsClient) {
      for (const Instant release : releases)
        tickets.push_back(runtime_->submit(frame, {}, {release}).value());
    } else {
      throw Error("an embedded node takes no release times");
    }
    std::size_t on_time = 0;
    for (const Ticket& ticket : tickets) on_time += report_of(ticket).outcome == Outcome::ok ? 1 : 0;
    return on_time;
  }

 private:
  static constexpr bool kIsClient = std::is_same_v<Runtime, Client>;
  using Handle = std::conditional_t<kIsClient, Ticket, PendingRun>;

  SharedGraph build(const std::function<void(GraphBuilder&)>& describe) const {
    GraphBuilder builder;
    if (with_deadlines_) builder.deadline(10s);
    describe(builder);
    return std::make_shared<const Graph>(builder.build(kinds_).value());
  }

  static void expect_ok(Handle&& ticket) { bench::expect_ok(report_of(ticket)); }

  std::unique_ptr<Runtime> runtime_;
  bool with_deadlines_;
  KindCatalog kinds_ = runtime_->kinds();
  SharedGraph empty_ = build([](GraphBuilder& builder) { builder.task("t", "noop"); });
  SharedGraph remote_ = build([](GraphBuilder& builder) { builder.task("t", "noop").node("far"); });
};

}  // namespace

std::unique_ptr<Subject> connect_to_canopy(bool with_deadlines) {
  return std::make_unique<CanopySubject<Client>>(std::make_unique<Client>(Client::connect("near").value()),
                                                 with_deadlines);
}

std::unique_ptr<Subject> embed_canopy() {
  return std::make_unique<CanopySubject<Node>>(Node::start({}).value(), true);
}

}  // namespace canopy::bench
