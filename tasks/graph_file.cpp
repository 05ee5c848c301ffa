#include "tasks/graph_file.h"

#include <algorithm>

#include "base/files.h"
#include "tasks/graph_draft.h"
#include "tasks/operator_mix.h"
#include "tasks/training_cost.h"
#include "tasks/wfformat.h"

namespace canopy {
namespace {

void read_time(const Yaml& time, Task& task) {
  if (!time.is_map()) {
    task.time = time.duration();
    return;
  }
  for (const auto& [pu_class, duration] : time.entries()) {
    if (pu_class == "default") {
      task.time = duration.duration();
    } else {
      task.time_by_class.emplace_back(pu_class, duration.duration());
    }
  }
}

Needs read_needs(const Yaml& map) {
  map.allow_keys({"pu", "cores", "memory", "gpu_memory"});
  Needs needs;
  if (const auto pu = map.find("pu")) needs.pu_class = pu->text();
  if (const auto cores = map.find("cores"))
    needs.cores = static_cast<std::uint32_t>(cores->integer(1, kMostCores));
  if (const auto memory = map.find("memory")) needs.memory = memory->size();
  if (const auto memory = map.find("gpu_memory")) needs.gpu_memory = memory->size();
  return needs;
}

Evolution read_evolution(const Yaml& map) {
  if (!map.is_map()) map.fail("'evolution' is a map such as {accuracy: 0.3, drop: 0.2, life: 10min}");
  map.allow_keys({"accuracy", "drop", "life", "parallel"});
  const auto share = [&](std::string_view key, double otherwise) {
    const auto value = map.find(key);
    if (value && (value->number() < 0 || value->number() > 1))
      value->fail(fmt::format("'{}' is from 0 to 1", key));
    return value ? value->number() : otherwise;
  };
  const auto life = map.find("life");
  return {share("accuracy", kUnknownAccuracy), share("drop", 0), life ? life->duration() : Duration::zero(),
          share("parallel", 0)};
}

Retry read_retry(const Yaml& value) {
  const std::string word = value.text();
  if (word == "never") return Retry::never;
  if (word == "idempotent") return Retry::idempotent;
  value.fail(fmt::format("retry is 'never' or 'idempotent', not '{}'", word));
}

Objective read_objective(const Yaml& value) {
  const std::string word = value.text();
  if (word == "nearest") return Objective::nearest;
  if (word == "fastest") return Objective::fastest;
  if (word == "energy") return Objective::energy;
  value.fail(fmt::format("objective is 'nearest', 'fastest' or 'energy', not '{}'", word));
}

std::vector<GraphDraft::Reference> read_references(const std::optional<Yaml>& list) {
  std::vector<GraphDraft::Reference> references;
  if (!list) return references;
  for (const Yaml& item : list->items()) references.push_back({item.text(), item});
  return references;
}

// The keys in which variants may differ, apart from params.
void read_work(const Yaml& map, Task& task) {
  if (const auto time = map.find("time")) read_time(*time, task);
  if (const auto output = map.find("output")) task.output = output->size();
  if (const auto uses = map.find("uses")) {
    uses->allow_keys({"memory", "operations", "bytes", "operators"});
    if (const auto operators = uses->find("operators"))
      task.operators = read_operator_shares(*operators).text();
    if (const auto bytes = uses->find("bytes")) task.bytes_moved = bytes->size();
    if (const auto operations = uses->find("operations")) {
      task.operations = operations->number();
      if (task.operations < 0) operations->fail("a count of operations cannot be negative");
    }
    if (const auto memory = uses->find("memory")) task.memory_bandwidth = memory->bandwidth();
  }
  if (const auto needs = map.find("needs")) task.needs = read_needs(*needs);
}

std::vector<GraphDraft::Alternative> read_variants(const Yaml& entry, const Task& task) {
  const auto list = entry.find("variants");
  if (!list) return {};
  const std::vector<Yaml> maps = list->items();
  if (!list->is_list() || maps.empty() || !std::ranges::all_of(maps, &Yaml::is_map)) {
    list->fail(fmt::format("'variants' is a list of maps such as {{name: small, params: {{...}}}}{}",
                           task.kind == "detect" ? "; a list of cards goes under 'params'" : ""));
  }
  if (maps.size() > kMostVariants + 1)
    list->fail(fmt::format("a task has at most {} variants", kMostVariants + 1));
  std::vector<GraphDraft::Alternative> variants;
  variants.reserve(maps.size());
  for (const Yaml& map : maps) {
    map.allow_keys({"name", "params", "time", "output", "uses", "needs"});
    const auto params = map.find("params");
    if (params && entry.find("params"))
      params->fail("params are not merged: give them either to the task or to each variant");
    Task variant = task;
    variant.variant = map.at("name").text();
    if (map.find("time")) {
      variant.time.reset();
      variant.time_by_class.clear();
    }
    read_work(map, variant);
    variants.push_back({std::move(variant), map, params ? params : entry.find("params")});
  }
  return variants;
}

GraphDraft::Entry read_task(const Yaml& map) {
  map.allow_keys({"id", "kind", "after", "params", "deadline", "time", "output", "uses", "needs", "node",
                  "pu", "within", "retry", "timeout", "variants", "evolution"});
  Task task;
  task.id = map.at("id").text();
  task.kind = map.at("kind").text();
  if (const auto deadline = map.find("deadline")) task.deadline = deadline->duration();
  read_work(map, task);
  if (const auto node = map.find("node")) task.node = node->text();
  if (const auto pu = map.find("pu")) task.pu = pu->text();
  if (const auto within = map.find("within")) task.within = within->text();
  if (const auto retry = map.find("retry")) task.retry = read_retry(*retry);
  if (const auto evolution = map.find("evolution")) task.evolution = read_evolution(*evolution);
  if (const auto timeout = map.find("timeout")) task.timeout = timeout->duration();
  std::vector<GraphDraft::Alternative> variants = read_variants(map, task);
  return {std::move(task),    read_references(map.find("after")), map, map.find("params"), false,
          std::move(variants)};
}

void read_inputs(const Yaml& inputs, GraphDraft& draft) {
  if (!inputs.is_map()) {
    for (const Yaml& name : inputs.items()) draft.add_input({name.text()}, name);
    return;
  }
  for (const auto& [name, file] : inputs.entries()) {
    GraphInput input{name};
    if (inputs.find(name)) input.value = Value(file.unwrap(read_file(file.path(), kLargestValue)));
    draft.add_input(std::move(input), file);
  }
}

void read_own_format(const Yaml& document, GraphDraft& draft) {
  document.allow_keys({"retries", "deadline", "confidence", "objective", "inputs", "tasks", "outputs"});
  if (const auto confidence = document.find("confidence"))
    draft.set_confidence(confidence->number(), confidence);
  if (const auto objective = document.find("objective")) draft.set_objective(read_objective(*objective));
  if (const auto deadline = document.find("deadline")) draft.set_deadline(deadline->duration(), deadline);
  draft.set_retries(read_retries(document));
  if (const auto inputs = document.find("inputs")) read_inputs(*inputs, draft);
  const Yaml tasks = document.at("tasks");
  if (!tasks.is_list()) tasks.fail("'tasks' must be a list, with a '-' before each task");
  const std::vector<Yaml> items = tasks.items();
  draft.reserve(items.size());
  for (const Yaml& task : items) draft.add_task(read_task(task));
  for (auto& output : read_references(document.find("outputs"))) draft.add_output(std::move(output));
}

Graph read_into(GraphDraft draft, const Yaml& document, std::vector<std::string>* places = nullptr) {
  const bool is_workflow = document.is_map() && document.find("workflow") && !document.find("tasks");
  (is_workflow ? read_workflow : read_own_format)(document, draft);
  if (places != nullptr) *places = draft.task_places();
  return std::move(draft).finish(document);
}

}  // namespace

Retries read_retries(const Yaml& owner) {
  constexpr std::int64_t kMostRetries = 1000;
  const auto map = owner.find("retries");
  if (!map) return {};
  if (!map->is_map()) map->fail("'retries' is a map such as {crash: 2, loss: 2, timeout: 0}");
  map->allow_keys({"crash", "loss", "timeout"});
  const auto count = [&](std::string_view key) -> std::optional<std::uint32_t> {
    const auto value = map->find(key);
    if (!value) return std::nullopt;
    return static_cast<std::uint32_t>(value->integer(0, kMostRetries));
  };
  return {count("crash"), count("loss"), count("timeout")};
}

Result<Graph> read_graph(const Yaml& document, const KindCatalog& kinds) {
  return attempt([&] { return read_into(GraphDraft(kinds), document); });
}

Result<Graph> read_graph(const Yaml& document, const KindCatalog& kinds, Task first) {
  return attempt([&] {
    GraphDraft draft(kinds);
    draft.add_task({.task = std::move(first), .prepared = true});
    return read_into(std::move(draft), document);
  });
}

Result<Graph> load_graph(const std::filesystem::path& path, const KindCatalog& kinds,
                         std::vector<std::string>* places) {
  return attempt([&] { return read_into(GraphDraft(kinds), Yaml::load(path).value(), places); });
}

}  // namespace canopy
