#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "orchestrator/client/client.h"

namespace canopy::python {

// Reads graphs for one client. Listing the kinds takes far longer than reading a small graph, so a list
// serves for a while. Thread-safe, and needs no GIL.
class GraphReader {
 public:
  // The program that tries out models stands in the package, not beside the interpreter.
  explicit GraphReader(std::filesystem::path programs) : programs_(std::move(programs)) {}

  // `content` stands in for the file's. Throws.
  std::shared_ptr<const Graph> read(const Client& client, const std::filesystem::path& file,
                                    const std::optional<std::string>& content);

 private:
  std::shared_ptr<const KindCatalog> kinds(const Client& client, Duration oldest);

  const std::filesystem::path programs_;
  std::mutex mutex_;
  std::shared_ptr<const KindCatalog> kinds_;
  Instant listed_;
};

}  // namespace canopy::python
