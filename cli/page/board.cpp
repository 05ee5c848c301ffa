#include "cli/page/board.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "cli/report_text.h"

namespace canopy::cli {
namespace {

constexpr std::size_t kReadingsKept = 16;
constexpr std::size_t kReadingsForLoad = 5;
constexpr double kSecondsRemembered = 600;  // of a node or stream that has gone
constexpr std::size_t kMostStreams = 10'000;
constexpr ByteCount kLargestParsedOutput = 1 << 20;

double unix_time() { return to_seconds(std::chrono::system_clock::now().time_since_epoch()); }
double seconds_of(Instant time) { return to_seconds(time.time_since_epoch()); }

// `release` is on the host's clock, so that tasks which did not overlap never seem to.
std::string task_json(std::uint64_t host, const TaskRecord& task) {
  const TaskTiming& timing = task.timing;
  return fmt::format(
      R"({{"host": "{:x}", "owner": "{:x}", "run": {}, "id": {}, "kind": {}, "pus": [{}], "release": {}, )"
      R"("ready": {}, "start": {}, "end": {}, "alone": {}, "predicted": {}, "deadline": {}, "memory": {}, )"
      R"("running": {}, "failed": {}}})",
      host, task.owner, task.run, json_string(task.id), json_string(task.kind), fmt::join(task.pus, ","),
      seconds_of(task.release), json_seconds(timing.ready), json_seconds(timing.start),
      json_seconds(timing.end), json_seconds(timing.predicted_alone), json_seconds(timing.predicted_end),
      json_seconds(task.deadline), json_number(task.memory_bandwidth), task.running, task.failed);
}

std::string run_json(const NodeActivity& owner, const RunRecord& run, double lead) {
  const auto stream = std::ranges::find(owner.streams, run.stream, &StreamActivity::id);
  const Explanation& explanation = run.explanation;
  const std::string candidates = comma_separated(explanation.candidates, [](const Candidate& candidate) {
    return fmt::format(R"({{"task": {}, "verdict": "{}", "text": {}}})", json_string(candidate.task),
                       to_string(candidate.verdict), json_string(describe(candidate)));
  });
  return fmt::format(
      R"({{"owner": "{:x}", "node": {}, "run": {}, "outcome": "{}", "reason": {}, "release": {}, )"
      R"("latency": {}, "predicted": {}, "deadline": {}, "stream": {}, "frame": {}, "candidates": [{}], )"
      R"("omitted": {}}})",
      owner.incarnation, json_string(owner.node), explanation.run,
      to_string(explanation.outcome.value_or(Outcome::failed)), json_string(explanation.reason),
      seconds_of(run.release) + lead, json_seconds(run.latency), json_seconds(run.predicted),
      json_seconds(run.deadline), json_name(stream == owner.streams.end() ? "" : stream->name), run.frame,
      candidates, explanation.omitted);
}

std::string status_json(const NodeStatus& node) {
  const std::string pus = comma_separated(node.pus, [](const PuStatus& pu) {
    return fmt::format(R"({{"name": {}, "has_executor": {}, "tasks": {}}})", json_string(pu.name),
                       pu.has_executor, pu.tasks);
  });
  return fmt::format(R"({{"name": {}, "parent": {}, "state": "{}", "pus": [{}]}})", json_string(node.name),
                     json_name(node.parent), to_string(node.state), pus);
}

// Of every output that is a `detect` task's line. Absent if there is none.
std::optional<std::vector<double>> box_scores(const RunReport& report) {
  std::optional<std::vector<double>> scores;
  for (const NamedValue& output : report.outputs) {
    if (output.value.size() > kLargestParsedOutput || !output.value.text().starts_with('{')) continue;
    const auto line = nlohmann::json::parse(output.value.text(), nullptr, false);
    const auto boxes = line.find("boxes");
    if (boxes == line.end() || !boxes->is_array()) continue;
    if (!scores) scores.emplace();
    // A stream with a teacher tells what its drift monitor goes by.
    if (const auto confidence = line.find("confidence");
        confidence != line.end() && confidence->is_number()) {
      scores->insert(scores->end(), boxes->size(), confidence->get<double>());
      continue;
    }
    for (const nlohmann::json& box : *boxes) {
      if (const auto score = box.find("score"); score != box.end() && score->is_number())
        scores->push_back(score->get<double>());
    }
  }
  return scores;
}

template <class List>
std::string new_items(const List& list, std::uint64_t& place) {
  std::vector<std::string> items;
  list.read(place, items);
  return fmt::format("[{}]", fmt::join(items, ","));
}

}  // namespace

double Board::Host::lead() const { return std::ranges::min_element(readings, {}, &Reading::lead)->lead; }

double Board::Host::load(std::size_t pu) const {
  const Reading& last = readings.back();
  const Reading& first = readings[readings.size() - std::min(readings.size(), kReadingsForLoad)];
  if (pu >= first.pus.size() || last.at <= first.at) return 0;
  return (to_seconds(last.pus[pu].busy) - to_seconds(first.pus[pu].busy)) /
         (seconds_of(last.at) - seconds_of(first.at));
}

void Board::add(Observation&& observation) {
  const double now = unix_time();
  const std::lock_guard lock(mutex_);
  failure_.reset();
  latest_ = std::move(observation);
  for (NodeActivity& activity : latest_.activities) add(activity, now);
  forget_old(now);
}

void Board::add(NodeActivity& activity, double unix_now) {
  // A peer wrote these.
  activity.outcomes.resize(kOutcomes);
  activity.latencies.resize(kLatencyBuckets.size() + 1);
  for (StreamActivity& stream : activity.streams) stream.frames.resize(kOutcomes);

  Host& host = hosts_[activity.incarnation];
  if (host.readings.size() == kReadingsKept) host.readings.pop_front();
  host.readings.push_back({activity.now, unix_now - seconds_of(activity.now), activity.pus});
  if (!activity.hardware.empty() && activity.hardware != host.hardware) {
    host.hardware = activity.hardware;
    ++hardware_version_;
  }
  activity.hardware = {};
  omitted_ += activity.omitted;

  host.running.clear();
  for (const TaskRecord& task : std::exchange(activity.tasks, {})) {
    std::string json = task_json(activity.incarnation, task);
    task.running ? host.running.push_back(std::move(json)) : tasks_.add(std::move(json));
  }
  const double lead = host.lead();
  for (const RunRecord& run : std::exchange(activity.runs, {})) {
    std::string json = run_json(activity, run, lead);
    run.explanation.outcome == Outcome::ok ? runs_.add(std::move(json)) : misses_.add(std::move(json));
  }
}

void Board::forget_old(double unix_now) {
  std::erase_if(hosts_, [&](const auto& entry) {
    const Host::Reading& last = entry.second.readings.back();
    return unix_now - (seconds_of(last.at) + last.lead) > kSecondsRemembered;
  });
  for (auto& [name, stream] : streams_) {
    if (stream.open.second < static_cast<std::int64_t>(unix_now)) close_sample(name, stream);
  }
  std::erase_if(streams_, [&](const auto& entry) {
    return unix_now - static_cast<double>(entry.second.open.second) > kSecondsRemembered;
  });
}

void Board::add(const FrameReport& frame) {
  const auto scores = box_scores(frame.report);
  if (!scores) return;
  const auto second = static_cast<std::int64_t>(unix_time());
  const StreamName name{frame.node, frame.stream};
  const std::lock_guard lock(mutex_);
  if (streams_.size() == kMostStreams && !streams_.contains(name)) return;
  Stream& stream = streams_[name];
  ConfidenceSample& sample = stream.open;
  if (sample.second != second || sample.model_version != frame.model_version) close_sample(name, stream);
  sample.second = second;
  sample.model_version = frame.model_version;
  ++sample.frames;
  sample.boxes += scores->size();
  for (const double score : *scores) sample.score_sum += score;
}

void Board::add(const StreamEvent& event) {
  std::string json = fmt::format(R"({{"at": {}, "event": {}}})", unix_time(), to_json(event));
  const std::lock_guard lock(mutex_);
  events_.add(std::move(json));
}

void Board::close_sample(const StreamName& name, Stream& stream) {
  const ConfidenceSample sample = std::exchange(stream.open, {stream.open.second});
  if (sample.frames == 0) return;
  stream.confidence =
      sample.boxes == 0 ? std::nullopt : std::optional(sample.score_sum / static_cast<double>(sample.boxes));
  samples_.add(fmt::format(
      R"({{"node": {}, "stream": {}, "at": {}, "version": {}, "frames": {}, "boxes": {}, "confidence": {}}})",
      json_string(name.first), json_string(name.second), sample.second, sample.model_version, sample.frames,
      sample.boxes, json_number(stream.confidence)));
}

void Board::lose_node(std::string cause) {
  const std::lock_guard lock(mutex_);
  failure_ = std::move(cause);
}

bool Board::lacks_hardware() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(latest_.activities, [&](const NodeActivity& activity) {
    return hosts_.at(activity.incarnation).hardware.empty();
  });
}

