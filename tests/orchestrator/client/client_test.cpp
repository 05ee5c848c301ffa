#include "orchestrator/client/client.h"

#include <future>

#include "cli/report_text.h"
#include "cli/run_summary.h"
#include "orchestrator/wire/address.h"
#include "orchestrator/wire/keys.h"
#include "tasks/one_off.h"
#include "tests/orchestrator/wire/scripted_node.h"

namespace canopy {
namespace {

using namespace std::chrono_literals;
using test::error_of;
using test::eventually;
using test::ScriptedNode;
using testing::HasSubstr;
using wire::now;

constexpr Duration kNodeClockLead = 1000h;

void greet(Transport& transport, PeerId peer, const Message& message) {
  if (std::holds_alternative<Hello>(message)) {
    transport.send(peer, {Welcome{"node", now() + kNodeClockLead, {{"plugged", false, true}}}});
  } else if (const auto* cancel = std::get_if<Cancel>(&message)) {
    transport.send(peer, {Report{cancel->tag, {cancel->tag, Outcome::cancelled, "asked"}}});
  }
}

// Ends each run at once, with its inputs as its outputs.
void serve(Transport& transport, PeerId peer, const Message& message) {
  greet(transport, peer, message);
  if (const auto* submit = std::get_if<Submit>(&message)) {
    RunReport report{submit->tag, Outcome::ok};
    for (const Value& input : submit->inputs) report.outputs.push_back({"out", input});
    transport.send(peer, {Report{submit->tag, report}});
  } else if (const auto* status = std::get_if<StatusRequest>(&message)) {
    transport.send(peer, {StatusReply{status->tag, {{"node"}}}});
  } else if (const auto* explain = std::get_if<ExplainRequest>(&message)) {
    transport.send(peer, {ExplainReply{explain->tag, {explain->run.value_or(99)}}});
  } else if (const auto* retrain = std::get_if<Retrain>(&message)) {
    transport.send(peer, {RequestError{retrain->tag, "no stream " + retrain->stream}});
  }
}

std::shared_ptr<const Graph> graph(std::vector<GraphInput> inputs = {},
                                   std::optional<Duration> deadline = {}) {
  return std::make_shared<const Graph>(Graph{deadline, std::move(inputs), {{"a", "noop"}}});
}

class ClientTest : public testing::Test {
 protected:
  Client connect(const ScriptedNode::Script& script, const ClientOptions& options = {.patience = 1h}) {
    node_.emplace(TransportConfig{.name = "node"}, script);
    return Client::connect("node", options).value();
  }

