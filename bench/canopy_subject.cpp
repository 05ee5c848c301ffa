#include "bench/subject.h"
#include "orchestrator/client/client.h"
#include "tasks/graph_builder.h"

namespace canopy::bench {
namespace {

using namespace literals;
using SharedGraph = std::shared_ptr<const Graph>;

class CanopySubject : public Subject {
 public:
  explicit CanopySubject(bool with_deadlines) : with_deadlines_(with_deadlines) {}

  void run_empty_task() override { expect_ok(client_.submit(empty_).value()); }

  void run_on_second_node(const std::string& payload) override {
    if (payload.empty()) return expect_ok(client_.submit(remote_).value());
    const SharedGraph graph = build([&](GraphBuilder& builder) {
      builder.input("data").output("reply");
      builder.task("reply", "spin").time(0ms).after("data").output(Size{payload.size()}).node("far");
    });
    expect_ok(client_.submit(graph, {{"data", Value(payload)}}).value());
  }

  void run_independent_tasks(int count) override {
    std::vector<Ticket> tickets;
    tickets.reserve(count);
    for (int i = 0; i < count; ++i) tickets.push_back(client_.submit(empty_).value());
    for (const Ticket& ticket : tickets) expect_ok(ticket);
  }

  // Building the graph is part of the time, as it is for the peers.
  void run_chain(int length) override {
    const SharedGraph graph = build([&](GraphBuilder& builder) {
      builder.task("0", "noop");
      for (int i = 1; i < length; ++i) builder.task(std::to_string(i), "noop").after(std::to_string(i - 1));
    });
    expect_ok(client_.submit(graph).value());
  }

  std::size_t serve_frames(const std::vector<Instant>& releases) override {
    const SharedGraph frame = build([&](GraphBuilder& builder) {
      builder.deadline(kFrameDeadline);
      for (int i = 0; i < kTasksInFrame; ++i) builder.task(std::to_string(i), "spin").time(kSensorTaskTime);
    });
    std::vector<Ticket> tickets;
    tickets.reserve(releases.size());
    for (const Instant release : releases) tickets.push_back(client_.submit(frame, {}, {release}).value());
    std::size_t on_time = 0;
    for (const Ticket& ticket : tickets) on_time += ticket.wait().value().outcome == Outcome::ok ? 1 : 0;
    return on_time;
  }

 private:
  SharedGraph build(const std::function<void(GraphBuilder&)>& describe) const {
    GraphBuilder builder;
    if (with_deadlines_) builder.deadline(10s);
    describe(builder);
    return std::make_shared<const Graph>(builder.build(kinds_).value());
  }

  static void expect_ok(const Ticket& ticket) {
    const RunReport report = ticket.wait().value();
    if (report.outcome != Outcome::ok)
      throw Error("a run is {}: {}", to_string(report.outcome), report.reason);
  }

  bool with_deadlines_;
  Client client_ = Client::connect("near").value();
  KindCatalog kinds_ = client_.kinds();
  SharedGraph empty_ = build([](GraphBuilder& builder) { builder.task("t", "noop"); });
  SharedGraph remote_ = build([](GraphBuilder& builder) { builder.task("t", "noop").node("far"); });
};

}  // namespace

std::unique_ptr<Subject> connect_to_canopy(bool with_deadlines) {
  return std::make_unique<CanopySubject>(with_deadlines);
}

}  // namespace canopy::bench
