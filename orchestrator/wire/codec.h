#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "base/result.h"
#include "orchestrator/core/messages.h"

// Messages as bytes: one FlatBuffer, the head, and then each large value as it is.
namespace canopy::wire {

inline constexpr ByteCount kLargestHead = 512ULL << 20;
inline constexpr ByteCount kLargestMessage = 2ULL << 30;
// Larger values are attachments, which are not copied.
inline constexpr ByteCount kLargestCopiedValue = 8192;

struct Encoded {
  std::span<const std::byte> head;
  std::span<const Value> attachments;
};

// For one thread at a time. It keeps its buffers, so that encoding does not allocate.
class Encoder {
 public:
  Encoder();
  ~Encoder();

  // The result is valid until the next call. Times saturate at kForever.
  // Fails on a message that is too large, or that decode would refuse.
  Result<Encoded> encode(const Envelope& envelope);

 private:
  class Writer;
  std::unique_ptr<Writer> writer_;
};

class GraphCache;

// Trusts nothing about the bytes, not even their alignment. The result may share the attachments.
Result<Envelope> decode(const Encoded& encoded, GraphCache* graphs = nullptr);

}  // namespace canopy::wire
