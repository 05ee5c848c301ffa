#pragma once

#include <map>
#include <string>
#include <vector>

#include "tasks/evolution/kinds/protocol.h"
#include "tasks/retraining.h"
#include "tests/orchestrator/core/cluster.h"

namespace canopy::test {

using namespace std::chrono_literals;

// A camera below a server, with made-up tasks that keep to the protocol of the real ones. A frame takes 22ms
// of its 50ms, and a model takes 400ms to load.
class World {
 public:
  static Stream stream(const std::string& name, const std::string& student = "student") {
    const auto task = [](const std::string& kind, Duration time, bool stays) {
      return Task{.id = kind, .kind = kind, .time = time, .stays_with_submitter = stays};
    };
    Stream stream{name, 20};
    stream.graph = {.deadline = 100ms,
                    .inputs = {{"model", Value(student), true}, {"revision", original_revision(), true}},
                    .tasks = {task("frames", 2ms, true), task("detect", 20ms, false)},
                    .outputs = {kDetectorTask}};
    stream.graph.tasks[kDetectorTask].after = {{}, {Source::From::input, 0}, {Source::From::input, 1}};
    stream.retraining = std::make_shared<Retraining>(Retraining{.shelf = student + "-" + name,
                                                                .student = Value(student).with_digest(),
                                                                .teacher = Value("teacher").with_digest(),
                                                                .revision_input = 1,
                                                                .frames = 30,
                                                                .probation = 20,
                                                                .keep = 2,
                                                                .monitor = task("monitor", 1ms, true),
                                                                .train = task("evolve", 10s, false),
                                                                .judge = task("judge", 1s, false)});
    return stream;
  }

  explicit World(const Stream& first = stream("door"))
      : cluster(fmt::format("nodes: [{{name: server, {0}}}, {{name: cam, parent: server, {0}, link: "
                            "{{latency: 2ms, bandwidth: 100Mbit/s}}}}]",
                            kOneCpu),
                [&](CoreConfig& config) { configure(config, first); }) {
    cluster.duration_of = [this](const std::string& node, const Task& task) {
      node_ = node;
      return task.kind == "monitor" ? monitor_time : task.time.value_or(200us);
    };
    cluster.amend_plan = [this](const Task& task, sim::JobPlan& plan) { play(task, plan); };
    // The tree settled before the tasks were scripted.
    restart();
  }

  void restart() {
    cluster.kill("cam");
    std::erase_if(loaded_at_, [](const auto& entry) { return entry.first.starts_with("cam"); });
    told_.reset();
    untold_.reset();
    cluster.start("cam");
    cluster.request("server", Watch{});
    cluster.advance(2s);
    cluster.replies.clear();
  }

  void show(int new_scene, Duration time) {
    scene = new_scene;
    cluster.advance(time);
  }

  template <class News>
  std::vector<News> heard() const {
    std::vector<News> news;
    for (const Message& reply : cluster.replies) {
      if (const auto* one = std::get_if<News>(&reply)) news.push_back(*one);
    }
    return news;
  }

  // Such as "swapped 2".
  std::vector<std::string> events() const {
    std::vector<std::string> lines;
    for (const StreamEvent& event : heard<StreamEvent>())
      lines.push_back(fmt::format("{} {}", to_string(event.kind), event.version));
    return lines;
  }

  Result<StreamHistory> versions(std::optional<std::uint32_t> use = std::nullopt) {
    const std::size_t errors = heard<RequestError>().size();
    cluster.request("cam", VersionsRequest{7, "door", use});
    cluster.advance(1s);
    if (heard<RequestError>().size() > errors) return Error(heard<RequestError>().back().cause);
    return heard<VersionsReply>().back().history;
  }

  Cluster cluster;
  int scene = 0;
  Duration monitor_time = 1ms;
  ModelVerdict held_out = ModelVerdict::better;
  ModelVerdict probation = ModelVerdict::better;
  std::optional<Value> garbled;  // in place of a retraining's output
  bool revisions_load = true;

 private:
  static void configure(CoreConfig& config, const Stream& stream) {
    config.kinds.clear();
    for (const std::string name : {"frames", "monitor", "detect", "load_model", "evolve", "judge"}) {
      KindDescriptor& kind = config.kinds.emplace_back();
      kind.name = name;
      kind.stateful = name == "frames" || name == "monitor";
      kind.isolated = true;
    }
    if (config.name == "cam") config.streams = {stream};
  }

  static SceneSignature signature(int number) { return {.mean = {static_cast<float>(number)}}; }

  // The plan's output comes in as the task's inputs, joined.
  void play(const Task& task, sim::JobPlan& plan) {
    const std::string inputs(plan.output.text());
    const std::size_t student = inputs.find("student");
    const std::string model = student == std::string::npos ? "" : inputs.substr(student);
    if (task.kind == "frames") {
      plan.output = Value("picture ");
    } else if (task.kind == "detect") {
      if (loaded_at_.try_emplace(node_ + model, cluster.now() + 400ms).first->second > cluster.now())
        plan.setup = 400ms;
      plan.output = Value(model + "\nevidence");
    } else if (task.kind == "load_model") {
      const bool loaded =
          loaded_at_.try_emplace(node_ + model, cluster.now() + 400ms).first->second <= cluster.now();
      plan.output = Value(std::string(loaded ? kModelIsLoaded : "loading"));
      if (!revisions_load) plan.status = Finished::Status::failed;
    } else if (task.kind == "monitor") {
      const bool is_first_stream = model.starts_with("studentcanopy") || model.starts_with("student+");
      plan.output = to_value(is_first_stream ? monitor(read_monitor_order(plan.output)) : MonitorReply{});
    } else if (task.kind == "evolve") {
      const Value revision(fmt::format("+{}", ++retrainings_));
      plan.output = garbled.value_or(
          to_value(Appraisal{{held_out, "as scripted", 0.3, 0.4}, revision, Value("whole")}));
    } else {
      plan.output = to_value(Appraisal{{probation, "as scripted", 0.3, 0.2}});
    }
  }

  MonitorReply monitor(const MonitorOrder& order) {
    ++steps_;
    if (untold_ && untold_->serial == order.heard) untold_.reset();
    if (told_ != scene)
      untold_ = {steps_, !told_, {.before = signature(told_.value_or(0)), .after = signature(scene)}};
    told_ = scene;
    if (std::exchange(collection_, order.collection) != order.collection) collected_ = 0;
    MonitorReply reply{{.scene = untold_}};
    if (collection_ == 0 || ++collected_ % 10 != 0) return reply;
    reply.news.frames = 10;
    reply.news.complete = collected_ >= (order.fresh > 0 ? order.fresh : 40);
    reply.batch = Value(std::string(100'000, 'f') + std::to_string(steps_));
    return reply;
  }

  std::string node_;                           // of the task that is being planned
  std::map<std::string, Duration> loaded_at_;  // by node and model
  int retrainings_ = 0;
  std::uint64_t steps_ = 0;
  std::optional<int> told_;
  std::optional<SceneNews> untold_;
  std::uint64_t collection_ = 0;
  std::uint32_t collected_ = 0;
};

}  // namespace canopy::test
