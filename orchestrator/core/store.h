#pragma once

#include <list>
#include <map>
#include <optional>

#include "base/units.h"
#include "tasks/value.h"

namespace canopy {

// Values by digest: the inputs of this node's own runs, and a bounded cache of what other nodes sent.
class Store {
 public:
  explicit Store(ByteCount cache_limit) : cache_limit_(cache_limit) {}

  // A value stays for as long as it has more pins than unpins. It must carry its digest.
  void pin(const Value& value);
  void unpin(const Value& value);
  ByteCount pinned_bytes() const { return pinned_bytes_; }

  // Evicts what was used longest ago.
  void cache(const Value& value);
  std::optional<Value> find(const Digest& digest);
  // Peers may ask only for what this node has offered them.
  std::optional<Value> find_pinned(const Digest& digest) const;

 private:
  struct Pinned {
    Value value;
    std::size_t pins = 0;
  };

  ByteCount cache_limit_;
  std::map<Digest, Pinned> pinned_;
  ByteCount pinned_bytes_ = 0;
  std::list<Value> by_last_use_;
  std::map<Digest, std::list<Value>::iterator> cached_;
  ByteCount cached_bytes_ = 0;
};

}  // namespace canopy
