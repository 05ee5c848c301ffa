#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "orchestrator/core/core.h"
#include "predictors/profile_predictor.h"

namespace canopy::test {

// Real cores on simulated time, links and executors. Each node's clock is offset from the others by hours.
// A job takes its task's `time`, unless `duration_of` says otherwise, and outputs `output` bytes, or if
// that is not given, its inputs joined.
class Cluster {
 public:
  struct Start {
    std::string node;
    std::string task;
    Duration at;
    Launch launch;
  };

  // The topology's hardware must be declared. `amend` sees each node's configuration.
  explicit Cluster(const std::string& topology, std::function<void(CoreConfig&)> amend = {});

  static const KindCatalog& kinds();
  static Graph graph(const std::string& text);

  std::uint64_t submit(const std::string& node, const std::string& graph,
                       std::vector<NamedValue> inputs = {});
  RunReport wait(std::uint64_t tag);
  RunReport run(const std::string& node, const std::string& graph, std::vector<NamedValue> inputs = {}) {
    return wait(submit(node, graph, std::move(inputs)));
  }
  void request(const std::string& node, Message message);
  void advance(Duration time);
  // The node stops dead, without a word.
  void kill(const std::string& node) { nodes_.at(node).core.reset(); }
  void start(const std::string& node);
  // Its parent sees its connection close, and another open.
  void reconnect(const std::string& node);
  bool idle() const;
  Duration now() const { return now_; }

  std::function<Duration(const std::string& node, const Task&)> duration_of;
  std::function<Duration(const std::string& node)> setup_of;  // comes before a job, and is not in its time
  std::function<bool(const Message&)> loses;
  std::vector<Start> starts;
  std::vector<Message> replies;  // to clients, other than reports
  std::map<std::uint64_t, RunReport> reports;
  std::map<std::string, ByteCount> bytes_sent;  // of chunks, by "from>to"

 private:
  struct Node {
    NodeSpec spec;
    Duration clock_offset;
    PeerId id_at_parent = 0;
    std::unique_ptr<ProfilePredictor> predictor;
    std::unique_ptr<Core> core;
    std::map<JobId, ExecutorId> running;
    std::map<PeerId, Duration> link_free_at;
  };

  void step(Node& node, Event event);
  void transmit(Node& from, Send send);
  void launch(Node& node, Launch launch);
  void finish(Node& node, JobId job, Finished::Status status, Value output, Duration elapsed);
  bool run_next(Duration limit);

  std::function<void(CoreConfig&)> amend_;
  std::map<std::string, Node> nodes_;
  std::multimap<Duration, std::function<void()>> agenda_;
  Duration now_{};
  std::uint64_t serial_ = 0;
};

}  // namespace canopy::test
