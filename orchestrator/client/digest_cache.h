#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "tasks/graph.h"

namespace canopy::client {

// Names inputs, and hashes as little as it can: not a value that it has hashed of late, nor those of an input
// that has been new on each of its last few runs, as a camera's frames are. Thread-safe.
class DigestCache {
 public:
  enum class Use : std::uint8_t { unknown, lasting };

  // Gives a name to each of the graph's `inputs` that travels by one.
  void name(const Graph& graph, std::vector<Value>& inputs, Use use);

 private:
  struct Entry {
    Value given;  // held, so that no other value can take its identity
    std::size_t fingerprint;
    Digest digest;
  };

  // `may_be_one_off` if nothing but the value's own return would gain from its being cached.
  Digest name_of(const Value& value, const std::string& input, bool may_be_one_off);
  template <class Matches>
  Entry* find(Matches matches);
  // Returns for how many runs in a row the input's value has been new.
  std::size_t note(const std::string& input, std::size_t fingerprint);
  void trim(std::size_t in_use);

  std::mutex mutex_;
  std::deque<Entry> entries_;  // least recently used first
  ByteCount bytes_ = 0;
  std::deque<std::size_t> fingerprints_;  // of the latest values, hashed or not
  std::map<std::string, std::size_t> new_in_a_row_;
};

}  // namespace canopy::client