BoardSnapshot Board::snapshot() const {
  const std::lock_guard lock(mutex_);
  if (failure_) return {};
  BoardSnapshot snapshot{true, latest_};
  for (const auto& [name, stream] : streams_) {
    if (stream.confidence) snapshot.confidences[name] = *stream.confidence;
  }
  return snapshot;
}

std::string Board::activity_json(const NodeActivity& activity) const {
  const Host& host = hosts_.at(activity.incarnation);
  const std::vector<PuActivity>& readings = host.readings.back().pus;
  const std::string pus = comma_separated(readings, [&](const PuActivity& pu) {
    return fmt::format(R"({{"name": {}, "load": {}}})", json_string(pu.name),
                       json_number(host.load(&pu - readings.data())));
  });
  const std::string streams = comma_separated(activity.streams, [](const StreamActivity& stream) {
    return fmt::format(R"({{"name": {}, "version": {}, "frames": [{}]}})", json_string(stream.name),
                       stream.model_version, fmt::join(stream.frames, ","));
  });
  return fmt::format(
      R"({{"node": {}, "host": "{:x}", "now": {}, "lead": {}, "round_trip": {}, "bandwidth": {}, )"
      R"("open_runs": {}, "outcomes": [{}], "pus": [{}], "streams": [{}], "running": [{}]}})",
      json_string(activity.node), activity.incarnation, seconds_of(activity.now), host.lead(),
      json_seconds(activity.parent_round_trip), json_number(activity.parent_bandwidth), activity.open_runs,
      fmt::join(activity.outcomes, ","), pus, streams, fmt::join(host.running, ","));
}

