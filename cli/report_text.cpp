#include "cli/report_text.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/printable.h"
#include "base/watts.h"
#include "orchestrator/core/event_text.h"

namespace canopy::cli {
namespace {

// The parser would pass over a byte order mark and stop at a zero byte, and neither may be embedded.
bool is_json(std::string_view text) {
  return !text.starts_with("\xEF") && text.find('\0') == std::string_view::npos &&
         nlohmann::json::accept(text);
}

// Empty unless the value is UTF-8 text.
std::optional<std::string> text_as_json(const Value& value) {
  if (value.layout().is_tensor()) return std::nullopt;
  std::string text(value.text());
  if (is_json(text)) {
    // Kept as written, so that no number is rounded. In JSON a line break is only ever white space.
    std::erase_if(text, [](char letter) { return letter == '\n' || letter == '\r'; });
    return text;
  }
  const Result<std::string> quoted = attempt([&] { return nlohmann::json(text).dump(); });
  return quoted ? std::optional(*quoted) : std::nullopt;
}

std::string places(const std::vector<TaskReport>& tasks) {
  constexpr std::size_t kMostNamed = 4;
  std::vector<std::string> seen;
  std::string text;
  for (const TaskReport& task : tasks) {
    const std::string place = task.pu.empty() ? task.node : task.node + "/" + task.pu;
    if (place.empty() || std::ranges::find(seen, place) != seen.end()) continue;
    if (seen.size() == kMostNamed) return text + " and more";
    text += (seen.empty() ? " on " : ", ") + place;
    seen.push_back(place);
  }
  return text;
}

std::string variants(const std::vector<TaskReport>& tasks) {
  std::string text;
  for (const TaskReport& task : tasks) {
    if (!task.variant.empty() && task.attempts > 0) text += fmt::format(", {} as {}", task.id, task.variant);
  }
  return text;
}

std::string outcome_text(const RunReport& report) {
  return fmt::format(
      "{} after {}{}{}{}{}{}", to_string(report.outcome), format_duration(report.latency),
      report.predicted ? fmt::format(" (predicted {})", format_duration(*report.predicted)) : "",
      places(report.tasks) + variants(report.tasks),
      report.energy ? ", using " + format_energy(*report.energy) : "", report.reason.empty() ? "" : ": ",
      report.reason);
}

}  // namespace

std::string json_fields(const RunReport& report) {
  const std::string tasks = comma_separated(report.tasks, [](const TaskReport& task) {
    return fmt::format(R"({{"id": {}, "node": {}, "pu": {}, "attempts": {}{}{}}})", json_string(task.id),
                       json_name(task.node), json_name(task.pu), task.attempts,
                       task.migrations == 0 ? "" : fmt::format(R"(, "migrations": {})", task.migrations),
                       task.variant.empty() ? "" : R"(, "variant": )" + json_string(task.variant));
  });
  return fmt::format(
      R"("run": {}, "outcome": "{}", "reason": {}, "latency_s": {}, "predicted_s": {}, {}"tasks": [{}])",
      report.run == 0 ? "null" : std::to_string(report.run), to_string(report.outcome),
      json_string(report.reason), json_seconds(report.latency), json_seconds(report.predicted),
      report.energy ? fmt::format(R"("energy_j": {}, )", json_number(report.energy)) : "", tasks);
}

std::string to_json(const RunReport& report) { return fmt::format("{{{}}}", json_fields(report)); }

std::string to_json(const FrameReport& frame) {
  const std::string outputs = comma_separated(frame.report.outputs, [](const NamedValue& output) {
    return fmt::format(
        "{}: {}", json_string(output.name),
        text_as_json(output.value).value_or(fmt::format(R"({{"size_bytes": {}}})", output.value.size())));
  });
  return fmt::format(R"({{"node": {}, "stream": {}, "frame": {}, "frames": {}, "captured": {}, )"
                     R"("model_version": {}, {}, "outputs": {{{}}}}})",
                     json_string(frame.node), json_string(frame.stream), frame.frame, frame.count,
                     json_number(frame.captured),
                     frame.model_version == 0 ? "null" : std::to_string(frame.model_version),
                     json_fields(frame.report), outputs);
}

std::string to_json(const StreamEvent& event) {
  return fmt::format(
      R"({{"node": {}, "stream": {}, "event": "{}", "time": {}, "frame": {}, "model_version": {}, "before": {}, )"
      R"("after": {}, "text": {}}})",
      json_string(event.node), json_string(event.stream), to_string(event.kind), json_number(event.time),
      event.frame, event.version == 0 ? "null" : std::to_string(event.version), json_number(event.before),
      json_number(event.after), json_string(describe(event)));
}

std::string to_text(const StreamEvent& event) {
  return printable(
      fmt::format("{}/{} at frame {}: {}", event.node, event.stream, event.frame, describe(event)));
}

std::string to_text(const RunReport& report) {
  return printable(
      fmt::format("run {}: {}", report.run == 0 ? "?" : std::to_string(report.run), outcome_text(report)));
}

std::string to_text(const FrameReport& frame) {
  constexpr std::size_t kLongestShown = 60;
  std::string text =
      fmt::format("{}/{} frame {}{}: {}", frame.node, frame.stream, frame.frame,
                  frame.model_version == 0 ? "" : fmt::format(", model {}", frame.model_version),
                  outcome_text(frame.report));
  for (const auto& [name, value] : frame.report.outputs) {
    const auto shown = value.size() <= kLongestShown ? text_as_json(value) : std::nullopt;
    text += fmt::format("; {} = {}", name, shown.value_or(format_size(value.size())));
  }
  return printable(text);
}

}  // namespace canopy::cli
