#include "python/native/graph_reader.h"

#include <algorithm>

#include "tasks/graph_file.h"
#include "tasks/vision/kinds/kinds.h"

namespace canopy::python {

std::shared_ptr<const Graph> GraphReader::read(const Client& client, const std::filesystem::path& file,
                                               const std::optional<std::string>& content) {
  const Yaml document = (content ? Yaml::parse(*content, file) : Yaml::load(file)).value();
  const auto listed = kinds(client, std::chrono::milliseconds(100));
  Result<Graph> graph = read_graph(document, *listed);
  if (!graph) {
    // A kind may have joined the tree since.
    const auto fresh = kinds(client, Duration::zero());
    const auto is_new = [&](const Kind& kind) { return listed->find(kind.name) == nullptr; };
    if (std::ranges::any_of(fresh->all(), is_new)) graph = read_graph(document, *fresh);
  }
  return std::make_shared<const Graph>(std::move(graph).value());
}

std::shared_ptr<const KindCatalog> GraphReader::kinds(const Client& client, Duration oldest) {
  const std::lock_guard lock(mutex_);
  const Instant now = std::chrono::steady_clock::now();
  if (kinds_ && now - listed_ < oldest) return kinds_;
  auto kinds = std::make_shared<KindCatalog>();
  for (Kind& kind : vision_kinds(programs_ / "canopy-model")) kinds->add(std::move(kind)).value();
  const KindCatalog known = client.kinds();
  for (const Kind& kind : known.all()) {
    if (kinds->find(kind.name) == nullptr) kinds->add(kind).value();
  }
  listed_ = now;
  kinds_ = std::move(kinds);
  return kinds_;
}

}  // namespace canopy::python
