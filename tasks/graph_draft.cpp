#include "tasks/graph_draft.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/json.h"
#include "tasks/variants.h"

namespace canopy {
namespace {

using Place = GraphDraft::Place;

constexpr std::string_view kZeroDeadline =
    "a deadline must be more than zero; leave it out for background work";

[[noreturn]] void fail(const Place& place, std::string_view cause) {
  if (place) place->fail(cause);
  throw Error(std::string(cause));
}

// The value of `key` in a map, or failing that the map.
Place place_of(const Place& map, std::string_view key) {
  const Place value = map ? map->find(key) : std::nullopt;
  return value ? value : map;
}

void check_name(const std::string& name, const Place& place) {
  if (name.empty()) fail(place, "a name cannot be empty");
  if (name.size() > kLongestName) {
    fail(place, fmt::format("a name of {} bytes is above the limit of {}", name.size(), kLongestName));
  }
  if (std::ranges::any_of(name, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; })) {
    fail(place, fmt::format("the name {} has a control character", json_string(name)));
  }
}

bool is_safe_file_name(std::string_view name) {
  // Leaves room for the suffix of a file that is being replaced.
  constexpr std::size_t kLongestFileName = 200;
  return name.size() <= kLongestFileName && !name.starts_with('.') &&
         name.find_first_of("/\\") == std::string_view::npos;
}

}  // namespace

void GraphDraft::set_deadline(Duration deadline, const Place& place) {
  if (deadline <= Duration::zero()) fail(place, kZeroDeadline);
  graph_.deadline = deadline;
}

void GraphDraft::set_confidence(double confidence, const Place& place) {
  const bool in_range = confidence >= kLeastConfidence && confidence <= kMostConfidence;
  if (!in_range) {
    fail(place,
         fmt::format("confidence is from {} to {}, not {}", kLeastConfidence, kMostConfidence, confidence));
  }
  graph_.confidence = confidence;
}

void GraphDraft::add_input(GraphInput input, const Place& place) {
  if (graph_.inputs.size() == kMostInputs) fail(place, fmt::format("more than {} inputs", kMostInputs));
  declare(input.name, {Source::From::input, static_cast<std::uint32_t>(graph_.inputs.size())}, place);
  if (input.name.find('=') != std::string::npos) {
    fail(place, fmt::format("input '{}' could not be given as NAME=FILE; take out the '='", input.name));
  }
  graph_.inputs.push_back(std::move(input));
}

void GraphDraft::reserve(std::size_t tasks) {
  tasks = std::min(tasks, kMostTasks);
  graph_.tasks.reserve(tasks);
  entries_.reserve(tasks);
  by_name_.reserve(tasks);
}

void GraphDraft::add_task(Entry&& entry) {
  const Task& task = entry.task;
  if (entries_.size() == kMostTasks) fail(entry.place, fmt::format("more than {} tasks", kMostTasks));
  edges_ += entry.after.size();
  if (edges_ > kMostEdges) fail(entry.place, fmt::format("more than {} edges", kMostEdges));
  declare(task.id, {Source::From::task, static_cast<std::uint32_t>(entries_.size())}, entry.place);
  if (!entry.prepared) check_kind(entry);
  if (task.deadline && *task.deadline <= Duration::zero()) {
    fail(place_of(entry.place, "deadline"), fmt::format("task '{}': {}", task.id, kZeroDeadline));
  }
  if (task.timeout && *task.timeout <= Duration::zero()) {
    fail(place_of(entry.place, "timeout"),
         fmt::format("task '{}': a timeout must be more than zero", task.id));
  }
  if (task.needs.cores < 1 || task.needs.cores > kMostCores) {
    fail(entry.place, fmt::format("task '{}' must need from 1 to {} cores", task.id, kMostCores));
  }
  for (const std::string* name : {&task.node, &task.pu, &task.within, &task.needs.pu_class}) {
    if (!name->empty()) check_name(*name, entry.place);
  }
  graph_.tasks.push_back(std::move(entry.task));
  entries_.push_back({std::move(entry.after), std::move(entry.place), std::move(entry.params), entry.prepared,
                      std::move(entry.variants)});
}

void GraphDraft::add_output(Reference task) { outputs_.push_back(std::move(task)); }

std::vector<std::string> GraphDraft::task_places() const {
  std::vector<std::string> places;
  places.reserve(entries_.size());
  for (const Notes& entry : entries_) places.push_back(entry.place ? entry.place->place() : "");
  return places;
}

Graph GraphDraft::finish(const Place& place) && {
  std::vector<const Notes*> last_reader(entries_.size() + graph_.inputs.size());
  for (std::size_t i = 0; i < entries_.size(); ++i)
    resolve_sources(entries_[i], graph_.tasks[i], last_reader);
  resolve_outputs();
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    if (!entries_[i].variants.empty()) {
      prepare_variants(entries_[i], static_cast<std::uint32_t>(i));
    } else if (!entries_[i].prepared) {
      prepare(entries_[i], graph_.tasks[i]);
    }
  }

  std::optional<std::uint32_t> culprit;
  const auto order = execution_order(graph_, &culprit);
  if (!order) fail(culprit ? entries_[*culprit].place : place, order.error().what());
  inherit_confinement(*order);
  return std::move(graph_);
}

void GraphDraft::declare(const std::string& name, Source source, const Place& place) {
  check_name(name, place);
  const auto [known, added] = by_name_.try_emplace(name, source);
  if (added) return;
  const Source& first = known->second;
  if (first.from != source.from) fail(place, fmt::format("'{}' names both an input and a task", name));
  if (!source.is_task()) fail(place, fmt::format("duplicate input '{}'", name));
  const Place& first_place = entries_[first.index].place;
  fail(place, fmt::format("duplicate task id '{}'{}", name,
                          first_place ? ", first used at " + first_place->place() : ""));
}