  test::Home home_;
  std::optional<ScriptedNode> node_;
};

TEST_F(ClientTest, ANodeThatIsAbsentOrMuteIsAClearError) {
  node_.emplace(TransportConfig{.name = "node"});
  EXPECT_THAT(error_of(Client::connect("nodd")), HasSubstr("those running are node"));
  EXPECT_THAT(error_of(Client::connect("node", {.patience = 50ms})), HasSubstr("did not answer within 50ms"));
  node_.reset();
  EXPECT_THAT(error_of(Client::connect("node")), HasSubstr("no node of that name is running"));
}

TEST_F(ClientTest, QuestionsGetTheirAnswers) {
  Client client = connect(serve);
  EXPECT_EQ(client.status()->at(0).name, "node");
  EXPECT_EQ(client.explain(7)->run, 7);
  EXPECT_EQ(client.explain()->run, 99);
  EXPECT_EQ(error_of(client.retrain("door")->wait()), "no stream door");
  const KindCatalog kinds = client.kinds();
  EXPECT_TRUE(kinds.find("noop")->runnable());
  EXPECT_TRUE(kinds.find("plugged")->stateful);
}

TEST_F(ClientTest, InputsAreBoundAndLargeOrResidentOnesCarryTheirDigest) {
  Client client = connect(serve);
  const auto three = graph({{"small"}, {"large"}, {"model", Value("weights"), true}});
  EXPECT_THAT(error_of(client.submit(three)), HasSubstr("'small' was not given"));

  // The same buffer with other content is another value.
  std::string buffer(kLargestInlineValue + 1, 'a');
  for (std::size_t run = 0; run < 2; ++run) {
    buffer[0] = static_cast<char>(run);
    const Value large(nullptr, std::as_bytes(std::span(buffer)));
    const RunReport report = client.submit(three, {{"large", large}, {"small", Value("s")}})->wait().value();
    EXPECT_TRUE(report.outputs.at(1).value.text() == buffer);
    const std::vector<Value> inputs = node_->message<Submit>(run).inputs;
    EXPECT_EQ(inputs.at(0).known_digest(), std::nullopt);
    EXPECT_EQ(inputs.at(1).known_digest(), large.digest());
    EXPECT_EQ(inputs.at(2).known_digest(), Value("weights").digest());
  }
}

TEST_F(ClientTest, AConfinedGraphsSmallInputsCarryTheirDigestToo) {
  Graph confined = *graph({{"in", Value("private")}});
  confined.tasks[0].within = "node";
  connect(serve).submit(std::make_shared<const Graph>(confined))->wait().value();
  EXPECT_EQ(node_->message<Submit>().inputs.at(0).known_digest(), Value("private").digest());
}

TEST_F(ClientTest, AValueIsHashedOnlyOnce) {
  Client client = connect(serve);
  std::string buffer(kLargestInlineValue + 1, 'a');
  const Value large(nullptr, std::as_bytes(std::span(buffer)));
  const Digest first = large.digest();
  client.prepare(*graph({{"in"}}), {{"in", large}}).value();
  buffer[0] = 'b';  // which only a second hashing would notice
  client.submit(graph({{"in"}}), {{"in", large}})->wait().value();
  EXPECT_EQ(node_->message<Submit>().inputs.at(0).known_digest(), first);
}

TEST_F(ClientTest, AnInputThatIsAlwaysNewGoesUnhashedUntilAValueReturns) {
  Client client = connect(serve);
  const auto frame = [](int number) { return Value(std::to_string(number) + std::string(20'000, 'x')); };
  Graph three = *graph({{"frame"}, {"shared"}, {"model", {}, true}});
  const auto input = [](std::uint32_t index) { return Source{Source::From::input, index}; };
  three.tasks = {{"a", "noop", {input(0), input(1), input(2)}}, {"b", "noop", {input(1)}}};
  std::size_t runs = 0;
  const auto name_of_frame = [&](int number) {
    const Value shared = frame(100 + number);
    const Value model = frame(200 + number);
    client
        .submit(std::make_shared<const Graph>(three),
                {{"frame", frame(number)}, {"shared", shared}, {"model", model}})
        ->wait()
        .value();
    const std::vector<Value> inputs = node_->message<Submit>(runs++).inputs;
    EXPECT_EQ(inputs.at(0).digest(), frame(number).digest());
    EXPECT_EQ(inputs.at(1).known_digest(), shared.digest());
    EXPECT_EQ(inputs.at(2).known_digest(), model.digest());
    return inputs.at(0).known_digest().value();
  };
  for (int number = 0; number < 4; ++number) EXPECT_EQ(name_of_frame(number), frame(number).digest());
  const Digest fifth = name_of_frame(4);
  const Digest sixth = name_of_frame(5);
  EXPECT_TRUE(is_one_off(fifth) && is_one_off(sixth) && fifth != sixth);
  EXPECT_EQ(name_of_frame(5), frame(5).digest());
  EXPECT_EQ(name_of_frame(6), frame(6).digest());
}

TEST_F(ClientTest, ABurstEndsWholeAndInOrderThoughNobodyWaitsAndOneRunNeverEnds) {
  constexpr RunId kRuns = 3000;
  Client client = connect([](Transport& transport, PeerId peer, const Message& message) {
    const auto* submit = std::get_if<Submit>(&message);
    if (submit == nullptr || submit->tag <= kRuns) serve(transport, peer, message);
  });
  std::atomic<RunId> ended = 0;
  const auto done = [&](const Result<RunReport>& report) {
    if (report->outcome == Outcome::ok) {
      EXPECT_EQ(report->run, ++ended);
    }
  };
  const auto empty = graph();
  for (RunId run = 0; run <= kRuns; ++run) client.submit(empty, {}, {.done = done}).value();
  EXPECT_TRUE(eventually([&] { return ended == kRuns; }));
  EXPECT_EQ(node_->message<Submit>(kRuns).tag, kRuns + 1);
  client.close();
}

TEST_F(ClientTest, AModelThatIsSubmittedAgainIsTheOneThatTheNodeKept) {
  Client client = connect(serve);
  const auto with_model = graph({{"model", Value(std::string(100'000, 'm')), true}});
  for (int run = 0; run < 4; ++run)
    EXPECT_TRUE(client.submit(with_model)->wait()->outputs.at(0).value.text() == std::string(100'000, 'm'));
  EXPECT_EQ(node_->message<Submit>(3).inputs.at(0).bytes().data(),
            node_->message<Submit>(2).inputs.at(0).bytes().data());
}

TEST_F(ClientTest, LatencyCountsFromTheReleaseAndCanMakeARunLate) {
  Client client = connect(serve);
  const Instant past = now() - 2s;
  const RunReport late = client.submit(graph({}, 1s), {}, {.release = past})->wait().value();
  EXPECT_EQ(node_->message<Submit>().release, past);
  EXPECT_EQ(late.outcome, Outcome::late);
  EXPECT_GE(late.latency, 2s);
  EXPECT_THAT(late.reason, HasSubstr("past the deadline of 1s"));

  const Instant future = now() + 30ms;
  EXPECT_EQ(client.submit(graph({}, 1h), {}, {.release = future})->wait()->outcome, Outcome::ok);
  EXPECT_GE(node_->arrival<Submit>(1).time, future);
}

TEST_F(ClientTest, AReportIsTimedWhenItComesNotWhenItIsAskedFor) {
  Client client = connect(serve);
  const Instant release = now();
  std::promise<Instant> called;
  const Ticket ticket =
      client.submit(graph(), {}, {release, [&](const auto&) { called.set_value(now()); }}).value();
  const Instant arrived = called.get_future().get();
  std::this_thread::sleep_for(20ms);
  EXPECT_LE(ticket.wait()->latency, arrived - release);
}

TEST_F(ClientTest, CancellingEndsARun) {
  Client client = connect(greet);
  const Ticket first = client.submit(graph()).value();
  const Ticket second = client.submit(graph()).value();
  EXPECT_FALSE(first.wait_for(10ms));
  first.cancel();
  EXPECT_EQ(first.wait()->outcome, Outcome::cancelled);
  EXPECT_FALSE(second.wait_for(0ms));
  client.cancel_all();
  EXPECT_EQ(second.wait_for(Duration::max()).value()->outcome, Outcome::cancelled);
  EXPECT_EQ(node_->all<Cancel>().size(), 2);
}

TEST_F(ClientTest, TheNodesDeathEndsEveryTicketAndTheWatch) {
  Client client = connect(greet);
  std::promise<std::string> watch_ended;
  client.watch([&](const Result<FrameReport>& frame) { watch_ended.set_value(error_of(frame)); }).value();
  const Ticket answered = client.submit(graph()).value();
  std::vector<std::future<Result<RunReport>>> waiters(3);
  for (auto& waiter : waiters)
    waiter =
        std::async(std::launch::async, [ticket = client.submit(graph()).value()] { return ticket.wait(); });
  node_->send(node_->arrival<Submit>(3).peer, Report{node_->message<Submit>().tag, {1, Outcome::ok}});
  node_.reset();

  EXPECT_EQ(answered.wait()->outcome, Outcome::ok);
  for (auto& waiter : waiters) {
    const RunReport report = waiter.get().value();
    EXPECT_EQ(report.outcome, Outcome::failed);
    EXPECT_THAT(report.reason, HasSubstr("lost the connection to 'node'"));
  }
  EXPECT_THAT(watch_ended.get_future().get(), HasSubstr("lost the connection"));
  EXPECT_THAT(error_of(client.submit(graph())), HasSubstr("lost the connection"));
  EXPECT_THAT(error_of(client.status()), HasSubstr("lost the connection"));
}

TEST_F(ClientTest, SilenceBeingDroppedAndClosingEachEndARun) {
  EXPECT_THAT(connect(greet, {.patience = 2s}).submit(graph())->wait()->reason, HasSubstr("silent for 2s"));

  const Ticket orphan = connect(greet).submit(graph()).value();
  EXPECT_THAT(orphan.wait()->reason, HasSubstr("client was closed"));
  orphan.cancel();

  Client client = connect(greet);
  const Ticket dropped = client.submit(graph()).value();
  node_->drop(node_->arrival<Submit>().peer);
  EXPECT_THAT(dropped.wait()->reason, HasSubstr("the node closed the connection"));
}

TEST_F(ClientTest, SubmitWaitsForRoom) {
  Client client = connect(greet, {.most_outstanding = 2, .patience = 1h});
  const Ticket first = client.submit(graph()).value();
  client.submit(graph()).value();
  auto third = std::async(std::launch::async, [&] { return client.submit(graph()); });
  EXPECT_EQ(third.wait_for(50ms), std::future_status::timeout);
  first.cancel();
  EXPECT_TRUE(third.get());
}

TEST_F(ClientTest, ThreadsAndCallbacksEachGetTheirOwnReports) {
  Client client = connect(serve, {.most_outstanding = 4, .patience = 1h});
  const auto one_input = graph({{"in"}});
  std::atomic<int> called = 0;
  const auto work = [&](int thread) {
    for (int run = 0; run < 500; ++run) {
      const std::string text = fmt::format("{} {}", thread, run);
      const auto done = [&, text](const Result<RunReport>& report) {
        EXPECT_EQ(report->outputs.at(0).value.text(), text);
        EXPECT_EQ(client.submit(graph())->wait()->outcome, Outcome::ok);
        ++called;
      };
      const Ticket ticket =
          client.submit(one_input, {{"in", Value(text)}}, {.done = thread == 0 ? done : ReportCallback()})
              .value();
      EXPECT_EQ(ticket.wait()->outputs.at(0).value.text(), text);
    }
  };
  std::array<std::thread, 4> threads;
  for (int i = 0; i < 4; ++i) threads[i] = std::thread(work, i);
  for (std::thread& thread : threads) thread.join();
  EXPECT_TRUE(eventually([&] { return called == 500; }));
}

TEST_F(ClientTest, FramesComeInOrder) {
  Client client = connect(greet);
  std::atomic<std::uint64_t> next = 0;
  const auto on_frame = [&](const Result<FrameReport>& frame) { EXPECT_EQ(frame->frame, next++); };
  client.watch(on_frame).value();
  const PeerId peer = node_->arrival<Watch>().peer;
  for (std::uint64_t frame = 0; frame < 5000; ++frame) node_->send(peer, FrameReport{.frame = frame});
  EXPECT_TRUE(eventually([&] { return next == 5000; }));
}

TEST_F(ClientTest, ARemoteNodeNeedsATokenOnceAndGetsAnEarlyReleaseOnItsOwnClock) {
  const wire::ReservedPort port;
  node_.emplace(TransportConfig{.name = "node", .listen = port.address()}, serve);
  const Guest guest{PeerRole::client, "laptop"};
  const std::string replaced = invite("node", port.address(), guest).value();
  const std::string token = invite("node", port.address(), guest).value();
  EXPECT_THAT(error_of(Client::connect("node", {.token = replaced})),
              HasSubstr("does not list this client's key"));

  const Instant before = now();
  Client client = Client::connect("node", {.token = token}).value();
  const Instant release = now();
  EXPECT_EQ(client.submit(graph(), {}, {release})->wait()->outcome, Outcome::ok);
  EXPECT_LE(node_->message<Submit>().release, release + kNodeClockLead);
  EXPECT_GE(node_->message<Submit>().release, before + kNodeClockLead);

  node_.reset();
  EXPECT_THAT(error_of(Client::connect("node")), HasSubstr("nothing answers at " + port.address()));
}

TEST(Printing, ARunIsOneLineWithNullForWhatIsUnknown) {
  const RunReport report{
      3, Outcome::refused, "no \"room\"\n\x1b[2J", 1500us, {}, {{"a"}, {"b", "cam", "cpu0", 1}}};
  EXPECT_EQ(cli::to_json(report),
            R"({"run": 3, "outcome": "refused", "reason": "no \"room\"\n\u001b[2J", "latency_s": 0.0015, )"
            R"("predicted_s": null, "tasks": [{"id": "a", "node": null, "pu": null, "attempts": 0}, )"
            R"({"id": "b", "node": "cam", "pu": "cpu0", "attempts": 1}]})");
  EXPECT_EQ(cli::to_text(report), "run 3: refused after 1.5ms on cam/cpu0: no \"room\"\uFFFD\uFFFD[2J");
}

TEST(Printing, AFramesOutputIsJsonOrTextOrASize) {
  const auto shown = [](const Value& value) {
    const std::string line = cli::to_json(FrameReport{.report = {.outputs = {{"out", value}}}});
    const std::size_t start = line.find(R"("out": )") + 7;
    return line.substr(start, line.size() - start - 2);
  };
  EXPECT_EQ(shown(Value("{\"a\":\r\n[1.10]}\n")), R"({"a":[1.10]})");
  EXPECT_EQ(shown(Value("1}, {")), R"("1}, {")");
  EXPECT_EQ(shown(Value(std::string("1\0}", 3))), R"("1\u0000}")");
  EXPECT_EQ(shown(Value("\uFEFF1")), "\"\uFEFF1\"");
  EXPECT_EQ(shown(Value()), R"("")");
  EXPECT_EQ(shown(Value("\xff\xfe")), R"({"size_bytes": 2})");
  EXPECT_EQ(shown(Value("1234", {ElementType::f32, {1}})), R"({"size_bytes": 4})");
}

TEST(Printing, TheSummaryLeavesRefusalsOutOfItsLatencies) {
  cli::RunSummary summary;
  for (int run = 1; run <= 200; ++run) summary.add({.outcome = Outcome::ok, .latency = run * 1ms});
  EXPECT_TRUE(summary.all_ok());
  summary.add({.outcome = Outcome::refused, .latency = 1h});
  EXPECT_FALSE(summary.all_ok());
  EXPECT_EQ(summary.text(), "201 runs: 200 ok, 1 refused; latency median 100ms, p99 198ms, longest 200ms");
}

}  // namespace
}  // namespace canopy