std::string Board::json(BoardPlaces places) const {
  const std::lock_guard lock(mutex_);
  // A peer's JSON stays a string here, so that it cannot add to ours.
  std::vector<std::string> hardware;
  if (places.hardware != hardware_version_) {
    for (const auto& [incarnation, host] : hosts_)
      hardware.push_back(fmt::format(R"("{:x}": {})", incarnation, json_string(host.hardware)));
  }
  const std::string tasks = new_items(tasks_, places.tasks);
  const std::string runs = new_items(runs_, places.runs);
  const std::string misses = new_items(misses_, places.misses);
  const std::string samples = new_items(samples_, places.samples);
  const std::string events = new_items(events_, places.events);
  return fmt::format(
      R"({{"node": {}, "now": {}, "failure": {}, "omitted": {}, "nodes": [{}], "activities": [{}], )"
      R"("hardware": {{{}}}, "tasks": {}, "runs": {}, "misses": {}, "samples": {}, "events": {}, )"
      R"("places": {{"tasks": {}, "runs": {}, "misses": {}, "samples": {}, "events": {}, "hardware": {}}}}})",
      json_string(node_), unix_time(), json_name(failure_.value_or("")), omitted_,
      comma_separated(latest_.nodes, status_json),
      comma_separated(latest_.activities, [&](const NodeActivity& one) { return activity_json(one); }),
      fmt::join(hardware, ","), tasks, runs, misses, samples, events, places.tasks, places.runs,
      places.misses, places.samples, places.events, hardware_version_);
}

}  // namespace canopy::cli
