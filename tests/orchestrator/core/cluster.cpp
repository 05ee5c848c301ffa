#include "tests/orchestrator/core/cluster.h"

#include <algorithm>

#include "hwgraph/topology.h"
#include "tasks/builtin.h"
#include "tasks/graph_file.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;

constexpr PeerId kClient = 1'000'000;

// Every CPU has an executor, however few the machine that runs the test has.
HwGraph with_executors(const NodeSpec& spec) {
  const HwGraph declared = modelled_hardware(spec).value();
  HwParts parts{declared.components(), declared.links()};
  for (Component& component : parts.components) {
    if (component.kind == "cpu") component.os_cpu = 0;
  }
  return HwGraph(std::move(parts));
}

}  // namespace

const KindCatalog& Cluster::kinds() {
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

Graph Cluster::graph(const std::string& text) {
  return read_graph(Yaml::parse(text, "graph").value(), kinds()).value();
}

Cluster::Cluster(const std::string& topology, std::function<void(CoreConfig&)> amend)
    : amend_(std::move(amend)) {
  const Topology parsed = read_topology(Yaml::parse(topology, "topology").value()).value();
  for (const NodeSpec& spec : parsed.nodes) {
    nodes_.emplace(spec.name, Node{spec, static_cast<int>(nodes_.size() % 3) * 7h + 1h});
    start(spec.name);
  }
  advance(1s);
}

void Cluster::start(const std::string& name) {
  Node& node = nodes_.at(name);
  node.id_at_parent = static_cast<PeerId>(++serial_);
  CoreConfig config{
      name, ++serial_ * 7919, 0, node.spec.parent, node.spec.link, with_executors(node.spec), 1'000'000'000};
  for (const Kind& kind : kinds().all()) config.kinds.push_back(static_cast<const KindDescriptor&>(kind));
  if (amend_) amend_(config);
  node.core.reset();
  node.running.clear();
  node.predictor = std::make_unique<ProfilePredictor>();
  node.core = std::make_unique<Core>(std::move(config), *node.predictor, Instant(now_ + node.clock_offset));
}

void Cluster::reconnect(const std::string& name) {
  Node& node = nodes_.at(name);
  step(nodes_.at(node.spec.parent), Closed{std::exchange(node.id_at_parent, static_cast<PeerId>(++serial_))});
}

std::uint64_t Cluster::submit(const std::string& node, const std::string& text,
                              std::vector<NamedValue> inputs) {
  const auto parsed = std::make_shared<const Graph>(graph(text));
  const std::uint64_t tag = ++serial_;
  request(node, Submit{tag, parsed, bind_inputs(*parsed, std::move(inputs)).value(),
                       Instant(now_ + nodes_.at(node).clock_offset)});
  return tag;
}

void Cluster::request(const std::string& node, Message message) {
  step(nodes_.at(node), Received{kClient, PeerRole::client, {std::move(message)}});
}

RunReport Cluster::wait(std::uint64_t tag) {
  const Duration limit = now_ + 10min;
  while (!reports.contains(tag)) {
    if (!run_next(limit)) throw Error("run {} never ended", tag);
  }
  return reports.at(tag);
}

void Cluster::advance(Duration time) {
  const Duration limit = now_ + time;
  while (run_next(limit)) {
  }
  now_ = limit;
}

bool Cluster::idle() const {
  return std::ranges::all_of(
      nodes_, [](const auto& entry) { return !entry.second.core || entry.second.core->idle(); });
}

bool Cluster::run_next(Duration limit) {
  Duration next = agenda_.empty() ? Duration::max() : agenda_.begin()->first;
  Node* ticking = nullptr;
  for (auto& [name, node] : nodes_) {
    if (!node.core || node.core->next_timer().time_since_epoch() - node.clock_offset >= next) continue;
    next = node.core->next_timer().time_since_epoch() - node.clock_offset;
    ticking = &node;
  }
  if (next > limit) return false;
  now_ = std::max(now_, next);
  if (ticking != nullptr) {
    step(*ticking, Tick{});
  } else {
    agenda_.extract(agenda_.begin()).mapped()();
  }
  return true;
}

void Cluster::step(Node& node, Event event) {
  if (!node.core) return;
  std::vector<Effect> effects;
  node.core->step(Instant(now_ + node.clock_offset), std::move(event), effects);
  for (Effect& effect : effects) {
    if (auto* send = std::get_if<Send>(&effect)) {
      transmit(node, std::move(*send));
    } else if (auto* job = std::get_if<Launch>(&effect)) {
      launch(node, std::move(*job));
    } else if (const auto* cancel = std::get_if<CancelJob>(&effect)) {
      agenda_.emplace(now_, [this, &node, job = cancel->job] {
        finish(node, job, Finished::Status::cancelled, {}, 0ms);
      });
    }
  }
}

void Cluster::transmit(Node& from, Send send) {
  Message& message = send.envelope.message;
  if (send.peer == kClient) {
    if (auto* report = std::get_if<Report>(&message)) {
      if (!reports.emplace(report->tag, std::move(report->report)).second)
        throw Error("a run had two outcomes");
    } else {
      replies.push_back(std::move(message));
    }
    return;
  }
  const bool upward = send.peer == kParent;
  const auto target = std::ranges::find_if(nodes_, [&](const auto& entry) {
    return upward ? entry.first == from.spec.parent : entry.second.id_at_parent == send.peer;
  });
  if (target == nodes_.end() || (loses && loses(message))) return;
  Node& to = target->second;
  const LinkSpec& link = (upward ? from : to).spec.link;
  Duration& free_at = from.link_free_at[send.peer];
  free_at = std::max(free_at, now_);
  if (const auto* chunk = std::get_if<Chunk>(&message)) {
    bytes_sent[from.spec.name + ">" + to.spec.name] += chunk->piece.size();
    free_at += from_seconds(static_cast<double>(chunk->piece.size()) / link.bandwidth.value_or(1e9));
  }
  const Received received{upward ? from.id_at_parent : kParent, upward ? PeerRole::child : PeerRole::parent,
                          std::move(send.envelope)};
  agenda_.emplace(free_at + link.latency.value_or(50us), [this, &to, received] { step(to, received); });
}

void Cluster::launch(Node& node, Launch launch) {
  for (const auto& [job, executor] : node.running) {
    if (executor == launch.executor) throw Error("two jobs were launched on one executor");
  }
  const Task& task = launch.graph->tasks[launch.task];
  const Duration time = duration_of ? duration_of(node.spec.name, task) : task.time.value_or(0ms);
  std::string output;
  for (const Value& input : launch.inputs) output += input.text();
  if (task.output > 0) output.assign(task.output, 'x');
  node.running[launch.job] = launch.executor;
  const Duration setup = setup_of ? setup_of(node.spec.name) : 0ms;
  agenda_.emplace(now_ + setup + time, [this, &node, job = launch.job, output = Value(std::move(output)),
                                        time] { finish(node, job, Finished::Status::ok, output, time); });
  starts.push_back({node.spec.name, task.id, now_, std::move(launch)});
}

void Cluster::finish(Node& node, JobId job, Finished::Status status, Value output, Duration elapsed) {
  const auto running = node.running.extract(job);
  if (!running.empty()) step(node, Finished{job, running.mapped(), status, std::move(output), "", elapsed});
}

}  // namespace canopy::test
