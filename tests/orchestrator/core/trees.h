#pragma once

#include "tests/orchestrator/core/cluster.h"

// What the tests of large and changing trees share.
namespace canopy::test {

inline const std::string kOneGpu = "hardware: {components: [{name: gpu0, kind: gpu}]}";

// root - 4 racks - 16 boxes, and one GPU under rack-2
inline std::string racks(const std::string& more = "") {
  return fmt::format(R"(
nodes:
  - {{name: root, hardware: none}}
  - {{name: rack, parent: root, count: 4, hardware: none, link: {{latency: 1ms}}}}
  - {{name: box, parent: rack, count: 4, {0}, link: {{latency: 100us}}}}
  - {{name: gpu, parent: rack-2, {1}, link: {{latency: 200us}}}}
{2})",
                     kOneCpu, kOneGpu, more);
}

// Counts the messages of one type that are sent while it lives.
template <class Type>
class Count {
 public:
  explicit Count(Cluster& cluster) : cluster_(cluster) {
    cluster.loses = [this](const Message& message) {
      sent_ += std::holds_alternative<Type>(message) ? 1 : 0;
      return false;
    };
  }
  ~Count() { cluster_.loses = nullptr; }
  int take() { return std::exchange(sent_, 0); }

 private:
  Cluster& cluster_;
  int sent_ = 0;
};

template <class Reply>
Reply ask(Cluster& cluster, const std::string& node, Message request) {
  cluster.replies.clear();
  cluster.request(node, std::move(request));
  for (int step = 0; step < 400 && cluster.replies.empty(); ++step)
    cluster.advance(std::chrono::milliseconds(10));
  return std::get<Reply>(cluster.replies.at(0));
}

// Each as "name<parent:state".
inline std::vector<std::string> status(Cluster& cluster, const std::string& node) {
  std::vector<std::string> lines;
  for (const NodeStatus& entry : ask<StatusReply>(cluster, node, StatusRequest{}).nodes)
    lines.push_back(fmt::format("{}<{}:{}", entry.name, entry.parent, to_string(entry.state)));
  return lines;
}

inline std::string explanation(Cluster& cluster, const std::string& node) {
  std::string text;
  for (const Candidate& candidate : ask<ExplainReply>(cluster, node, ExplainRequest{}).explanation.candidates)
    text += describe(candidate) + "\n";
  return text;
}

}  // namespace canopy::test
