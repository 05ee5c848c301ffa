// The decoder, and a Core that is given whatever decodes: nothing that a peer or a client sends may stop a
// node. An input is a run of records, and the seeds are what a middle node hears in a working tree.
#include <algorithm>
#include <array>
#include <cstring>
#include <deque>

#include "orchestrator/sim/disk.h"
#include "orchestrator/sim/site.h"
#include "orchestrator/wire/bundle.h"
#include "orchestrator/wire/graph_cache.h"
#include "orchestrator/wire/kept_inputs.h"
#include "predictors/profile_predictor.h"
#include "tasks/graph_file.h"
#include "tests/fuzz/target.h"
#include "tests/orchestrator/wire/samples.h"

namespace canopy::fuzz {
namespace {

using namespace std::chrono_literals;

// A node's number is also its PeerId at `site`, the node under test.
enum Member : PeerId { kCloud = kParent, kCam, kBox, kSite, kMembers };
constexpr PeerId kClient = kSite;
constexpr std::size_t kLargeValue = 20'000;

const sim::Site& tree() {
  static const sim::Site site = [] {
    const Yaml text = Yaml::parse(R"(
nodes:
  - name: cloud
    hardware: &two
      components: [{name: cpu0, kind: cpu}, {name: cpu1, kind: cpu}, {name: dram, kind: memory, bandwidth: 1GB/s}]
      links: [[cpu0, dram], [cpu1, dram]]
  - {name: cam, parent: site, hardware: *two, link: {latency: 1ms, bandwidth: 1Gbit/s}}
  - {name: box, parent: site, hardware: *two}
  - {name: site, parent: cloud, hardware: *two}
)",
                                  "tree")
                          .value();
    return sim::model_site(read_topology(text).value()).value();
  }();
  return site;
}

// A Core whose jobs and writes to the journal end at its next tick.
class Driver {
 public:
  explicit Driver(Member member) : core_(config(member), predictor_, now_) { kept_.allow(3 * kLargeValue); }

  void wait(Duration time) { now_ += time; }
  Instant now() const { return now_; }
  bool needs_a_tick_within(Duration time) const {
    return !running_.empty() || disk_.unsynced() > 0 || core_.next_timer() <= now_ + time;
  }

  void step(Event&& event) {
    std::vector<Effect> effects;
    core_.step(now_, std::move(event), effects);
    for (Effect& effect : effects) {
      if (auto* send = std::get_if<Send>(&effect)) sent.push_back(std::move(*send));
      if (const auto* launch = std::get_if<Launch>(&effect)) start(*launch);
      if (auto* write = std::get_if<JournalRequest>(&effect)) disk_.request(std::move(*write));
    }
  }

  void tick() {
    for (Finished& finished : std::exchange(running_, {})) step(std::move(finished));
    for (std::size_t left = disk_.unsynced(); left > 0; --left) step(disk_.sync(disk_.take_oldest()));
    step(Tick{});
  }

  // As a listener does. Returns whether any message decoded.
  bool receive(PeerId peer, PeerRole role, const wire::Encoded& frame) {
    std::vector<std::span<const std::byte>> heads = wire::split_bundle(frame.head);
    if (heads.empty()) heads.push_back(frame.head);
    bool decoded = false;
    for (const std::span<const std::byte> head : heads) {
      Result<Envelope> envelope = wire::decode({head, frame.attachments}, &graphs_);
      if (!envelope) continue;
      decoded = true;
      auto* submit = role == PeerRole::client ? std::get_if<Submit>(&envelope->message) : nullptr;
      if (submit == nullptr || kept_.put_back(submit->inputs))
        step(Received{peer, role, std::move(envelope).value()});
    }
    return decoded;
  }

  std::vector<Send> sent;

 private:
  static CoreConfig config(Member member) {
    CoreConfig config = tree().nodes[member].config;
    config.incarnation = 0x100 << member;
    config.journal.emplace();
    return config;
  }

  void start(const Launch& launch) {
    const Task& task = launch.graph->tasks.at(launch.task);
    require(launch.executor.pu < 2 && launch.inputs.size() == task.after.size(), "a job can be run");
    require(std::ranges::count(running_, launch.executor, &Finished::executor) == 0,
            "an executor has one job");
    running_.push_back({.job = launch.job,
                        .executor = launch.executor,
                        .output = Value(std::string(std::min<ByteCount>(task.output, kLargeValue), '\0')),
                        .elapsed = 1ms});
  }

