#include "orchestrator/core/streams.h"

#include <algorithm>

namespace canopy {
namespace {

constexpr Duration kWarmUpDeadline = 60s;

// Moves the values out of the graph, so that a model that is swapped out is freed.
std::vector<Value> take_inputs(Graph& graph) {
  std::vector<Value> inputs = bind_inputs(graph, {}).value();
  name_large_inputs(graph, inputs);
  for (GraphInput& input : graph.inputs) input.value.reset();
  return inputs;
}

}  // namespace

Instant Streams::Live::time_of(std::uint64_t frame) const {
  return *origin + from_seconds(static_cast<double>(frame) / spec.rate);
}

Streams::Streams(Context& context, Runs& runs, Publish publish)
    : context_(context), runs_(runs), publish_(std::move(publish)) {
  std::vector<Stream> specs = std::move(context.config.streams);
  std::ranges::stable_sort(specs, std::greater(), &Stream::priority);
  for (Stream& spec : specs) {
    Live& stream = streams_.emplace_back(Live{std::move(spec)});
    Graph graph = std::move(stream.spec.graph);
    stream.inputs = take_inputs(graph);
    if (stream.spec.retraining) stream.retraining_inputs = take_inputs(stream.spec.retraining->graph);
    stream.confined = is_confined(graph);
    for (Task& task : graph.tasks) {
      const auto kind = std::ranges::find(context.config.kinds, task.kind, &KindDescriptor::name);
      if (kind != context.config.kinds.end() && kind->stateful && task.node.empty())
        task.stays_with_submitter = true;
    }
    stream.graph = std::make_shared<const Graph>(std::move(graph));
    stream.id = stable_hash(stream.spec.name, context.config.incarnation) | 1;
    stream.model_version = stream.spec.retraining ? 1 : 0;
  }
  if (streams_.empty()) return;
  timer_.set(context.timers, context.now, [this] {
    for (Live& stream : streams_) warm_up(stream);
  });
}

// Starts the workers and loads the models, so that frame 0 is like any other.
void Streams::warm_up(Live& stream) {
  const auto start = [this, &stream] {
    stream.origin = context_.now;
    if (!stopped_) timer_.set(context_.timers, context_.now, [this] { release_due_frames(); });
  };
  bool harmless = true;
  bool loads_something = false;
  for (const Task& task : stream.graph->tasks) {
    const auto kind = std::ranges::find(context_.config.kinds, task.kind, &KindDescriptor::name);
    harmless = harmless && kind != context_.config.kinds.end() && kind->pure && task.retry != Retry::never;
    loads_something = loads_something || (harmless && kind->isolated);
  }
  if (!harmless || !loads_something) {
    start();
    return;
  }
  auto graph = std::make_shared<Graph>(*stream.graph);
  graph->deadline = kWarmUpDeadline;
  for (Task& task : graph->tasks) task.deadline.reset();
  submit(stream, {.graph = graph, .release = context_.now, .reply = [start](RunReport&&) { start(); }});
}

void Streams::submit(const Live& stream, RunRequest&& request) {
  request.id = runs_.new_id();
  request.inputs = stream.inputs;
  runs_.submit(std::move(request)).value();
}

void Streams::release_due_frames() {
  Instant next = kNever;
  for (Live& stream : streams_) {
    if (stream.has_frames_left()) drop_stale_frames(stream);
    while (stream.has_frames_left() && stream.time_of(stream.next_frame) <= context_.now)
      release_frame(stream);
    if (stream.has_frames_left()) next = std::min(next, stream.time_of(stream.next_frame));
  }
  if (next != kNever) timer_.set(context_.timers, next, [this] { release_due_frames(); });
}

void Streams::drop_stale_frames(Live& stream) {
  const Duration behind = context_.now - stream.time_of(stream.next_frame) - *stream.graph->deadline;
  if (behind < Duration::zero()) return;
  const auto count = 1 + static_cast<std::uint64_t>(to_seconds(behind) * stream.spec.rate);
  RunReport report{.outcome = Outcome::cancelled,
                   .latency = context_.now - stream.time_of(stream.next_frame)};
  report.reason =
      count == 1 ? "dropped as stale" : fmt::format("dropped as stale, with the next {}", count - 1);
  publish_(
      {context_.config.name, stream.spec.name, stream.next_frame, stream.model_version, std::move(report)},
      false);
  stream.next_frame += count;
}

void Streams::release_frame(Live& stream) {
  const std::uint64_t frame = stream.next_frame++;
  submit(stream, {.graph = stream.graph,
                  .release = stream.time_of(frame),
                  .stream = stream.id,
                  .frame = frame,
                  .reply = [this, &stream, frame, version = stream.model_version](RunReport&& report) {
                    publish_({context_.config.name, stream.spec.name, frame, version, std::move(report)},
                             stream.confined);
                  }});
}

void Streams::stop() {
  stopped_ = true;
  timer_.cancel();
}

Result<> Streams::retrain(std::string_view name, RunRequest&& request) {
  const auto found =
      std::ranges::find_if(streams_, [&](const Live& stream) { return stream.spec.name == name; });
  if (found == streams_.end()) {
    std::vector<std::string_view> names;
    names.reserve(streams_.size());
    for (const Live& stream : streams_) names.emplace_back(stream.spec.name);
    return Error("{} has no stream named '{}'{}", context_.config.name, name, suggestion(name, names));
  }
  Live& stream = *found;
  if (!stream.spec.retraining) return Error("stream '{}' has no student and teacher", name);
  if (stream.retraining) return Error("stream '{}' is being retrained already", name);

  const Retraining& retraining = *stream.spec.retraining;
  request.graph = std::make_shared<const Graph>(retraining.graph);
  request.inputs = stream.retraining_inputs;
  request.inputs[retraining.student_input] = stream.inputs[retraining.model_input];
  request.release = context_.now;
  request.reply = [this, &stream, reply = std::move(request.reply)](RunReport&& report) {
    stream.retraining = false;
    if (report.outcome == Outcome::ok) {
      // Runs that are under way keep the inputs that they were released with.
      stream.inputs[stream.spec.retraining->model_input] = report.outputs[0].value.with_digest();
      context_.emit(Log{false, fmt::format("stream '{}' now runs model version {}", stream.spec.name,
                                           ++stream.model_version)});
    }
    reply(std::move(report));
  };
  stream.retraining = true;
  return runs_.submit(std::move(request));
}

}  // namespace canopy
