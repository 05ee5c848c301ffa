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

template <class Condition>
void Cluster::run_until(Duration patience, Condition&& holds) {
  for (const Duration limit = now() + patience; !holds();) {
    if (!simulator_.run_next(limit)) throw Error("no reply came in {}", format_duration(patience));
  }
}

RunReport Cluster::wait(std::uint64_t tag, Duration patience) {
  run_until(patience, [&] { return reports.contains(tag); });
  return reports.at(tag);
}

Result<RunId> Cluster::detach(const std::string& node, const std::string& text,
                              std::vector<NamedValue> inputs) {
  const auto parsed = std::make_shared<const Graph>(graph(text));
  replies.clear();
  const std::uint64_t tag =
      simulator_.submit(id(node), parsed, bind_inputs(*parsed, std::move(inputs)).value(), true);
  const auto accepted = [&] { return !replies.empty() && std::holds_alternative<Accepted>(replies.back()); };
  run_until(1min, [&] { return accepted() || reports.contains(tag); });
  if (!accepted()) return Error(outcome(reports.at(tag)));
  return std::get<Accepted>(replies.back()).run;
}

RunReport Cluster::attach(const std::string& node, RunId run, bool cancel) {
  request(node, Attach{++last_question_, run, cancel});
  return wait(last_question_);
}

std::vector<std::string> Cluster::log(const std::string& node, RunId run) {
  replies.clear();
  request(node, LogRequest{0, run});
  run_until(1min, [&] { return !replies.empty() && std::holds_alternative<LogReply>(replies.back()); });
  std::vector<std::string> lines;
  for (const RunEvent& event : std::get<LogReply>(replies.back()).log.events)
    lines.push_back(fmt::format("{} {} {}: {}", to_string(event.kind), event.task, event.node, event.text));
  return lines;
}

std::vector<std::string> Cluster::starts_of(const std::string& task) const {
  std::vector<std::string> nodes;
  for (const Start& start : starts) {
    if (start.task == task) nodes.push_back(start.node);
  }
  return nodes;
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

ByteCount Cluster::size_on_link(sim::NodeId from, sim::NodeId to, const Envelope& envelope) {
  if (sees) sees(name(from), name(to), envelope);
  return Observer::size_on_link(from, to, envelope);
}

void Cluster::on_launch(sim::NodeId node, const Launch& launch, sim::JobPlan& plan) {
  const Task& task = launch.graph->tasks[launch.task];
  if (keeps_starts) starts.push_back({name(node), task.id, now(), launch});
  if (duration_of) plan.work = duration_of(name(node), task);
  if (setup_of) plan.setup = setup_of(name(node));
  if (task.output == 0 && keeps_starts) {
    std::string joined;
    for (const Value& input : launch.inputs) joined += input.text();
    plan.output = Value(std::move(joined));
  }
  if (amend_plan) amend_plan(task, plan);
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

std::vector<std::uint32_t> attempts_of(const RunReport& report) {
  std::vector<std::uint32_t> attempts;
  attempts.reserve(report.tasks.size());
  for (const TaskReport& task : report.tasks) attempts.push_back(task.attempts);
  return attempts;
}

void occupy(Cluster& cluster, const std::string& node) {
  cluster.submit(node, spin("900ms", "1s", "node: " + node));
}

}  // namespace canopy::test
