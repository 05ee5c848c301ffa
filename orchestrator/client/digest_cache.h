#pragma once

#include <deque>
#include <mutex>
#include <vector>

#include "tasks/graph.h"

namespace canopy::client {

// Remembers the digests of recent inputs, so that a value submitted again is not hashed again. Thread-safe.
class DigestCache {
 public:
  // Gives a digest to each of the graph's `inputs` that travels by one.
  void name(const Graph& graph, std::vector<Value>& inputs);

 private:
  struct Entry {
    Value given;  // held, so that no other value can take its identity
    Value named;
  };
  Value named(const Value& value);

  std::mutex mutex_;
  std::deque<Entry> entries_;  // least recently used first
  ByteCount bytes_ = 0;
};

}  // namespace canopy::client