  Instant now_{1h};
  ProfilePredictor predictor_;
  Core core_;
  sim::Disk disk_;
  std::vector<Finished> running_;
  wire::GraphCache graphs_;
  wire::KeptInputs kept_;
};

// It is followed by a message's head. Without one it is a tick, or the end of a connection.
struct Record {
  std::uint8_t sender = 0;
  std::uint8_t pause = 0;  // before it: milliseconds, and above kLongPause tenths of a second
  std::uint16_t head_size = 0;
  std::uint16_t attachment_size = 0;  // of zeros
};
constexpr std::uint8_t kLongPause = 200;
constexpr std::uint8_t kCloses = 0x80;

PeerRole role_of(PeerId peer) {
  return peer == kParent ? PeerRole::parent : peer == kClient ? PeerRole::client : PeerRole::child;
}

// Returns whether any message decoded.
bool play(Driver& site, std::string_view records) {
  bool decoded = false;
  for (Record record; records.size() >= sizeof(record);) {
    std::memcpy(&record, records.data(), sizeof(record));
    const std::string_view text = records.substr(sizeof(record), record.head_size);
    records.remove_prefix(sizeof(record) + text.size());
    site.wait(record.pause > kLongPause ? (record.pause - kLongPause) * 100ms : record.pause * 1ms);
    const PeerId peer = record.sender % kMembers;
    if (text.empty()) {
      if ((record.sender & kCloses) != 0) site.step(Closed{peer});
      site.tick();
      continue;
    }
    // A buffer of its own, so that a read past its end is seen.
    const std::vector<char> head(text.begin(), text.end());
    const Value attachment(std::string(record.attachment_size, '\0'));
    decoded =
        site.receive(peer, role_of(peer), {std::as_bytes(std::span(head)), {&attachment, 1}}) || decoded;
  }
  return decoded;
}

std::string record_of(PeerId sender, std::uint8_t pause, const wire::Encoded& encoded) {
  const Record record{
      static_cast<std::uint8_t>(sender), pause, static_cast<std::uint16_t>(encoded.head.size()),
      static_cast<std::uint16_t>(encoded.attachments.empty() ? 0 : encoded.attachments[0].size())};
  std::string bytes(reinterpret_cast<const char*>(&record), sizeof(record));
  for (const std::byte byte : encoded.head) bytes += static_cast<char>(byte);
  return bytes;
}

std::string record_of(PeerId sender, std::uint8_t pause, const Envelope* envelope) {
  wire::Encoder encoder;
  return record_of(sender, pause, envelope != nullptr ? encoder.encode(*envelope).value() : wire::Encoded());
}

std::string bundle_of_runs() {
  const auto graph = std::make_shared<const Graph>(Graph{.deadline = 1s, .tasks = {{"t", "noop"}}});
  wire::Encoder encoder;
  wire::Bundler bundler;
  for (std::uint64_t tag = 1; tag <= 12; ++tag)
    bundler.hold(encoder.encode({Submit{tag, graph, {}, Instant(2h)}}).value(), true, Instant(1h));
  return record_of(kClient, 1, bundler.take().value());
}

// Runs the whole tree, with a millisecond on each link, and notes all that happens to `site`.
class Recorder {
 public:
  Recorder() {
    for (const Member member : {kCloud, kCam, kBox, kSite}) nodes_.emplace_back(member);
    request(kSite, Hello{});
    run(30ms);
  }

  void request(Member member, Message message) { deliver(member, kClient, {std::move(message)}); }

  void submit(Member member, const std::string& text, bool detached = false) {
    auto graph =
        std::make_shared<const Graph>(read_graph(Yaml::parse(text, "graph").value(), tree().kinds).value());
    std::vector<Value> inputs(graph->inputs.size(), Value(std::string(kLargeValue, '\0')));
    name_large_inputs(*graph, inputs);
    request(member, Submit{.tag = 1,
                           .graph = std::move(graph),
                           .inputs = std::move(inputs),
                           .release = nodes_[member].now(),
                           .detached = detached});
  }