void GraphDraft::check_kind(const Entry& entry) const {
  const std::string& name = entry.task.kind;
  if (kinds_.find(name) != nullptr) return;
  const Place place = place_of(entry.place, "kind");
  check_name(name, place);
  std::vector<std::string_view> known;
  for (const Kind& kind : kinds_.all()) known.emplace_back(kind.name);
  const std::string hint = suggestion(name, known);
  fail(place, fmt::format("task '{}' has unknown kind '{}'{}", entry.task.id, name,
                          hint.empty() ? fmt::format(" (known: {})", fmt::join(known, ", ")) : hint));
}

std::vector<std::string_view> GraphDraft::names() const {
  std::vector<std::string_view> names;
  names.reserve(by_name_.size());
  for (const auto& [name, source] : by_name_) names.emplace_back(name);
  std::ranges::sort(names);
  return names;
}

void GraphDraft::resolve_sources(const Notes& entry, Task& task,
                                 std::vector<const Notes*>& last_reader) const {
  task.after.reserve(entry.after.size());
  for (const auto& [name, place, size] : entry.after) {
    const auto known = by_name_.find(name);
    if (known == by_name_.end()) {
      check_name(name, place);
      fail(place, fmt::format("task '{}' comes after unknown task or input '{}'{}", task.id, name,
                              suggestion(name, names())));
    }
    const Source& source = known->second;
    const Notes*& reader = last_reader[source.index + (source.is_task() ? 0 : entries_.size())];
    if (reader == &entry) fail(place, fmt::format("task '{}' comes after '{}' twice", task.id, name));
    reader = &entry;
    task.after.push_back({source.from, source.index, size});
  }
}

void GraphDraft::resolve_outputs() {
  std::vector<bool> listed(graph_.tasks.size());
  for (const Reference& output : outputs_) {
    const std::string& name = output.name;
    check_name(name, output.place);
    const auto known = by_name_.find(name);
    if (known == by_name_.end()) {
      fail(output.place, fmt::format("output '{}' names no task{}", name, suggestion(name, names())));
    }
    if (!known->second.is_task())
      fail(output.place, fmt::format("output '{}' is an input, not a task", name));
    if (!is_safe_file_name(name)) {
      fail(output.place, fmt::format("output '{}' is not a safe file name: it may have at most 200 bytes, "
                                     "no slash or backslash, and no dot at the start",
                                     name));
    }
    const std::uint32_t task = known->second.index;
    if (listed[task]) fail(output.place, fmt::format("output '{}' is listed twice", name));
    listed[task] = true;
    graph_.outputs.push_back(task);
  }
}

void GraphDraft::prepare(const Notes& entry, Task& task) {
  if (entry.params) {
    if (!entry.params->is_map()) entry.params->fail("params must be a map of keys and values");
    task.params = entry.params->json();
    if (task.params.size() > kLargestParams) {
      entry.params->fail(fmt::format("the params of task '{}' are above the limit of 1MiB", task.id));
    }
  }
  const Kind& kind = *kinds_.find(task.kind);
  if (!kind.prepare) return;

  // A task that was built in code has no map in a file, but the hook needs one to report errors.
  static const Yaml no_map = Yaml::parse("{}", kInCode).value();
  const auto prepared =
      attempt([&] { kind.prepare(entry.place.value_or(no_map), entry.params, task, graph_); });
  if (prepared) return;
  std::string_view cause = prepared.error().what();
  if (entry.place && cause.starts_with(entry.place->file().string() + ':')) throw Error(prepared.error());
  if (cause.starts_with(kInCode)) cause.remove_prefix(cause.find(' ') + 1);
  fail(entry.place, fmt::format("task '{}': {}", task.id, cause));
}

void GraphDraft::prepare_variants(Notes& entry, std::uint32_t index) {
  Task& task = graph_.tasks[index];
  const std::vector<Source> after = task.after;
  const std::size_t others = graph_.variants.size();
  std::vector<Task> variants;
  variants.reserve(entry.variants.size());
  for (Alternative& variant : entry.variants) {
    const std::string name = variant.task.variant;
    check_name(name, variant.place);
    task = std::move(variant.task);
    task.after = after;
    prepare({.place = variant.place, .params = variant.params}, task);
    if (graph_.variants.size() > others || task.variant != name)
      fail(variant.place, "a variant cannot have variants of its own");
    variants.push_back(task);
  }
  if (const Result<> set = set_variants(graph_, index, std::move(variants)); !set)
    fail(place_of(entry.place, "variants"), set.error().what());
}

void GraphDraft::inherit_confinement(const std::vector<std::uint32_t>& order) {
  for (const std::uint32_t index : order) {
    Task& task = graph_.tasks[index];
    if (!task.within.empty() || !task.node.empty()) continue;
    for (const Source& source : task.after) {
      if (!source.is_task()) continue;
      const std::string& within = graph_.tasks[source.index].within;
      if (within.empty() || within == task.within) continue;
      // Which subtree holds the other is not known here, and a wrong guess would let data out.
      if (!task.within.empty()) {
        fail(entries_[index].place,
             fmt::format("task '{}' receives data from within '{}' and from within '{}'; give it its own "
                         "'within' or 'node'",
                         task.id, task.within, within));
      }
      task.within = within;
    }
  }
}

}  // namespace canopy
