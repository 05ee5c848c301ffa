#include "tasks/graph_builder.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/json.h"
#include "tasks/graph_draft.h"

namespace canopy {

TaskBuilder::TaskBuilder(std::string id, std::string kind) : task_{std::move(id), std::move(kind)} {}

TaskBuilder& TaskBuilder::param(const std::string& key, std::string_view text) {
  return param_json(key, json_string(text));
}

TaskBuilder& TaskBuilder::param(const std::string& key, double number) {
  return param_json(key, fmt::format("{}", number));
}

TaskBuilder& TaskBuilder::param_list(const std::string& key, const std::vector<std::string>& texts) {
  std::vector<std::string> items(texts.size());
  std::ranges::transform(texts, items.begin(), json_string);
  return param_json(key, fmt::format("[{}]", fmt::join(items, ", ")));
}

TaskBuilder& TaskBuilder::param_json(const std::string& key, std::string json) {
  return set(params_[key], std::move(json));
}

TaskBuilder& TaskBuilder::time(std::string pu_class, Duration time) {
  std::erase_if(task_.time_by_class, [&](const auto& entry) { return entry.first == pu_class; });
  task_.time_by_class.emplace_back(std::move(pu_class), time);
  return *this;
}

Result<std::optional<Yaml>> TaskBuilder::parse_params() const {
  if (params_.empty()) return std::optional<Yaml>();
  std::vector<std::string> entries;
  entries.reserve(params_.size());
  for (const auto& [key, json] : params_) entries.push_back(json_string(key) + ": " + json);
  const auto params = Yaml::parse(fmt::format("{{{}}}", fmt::join(entries, ", ")), kInCode);
  if (!params) return Error("task '{}': {}", task_.id, params.error().what());
  return std::optional(*params);
}

GraphBuilder& GraphBuilder::deadline(Duration deadline) {
  deadline_ = deadline;
  return *this;
}

GraphBuilder& GraphBuilder::confidence(double confidence) {
  confidence_ = confidence;
  return *this;
}

GraphBuilder& GraphBuilder::retries(const Retries& retries) {
  retries_ = retries;
  return *this;
}

GraphBuilder& GraphBuilder::objective(Objective objective) {
  objective_ = objective;
  return *this;
}

GraphBuilder& GraphBuilder::input(std::string name, std::optional<Value> value) {
  inputs_.push_back({std::move(name), std::move(value)});
  return *this;
}

GraphBuilder& GraphBuilder::output(std::string task) {
  outputs_.push_back(std::move(task));
  return *this;
}

TaskBuilder& GraphBuilder::task(std::string id, std::string kind) {
  return tasks_.emplace_back(std::move(id), std::move(kind));
}

Result<Graph> GraphBuilder::build(const KindCatalog& kinds) const {
  return attempt([&] {
    GraphDraft draft(kinds);
    if (deadline_) draft.set_deadline(*deadline_, std::nullopt);
    draft.set_confidence(confidence_, std::nullopt);
    draft.set_objective(objective_);
    draft.set_retries(retries_);
    for (const GraphInput& input : inputs_) draft.add_input(input, std::nullopt);
    draft.reserve(tasks_.size());
    for (const TaskBuilder& task : tasks_) {
      GraphDraft::Entry entry{.task = task.task_, .params = task.parse_params().value()};
      for (const std::string& name : task.after_) entry.after.push_back({name});
      draft.add_task(std::move(entry));
    }
    for (const std::string& output : outputs_) draft.add_output({output});
    return std::move(draft).finish(std::nullopt);
  });
}

}  // namespace canopy