  void run(Duration time) {
    for (; time > 0ms; time -= 1ms) {
      std::array<std::vector<Send>, kMembers> sent;
      for (const Member member : {kCloud, kCam, kBox, kSite}) {
        sent[member] = std::exchange(nodes_[member].sent, {});
        if (member != kSite) nodes_[member].wait(1ms);
      }
      ++pause_;
      if (nodes_[kSite].needs_a_tick_within(pause_ * 1ms) || pause_ == kLongPause) note(0, nullptr);
      for (const Member member : {kCloud, kCam, kBox}) nodes_[member].tick();
      for (const Member member : {kCloud, kCam, kBox, kSite}) {
        for (Send& send : sent[member]) pass_on(member, std::move(send));
      }
    }
  }

  std::string take() { return std::exchange(records_, {}); }

 private:
  void pass_on(Member from, Send&& send) {
    if (send.peer == kClient) return;
    if (from != kSite) return deliver(kSite, from, std::move(send.envelope));
    deliver(static_cast<Member>(send.peer), send.peer == kCloud ? PeerId{1} : kParent,
            std::move(send.envelope));
  }

  void deliver(Member to, PeerId peer, Envelope&& envelope) {
    if (to == kSite) return note(peer, &envelope);
    nodes_[to].step(Received{peer, role_of(peer), std::move(envelope)});
  }

  void note(PeerId sender, const Envelope* envelope) {
    const std::string record = record_of(sender, std::exchange(pause_, 0), envelope);
    play(nodes_[kSite], record);
    records_ += record;
  }

  std::deque<Driver> nodes_;
  std::string records_;
  std::uint8_t pause_ = 0;  // that `site` has yet to be told of
};

std::vector<std::string> graphs() {
  const auto pipeline = [](std::string_view deadline, std::string_view first, std::string_view second) {
    return fmt::format(
        "{{{} inputs: [x], outputs: [b], tasks: [{{id: a, kind: spin, time: 1ms, output: 20kB, after: x, "
        "{}}}, "
        "{{id: b, kind: spin, time: 2ms, output: 9B, after: a, uses: {{memory: 1GB/s}}, {}}}]}}",
        deadline, first, second);
  };
  std::vector<std::string> texts;
  for (const std::string_view deadline : {"", "deadline: 200ms,"}) {
    texts.push_back(pipeline(deadline, "node: site", "node: site"));
    texts.push_back(pipeline(deadline, "node: box", "node: site"));
    texts.push_back(pipeline(deadline, "node: site", "node: cloud"));
    texts.push_back(pipeline(deadline, "within: site", "needs: {cores: 2}"));
    texts.push_back(fmt::format("{{{} tasks: [{{id: t, kind: noop, needs: {{pu: gpu}}}}]}}", deadline));
    texts.push_back(fmt::format("{{{} tasks: [{{id: t, kind: noop, node: cam}}]}}", deadline));
  }
  return texts;
}

}  // namespace

bool try_input(std::string_view input) {
  static const std::string joining = Recorder().take();
  Driver site(kSite);
  play(site, joining);
  const bool decoded = play(site, input);
  // Long enough for its peers to be lost and every lease to end.
  for (int second = 0; second < 16; ++second) {
    site.wait(1s);
    site.tick();
  }
  site.step(Shutdown{});
  return decoded;
}

std::vector<std::string> seeds() {
  std::vector<std::string> inputs = {bundle_of_runs()};
  const auto record = [&](auto&& begin) {
    Recorder recorder;
    recorder.take();
    begin(recorder);
    recorder.run(40ms);
    inputs.push_back(recorder.take());
  };
  for (const Member member : {kCloud, kCam, kSite}) {
    for (const std::string& graph : graphs())
      record([&](Recorder& recorder) { recorder.submit(member, graph); });
    record([&](Recorder& recorder) { recorder.request(member, StatusRequest{1}); });
  }
  record([](Recorder& recorder) { recorder.run(200ms); });
  for (const Message& request :
       std::vector<Message>{Attach{2, 1}, Attach{2, 1, true}, LogRequest{2, 1}, ListRequest{2},
                            ExplainRequest{2}, Drain{2, Drain::Step::begin}}) {
    record([&](Recorder& recorder) {
      recorder.submit(kSite, graphs()[1], true);
      recorder.run(5ms);
      recorder.request(kSite, request);
    });
  }
  for (Envelope& sample : test::full_samples()) {
    std::string input;
    for (const Member sender : {kCloud, kCam, kSite}) {
      sample = {sample.message, Incarnation{0x100} << sender};
      input += record_of(sender, 1, &sample);
    }
    inputs.push_back(input);
  }
  return inputs;
}

}  // namespace canopy::fuzz
