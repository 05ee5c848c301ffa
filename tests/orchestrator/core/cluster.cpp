#include "tests/orchestrator/core/cluster.h"

#include "tasks/builtin.h"
#include "tasks/graph_file.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;

const KindCatalog& kinds() {
  static const KindCatalog catalog = [] {
    KindCatalog known = builtin_kinds();
    const auto add = [&](const KindTraits& traits) {
      Kind kind;
      static_cast<KindTraits&>(kind) = traits;
      kind.make_runner = [] { return nullptr; };
      known.add(kind).value();
    };
    add({"learned"});
    add({"effect", false});
    add({"tracker", true, true});
    return known;
  }();
  return catalog;
}

sim::Site make_site(const std::string& text, const std::function<void(CoreConfig&)>& amend) {
  const Topology topology = read_topology(Yaml::parse(text, "topology").value()).value();
  sim::Site site = sim::model_site(topology, [](const NodeSpec&) { return kinds(); }).value();
  for (sim::Site::Node& node : site.nodes) {
    node.config.memory = 1'000'000'000;
    if (amend) amend(node.config);
  }
  return site;
}

}  // namespace

Cluster::Cluster(const std::string& topology, const std::function<void(CoreConfig&)>& amend,
                 const sim::Options& options)
    : site_(make_site(topology, amend)), simulator_(site_, options, *this) {
  advance(site_.settling_time);
}

Graph Cluster::graph(const std::string& text) {
  return read_graph(Yaml::parse(text, "graph").value(), kinds()).value();
}

std::uint64_t Cluster::submit(const std::string& node, const std::string& text,
                              std::vector<NamedValue> inputs) {
  const auto parsed = std::make_shared<const Graph>(graph(text));
  return simulator_.submit(id(node), parsed, bind_inputs(*parsed, std::move(inputs)).value());
}

RunReport Cluster::wait(std::uint64_t tag) {
  const Duration limit = now() + 10min;
  while (!reports.contains(tag)) {
    if (!simulator_.run_next(limit)) throw Error("run {} never ended", tag);
  }
  return reports.at(tag);
}

void Cluster::inject(const std::string& node, sim::Fault fault) {
  fault.node = id(node);
  simulator_.inject(fault);
  advance(0s);
}

bool Cluster::on_send(sim::NodeId from, sim::NodeId to, const Message& message) {
  if (loses && loses(message)) return false;
  if (const auto* chunk = std::get_if<Chunk>(&message))
    bytes_sent[name(from) + ">" + name(to)] += chunk->piece.size();
  return true;
}

void Cluster::on_launch(sim::NodeId node, const Launch& launch, sim::JobPlan& plan) {
  const Task& task = launch.graph->tasks[launch.task];
  if (duration_of) plan.work = duration_of(name(node), task);
  if (setup_of) plan.setup = setup_of(name(node));
  if (task.output == 0) {
    std::string joined;
    for (const Value& input : launch.inputs) joined += input.text();
    plan.output = Value(std::move(joined));
  }
  starts.push_back({name(node), task.id, now(), launch});
}

void Cluster::on_reply(sim::NodeId, Message&& message) {
  if (auto* report = std::get_if<Report>(&message)) {
    if (!reports.emplace(report->tag, std::move(report->report)).second)
      throw Error("a run had two outcomes");
  } else {
    replies.push_back(std::move(message));
  }
}

std::string alone(const std::string& hardware) { return fmt::format("nodes: [{{name: cam, {}}}]", hardware); }

std::string spin(const std::string& time, const std::string& deadline, const std::string& more) {
  return fmt::format("{{{}tasks: [{{id: t, kind: spin, time: {}, {}}}]}}",
                     deadline.empty() ? "" : "deadline: " + deadline + ", ", time, more);
}

std::string outcome(const RunReport& report) {
  return report.outcome == Outcome::ok ? "ok"
                                       : fmt::format("{}: {}", to_string(report.outcome), report.reason);
}

std::vector<std::string> nodes_of(const RunReport& report) {
  std::vector<std::string> nodes;
  nodes.reserve(report.tasks.size());
  for (const TaskReport& task : report.tasks) nodes.push_back(task.node);
  return nodes;
}

void occupy(Cluster& cluster, const std::string& node) {
  cluster.submit(node, spin("900ms", "1s", "node: " + node));
}

}  // namespace canopy::test
