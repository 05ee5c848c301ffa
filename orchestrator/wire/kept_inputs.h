#pragma once

#include <deque>
#include <vector>

#include "base/result.h"
#include "base/units.h"
#include "tasks/value.h"

namespace canopy::wire {

// Lets a large input, such as a model, stay at the node between a client's runs. Each end has one of these
// and shows it the inputs of every submission. The node sets the allowance, only ever raises it, and then
// tells the client with a Credit. So it has whatever the client takes it to have.
class KeptInputs {
 public:
  static bool may_keep(const Value& input);

  ByteCount allowance() const { return allowance_; }
  void allow(ByteCount bytes) { allowance_ = bytes; }

  // At the client: empties the inputs that the node has kept, and leaves them their digest.
  void leave_out(std::vector<Value>& inputs);
  // At the node: undoes that.
  Result<> put_back(std::vector<Value>& inputs);

 private:
  struct Entry {
    Digest digest;
    Layout layout;
    ByteCount size;
    Value value;  // empty at the client
  };

  const Entry* use(const Digest& digest);
  void keep(const Value& input, Value held);

  std::deque<Entry> entries_;  // least recently used first
  ByteCount bytes_ = 0;
  ByteCount allowance_ = 0;
};

}  // namespace canopy::wire
