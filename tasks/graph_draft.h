#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/yaml.h"
#include "tasks/graph.h"
#include "tasks/kind.h"

namespace canopy {

inline constexpr std::size_t kMostEdges = 10'000'000;
inline constexpr std::size_t kMostInputs = 10'000;
inline constexpr std::size_t kLongestName = 255;
inline constexpr ByteCount kLargestParams = 1 << 20;
inline constexpr std::uint32_t kMostCores = 4096;
// The file name of params that were built in code. Errors name the task instead.
inline constexpr std::string_view kInCode = "<params>";

// A graph whose parts still refer to each other by name. Files, workflows and GraphBuilder all fill one,
// so they share its checks. Every function throws an Error, which starts with the place if there is one.
class GraphDraft {
 public:
  using Place = std::optional<Yaml>;

  struct Reference {
    std::string name;
    Place place;
    std::optional<ByteCount> size;  // see Source::size
  };

  struct Alternative {
    Task task;  // with the name of a variant
    Place place;
    std::optional<Yaml> params;
  };

  struct Entry {
    Task task;
    std::vector<Reference> after;
    Place place;                 // the task's map
    std::optional<Yaml> params;  // a map
    bool prepared = false;       // its kind has nothing to check or add
    std::vector<Alternative> variants;
  };

  explicit GraphDraft(const KindCatalog& kinds) : kinds_(kinds) {}

  void set_deadline(Duration deadline, const Place& place);
  void set_confidence(double confidence, const Place& place);
  void set_objective(Objective objective) { graph_.objective = objective; }
  void set_retries(const Retries& retries) { graph_.retries = retries; }
  void add_input(GraphInput input, const Place& place);
  void reserve(std::size_t tasks);
  void add_task(Entry&& entry);
  void add_output(Reference task);
  std::vector<std::string> task_places() const;
  // `place` stands for the graph as a whole.
  Graph finish(const Place& place) &&;

 private:
  // What is left of an entry once its task is in the graph.
  struct Notes {
    std::vector<Reference> after;
    Place place;
    std::optional<Yaml> params;
    bool prepared = false;
    std::vector<Alternative> variants;
  };

  void declare(const std::string& name, Source source, const Place& place);
  void check_kind(const Entry& entry) const;
  std::vector<std::string_view> names() const;
  void resolve_sources(const Notes& entry, Task& task, std::vector<const Notes*>& last_reader) const;
  void resolve_outputs();
  void prepare(const Notes& entry, Task& task);
  void prepare_variants(Notes& entry, std::uint32_t index);
  void inherit_confinement(const std::vector<std::uint32_t>& order);

  const KindCatalog& kinds_;
  Graph graph_;
  std::vector<Notes> entries_;
  std::vector<Reference> outputs_;
  std::unordered_map<std::string, Source> by_name_;
  std::size_t edges_ = 0;
};

}  // namespace canopy
