#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "orchestrator/sim/simulator.h"
#include "tests/support/support.h"

namespace canopy::test {

// A settled simulation that takes names and text, and records what happens. A job without `output` puts out
// its inputs joined. Beside the built-in kinds there are `learned`, `effect` (not pure) and `tracker`
// (stateful), and each node has 1GB of memory.
class Cluster : sim::Observer {
 public:
  struct Start {
    std::string node;
    std::string task;
    Duration at;
    Launch launch;
  };

  // `amend` sees each node's configuration.
  explicit Cluster(const std::string& topology, const std::function<void(CoreConfig&)>& amend = {},
                   const sim::Options& options = {});

  static Graph graph(const std::string& text);

  std::uint64_t submit(const std::string& node, const std::string& graph,
                       std::vector<NamedValue> inputs = {});
  std::uint64_t submit(const std::string& node, std::shared_ptr<const Graph> graph,
                       std::vector<Value> inputs = {}) {
    return simulator_.submit(id(node), std::move(graph), std::move(inputs));
  }
  RunReport wait(std::uint64_t tag, Duration patience = std::chrono::minutes(10));
  // Waits for the acknowledgement. The error is a refusal's outcome and reason.
  Result<RunId> detach(const std::string& node, const std::string& graph,
                       std::vector<NamedValue> inputs = {});
  RunReport attach(const std::string& node, RunId run, bool cancel = false);
  // Each event as "KIND TASK NODE: TEXT".
  std::vector<std::string> log(const std::string& node, RunId run);
  // The node of each of its starts.
  std::vector<std::string> starts_of(const std::string& task) const;
  void set_disk_full(const std::string& node, bool full) { simulator_.set_disk_full(id(node), full); }
  RunReport run(const std::string& node, const std::string& graph, std::vector<NamedValue> inputs = {}) {
    return wait(submit(node, graph, std::move(inputs)));
  }
  void request(const std::string& node, Message message) { simulator_.request(id(node), std::move(message)); }
  void advance(Duration time) { simulator_.advance(time); }
  void kill(const std::string& node) { simulator_.crash(id(node)); }
  void start(const std::string& node) { simulator_.restart(id(node)); }
  void reconnect(const std::string& node) { simulator_.reconnect(id(node)); }
  void reconfigure(const std::string& node, Reconfigured change) {
    simulator_.reconfigure(id(node), std::move(change));
  }
  void inject(const std::string& node, sim::Fault fault);
  bool idle() const { return simulator_.idle(); }
  Duration now() const { return simulator_.now(); }

  std::function<Duration(const std::string& node, const Task&)> duration_of;
  std::function<Duration(const std::string& node)> setup_of;  // comes before a job, and is not in its time
  std::function<bool(const Message&)> loses;
  std::function<void(const Task&, sim::JobPlan&)> amend_plan;  // after the start is recorded
  bool keeps_starts = true;                                    // and with them their inputs
  std::function<void(const std::string& from, const std::string& to, const Envelope&)> sees;
  std::vector<Start> starts;
  std::vector<Message> replies;  // to clients, other than reports
  std::map<std::uint64_t, RunReport> reports;
  std::map<std::string, ByteCount> bytes_sent;  // of chunks, by "from>to"

 private:
  bool on_send(sim::NodeId from, sim::NodeId to, const Message& message) override;
  ByteCount size_on_link(sim::NodeId from, sim::NodeId to, const Envelope& envelope) override;
  void on_launch(sim::NodeId node, const Launch& launch, sim::JobPlan& plan) override;
  void on_reply(sim::NodeId node, Message&& message) override;

  template <class Condition>
  void run_until(Duration patience, Condition&& holds);
  sim::NodeId id(const std::string& node) const { return site_.find(node).value(); }
  const std::string& name(sim::NodeId node) const { return site_.topology.nodes[node].name; }

  sim::Site site_;
  sim::Simulator simulator_;
  std::uint64_t last_question_ = 1ULL << 32;
};

inline const std::string kOneCpu = "hardware: {components: [{name: cpu0, kind: cpu}]}";
inline const std::string kTwoCpus =
    "hardware: {components: [{name: cpu0, kind: cpu}, {name: cpu1, kind: cpu}, "
    "{name: dram, kind: memory, bandwidth: 10GB/s}], links: [[cpu0, dram], [cpu1, dram]]}";

// cloud - site (no PUs) - {cam, near, far}
inline const std::string kSite = fmt::format(R"(
nodes:
  - {{name: cloud, {0}}}
  - {{name: site, parent: cloud, hardware: none, link: {{latency: 10ms, bandwidth: 80Mbit/s}}}}
  - {{name: cam, parent: site, {0}, link: {{latency: 1ms, bandwidth: 80Mbit/s}}}}
  - {{name: far, parent: site, {0}, link: {{latency: 4ms, bandwidth: 800Mbit/s}}}}
  - {{name: near, parent: site, {0}, link: {{latency: 2ms, bandwidth: 8Mbit/s}}}}
)",
                                             kOneCpu);

// A topology of one node, cam.
std::string alone(const std::string& hardware);
// A graph of one task, t. Without a deadline it is background.
std::string spin(const std::string& time, const std::string& deadline, const std::string& more = "");
// "ok", or the outcome and its reason.
std::string outcome(const RunReport& report);
std::vector<std::string> nodes_of(const RunReport& report);
std::vector<std::uint32_t> attempts_of(const RunReport& report);
// Keeps the node's one PU busy for 900ms.
void occupy(Cluster& cluster, const std::string& node);

}  // namespace canopy::test
