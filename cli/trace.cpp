#include "cli/trace.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <queue>

#include "base/files.h"
#include "base/json.h"
#include "cli/argument_checks.h"
#include "cli/report_text.h"

namespace canopy::cli {
namespace {

// No run is added once there are this many slices and edges.
constexpr std::size_t kMostEvents = 1'000'000;

std::string microseconds(Duration time) {
  return fmt::format("{:.3f}", static_cast<double>(time.count()) / 1e3);
}

std::string run_fields(const Graph& graph, const RunReport& report) {
  return fmt::format(
      R"("name": "run {}{}{}", "cat": "run", "args": {{"run": {}, "outcome": "{}", "reason": {}, )"
      R"("predicted_s": {}, "deadline_s": {}}})",
      report.run, report.outcome == Outcome::ok ? "" : " ",
      report.outcome == Outcome::ok ? "" : to_string(report.outcome), report.run, to_string(report.outcome),
      json_string(report.reason), json_seconds(report.predicted), json_seconds(graph.deadline));
}

std::string task_fields(const Task& task, RunId run, const TaskTiming& timing) {
  return fmt::format(
      R"("name": {}, "cat": "task", "args": {{"run": {}, "kind": {}, "waited_s": {}, "predicted_alone_s": {}, )"
      R"("end_s": {}, "predicted_end_s": {}}})",
      json_string(task.id), run, json_string(task.kind), json_seconds(timing.start - timing.ready),
      json_seconds(timing.predicted_alone), json_seconds(timing.end), json_seconds(timing.predicted_end));
}

std::string name_event(std::string_view what, std::size_t process, std::size_t thread,
                       std::string_view name) {
  return fmt::format(R"({{"ph": "M", "name": "{}_name", "pid": {}, "tid": {}, "args": {{"name": {}}}}},)"
                     "\n",
                     what, process, thread, json_string(name));
}

}  // namespace

Option Trace::option(std::string* path) {
  return {"--trace", path, "Write when each task ran to this file, which Perfetto opens"};
}

Trace::Trace(std::filesystem::path path) : path_(std::move(path)) {
  if (!is_wanted()) return;
  check_writable("--trace", path_);
  // A slip such as `--trace graph.yaml` must not cost the graph.
  constexpr std::string_view kOpening = R"({"displayTimeUnit")";
  if (std::filesystem::is_regular_file(path_) && std::filesystem::file_size(path_) > 0) {
    std::string opening(kOpening.size(), ' ');
    std::ifstream(path_).read(opening.data(), static_cast<std::streamsize>(opening.size()));
    if (opening != kOpening)
      throw Error("--trace: {} exists, and is not a trace of Canopy's", path_.string());
  }
}

void Trace::add(const std::string& owner, Duration release, const Graph& graph, const RunReport& report) {
  if (!is_wanted()) return;
  if (slices_.size() + edges_.size() >= kMostEvents) {
    ++runs_left_out_;
    return;
  }
  slices_.push_back({owner, "runs", release, release + report.latency, run_fields(graph, report)});
  std::vector<std::optional<std::size_t>> last_slices(std::min(graph.tasks.size(), report.tasks.size()));
  for (const TaskTiming& timing : report.timings) {
    if (timing.task >= last_slices.size()) continue;
    const TaskReport& place = report.tasks[timing.task];
    last_slices[timing.task] = slices_.size();
    slices_.push_back({place.node.empty() ? owner : place.node, place.pu.empty() ? "tasks" : place.pu,
                       release + timing.start, release + std::max(timing.start, timing.end),
                       task_fields(graph.tasks[timing.task], report.run, timing)});
  }
  for (std::size_t task = 0; task < last_slices.size(); ++task) {
    for (const Source& source : graph.tasks[task].after) {
      if (source.is_task() && last_slices[task] && last_slices.at(source.index))
        edges_.emplace_back(*last_slices[source.index], *last_slices[task]);
    }
  }
}

std::string Trace::assign_threads() {
  std::map<std::string_view, std::map<std::string_view, std::vector<Slice*>>> nodes;
  for (Slice& slice : slices_) nodes[slice.node][slice.track].push_back(&slice);
  std::string events;
  // One count for both, as a thread with the number of its process is shown as the main one.
  std::size_t last_id = 0;
  for (auto& [node, tracks] : nodes) {
    const std::size_t process = ++last_id;
    events += name_event("process", process, process, node);
    for (auto& [track, slices] : tracks) {
      std::ranges::stable_sort(slices, {},
                               [](const Slice* slice) { return std::pair(slice->start, slice->end); });
      using Busy = std::pair<Duration, std::size_t>;  // until when, and the thread
      std::priority_queue<Busy, std::vector<Busy>, std::greater<>> busy;
      std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> free;
      for (Slice* slice : slices) {
        for (; !busy.empty() && busy.top().first <= slice->start; busy.pop()) free.push(busy.top().second);
        if (free.empty()) {
          free.push(++last_id);
          events += name_event("thread", process, last_id, track);
        }
        slice->process = process;
        slice->thread = free.top();
        free.pop();
        busy.emplace(slice->end, slice->thread);
      }
    }
  }
  return events;
}

void Trace::write() {
  if (!is_wanted()) return;
  std::string text = R"({"displayTimeUnit": "ns", "traceEvents": [)"
                     "\n" +
                     assign_threads();
  const auto append = [&](const Slice& slice, Duration time, const std::string& fields) {
    text += fmt::format(R"({{"pid": {}, "tid": {}, "ts": {}, {}}},)"
                        "\n",
                        slice.process, slice.thread, microseconds(time), fields);
  };
  for (const Slice& slice : slices_) {
    append(slice, slice.start,
           fmt::format(R"("ph": "X", "dur": {}, {})", microseconds(slice.end - slice.start), slice.fields));
  }
  // An arrow's ends bind to the slices that enclose their times, so those must have some length.
  for (std::size_t edge = 0; edge < edges_.size(); ++edge) {
    const Slice& from = slices_[edges_[edge].first];
    const Slice& to = slices_[edges_[edge].second];
    const Duration leaves = (from.start + from.end) / 2;
    const Duration arrives = (to.start + to.end) / 2;
    if (leaves == from.start || arrives == to.start || arrives <= leaves) continue;
    append(from, leaves, fmt::format(R"("ph": "s", "id": {}, "name": "after", "cat": "edge")", edge + 1));
    append(to, arrives,
           fmt::format(R"("ph": "f", "bp": "e", "id": {}, "name": "after", "cat": "edge")", edge + 1));
  }
  if (text.ends_with(",\n")) text.erase(text.size() - 2, 1);
  replace_file(path_, text + "]}\n").value();
  if (runs_left_out_ > 0)
    fmt::print(stderr, "canopy: the trace is full, and leaves out the last {} runs\n", runs_left_out_);
}

}  // namespace canopy::cli
