#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/graph.h"

namespace canopy::wire {

// The small graphs that were decoded last, by their bytes. Runs of one graph then share it, as they do on an
// embedded node. For one thread at a time.
class GraphCache {
 public:
  std::shared_ptr<const Graph> find(std::string_view bytes) {
    const auto found = std::ranges::find(entries_, bytes, &Entry::bytes);
    if (found == entries_.end()) return nullptr;
    std::rotate(entries_.begin(), found, found + 1);
    return entries_.front().graph;
  }

  void keep(std::string_view bytes, const std::shared_ptr<const Graph>& graph) {
    if (bytes.size() > kMostBytes) return;
    if (entries_.size() == kMostEntries) entries_.pop_back();
    entries_.insert(entries_.begin(), {std::string(bytes), graph});
  }

 private:
  static constexpr std::size_t kMostEntries = 16;
  static constexpr std::size_t kMostBytes = 16'384;  // of each

  struct Entry {
    std::string bytes;
    std::shared_ptr<const Graph> graph;
  };
  std::vector<Entry> entries_;  // most recently used first
};

}  // namespace canopy::wire
