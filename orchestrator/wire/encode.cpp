#include <algorithm>

#include "orchestrator/wire/codec.h"
#include "orchestrator/wire/ranges.h"
#include "orchestrator/wire/schema.h"

namespace canopy::wire {
namespace {

using Offset = flatbuffers::uoffset_t;  // 0 leaves a field out

// A blank member is left out, and the receiver's default stands for it.
template <class T>
bool is_blank(const T& member) {
  if constexpr (requires { member.empty(); }) return member.empty();
  return false;
}
bool is_blank(const Digest& digest) { return digest == Digest{}; }
bool is_blank(const PartId& part) { return part == PartId{}; }
bool is_blank(const Layout& layout) { return layout.type == ElementType::bytes && layout.shape.empty(); }
bool is_blank(const Value& value) {
  return value.empty() && is_blank(value.layout()) && !value.known_digest();
}
bool is_blank(const Needs& needs) {
  const auto& [pu_class, cores, memory, gpu_memory] = needs;
  return pu_class.empty() && cores == 1 && memory == 0 && gpu_memory == 0;
}
bool is_blank(const Retries& retries) { return !retries.crash && !retries.loss && !retries.timeout; }
template <class T>
bool is_blank(const std::shared_ptr<const T>& shared) {
  return shared == nullptr;
}

template <class Builder, class Wire, class T>
void add(Builder& builder, void (Builder::*adder)(Wire), const T& written) {
  (builder.*adder)(static_cast<Wire>(written));
}

template <class Builder, class Wire, class T>
void add(Builder& builder, void (Builder::*adder)(Wire), const std::optional<T>& written) {
  if (written) add(builder, adder, *written);
}

}  // namespace

class Encoder::Writer {
 public:
  Encoded encode(const Envelope& envelope) {
    reset();
    check(envelope);
    fb::Message type{};
    const Offset message = std::visit(
        [&]<class T>(const T& content) {
          type = fb::MessageTraits<typename Schema<T>::Table>::enum_value;
          return write(content);
        },
        envelope.message);
    const Offset route = envelope.route.empty() ? 0 : write(envelope.route);
    const Offset trace = envelope.trace.empty() ? 0 : write(envelope.trace);
    fb::FinishEnvelopeBuffer(builder_,
                             fb::CreateEnvelope(builder_, type, message, envelope.sender, route, trace));
    make_room(0);
    return {std::as_bytes(std::span(builder_.GetBufferPointer(), builder_.GetSize())), attachments_};
  }

 private:
  void reset() {
    constexpr std::size_t kLargestKeptBuffer = 1 << 20;
    if (builder_.GetSize() + other_builder_.GetSize() > kLargestKeptBuffer) {
      builder_.Reset();
      other_builder_.Reset();
      elements_ = std::vector<flatbuffers::Offset<void>>();
    }
    builder_.Clear();
    other_builder_.Clear();
    elements_.clear();
    attachments_.clear();
    attached_ = 0;
  }

  // The builder would abort at 2 GB.
  void make_room(std::size_t bytes) const {
    const ByteCount head = builder_.GetSize() + bytes;
    require(head <= kLargestHead, "the message is larger than the limit of 512MiB, not counting its data");
    require(head + attached_ <= kLargestMessage, "the message is larger than the limit of 2GiB");
  }

  template <class T>
  auto field(const T& member) {
    using Written = decltype(write(member));
    return is_blank(member) ? Written{} : write(member);
  }

  template <class T>
  auto field(const std::optional<T>& member) {
    return member ? std::optional(write(*member)) : std::nullopt;
  }

  template <class T>
    requires std::is_scalar_v<T>
  static T write(T scalar) {
    return scalar;
  }
  static std::int64_t write(Duration time) { return std::clamp(time, -kForever, kForever).count(); }
  static std::int64_t write(Instant time) { return write(time.time_since_epoch()); }

  Offset write(const std::string& text) {
    make_room(text.size());
    return builder_.CreateString(text.data(), text.size()).o;
  }

  template <class T>
  Offset write_array(const T* items, std::size_t count) {
    make_room(count * sizeof(T));
    return builder_.CreateVector(items, count).o;
  }

  Offset write(const Digest& digest) { return write_array(digest.data(), digest.size()); }

  template <class T>
  Offset write(const std::shared_ptr<const T>& shared) {
    return write(*shared);
  }

  Offset write(const std::shared_ptr<const Graph>& graph) {
    builder_.Swap(other_builder_);
    builder_.Finish(flatbuffers::Offset<fb::Graph>(write(*graph)));
    builder_.Swap(other_builder_);
    builder_.ForceVectorAlignment(other_builder_.GetSize(), 1, alignof(std::uint64_t));
    return write_array(other_builder_.GetBufferPointer(), other_builder_.GetSize());
  }

  template <class T>
  Offset write(const std::vector<T>& items) {
    if constexpr (std::is_scalar_v<T>) {
      return write_array(items.data(), items.size());
    } else {
      const std::size_t first = elements_.size();
      for (const T& item : items) elements_.emplace_back(write(item));
      const Offset list = write_array(elements_.data() + first, items.size());
      elements_.resize(first);
      return list;
    }
  }

  Offset write(const Value& value) {
    check_fit(value.layout(), value.size());
    Offset data = 0;
    std::uint32_t attachment = 0;
    if (value.size() > kLargestCopiedValue) {
      attachments_.push_back(value);
      attached_ += value.size();
      attachment = static_cast<std::uint32_t>(attachments_.size());
    } else if (!value.empty()) {
      data = write_array(reinterpret_cast<const std::uint8_t*>(value.bytes().data()), value.size());
    }
    const Offset layout = is_blank(value.layout()) ? 0 : write(value.layout());
    const Offset digest = value.known_digest() ? write(*value.known_digest()) : 0;
    make_room(0);
    return fb::CreateValue(builder_, data, attachment, layout, digest).o;
  }

  template <HasTable T>
  Offset write(const T& object) {
    check(object);
    make_room(0);
    return std::apply([&](auto... fields) { return this->write_table(object, fields...); },
                      Schema<T>::fields);
  }

  // What a table refers to must be in the buffer before the table is begun.
  template <class T, class... Fields>
  Offset write_table([[maybe_unused]] const T& object, Fields...) {
    const std::tuple<decltype(field(object.*Fields::member))...> written{field(object.*Fields::member)...};
    typename Schema<T>::Table::Builder table(builder_);
    std::apply([&](const auto&... values) { (add(table, Fields::add, values), ...); }, written);
    return table.Finish().o;
  }

  flatbuffers::FlatBufferBuilder builder_;
  flatbuffers::FlatBufferBuilder other_builder_;     // a graph's; while that is written, the message's
  std::vector<flatbuffers::Offset<void>> elements_;  // a stack: those of every list being written
  std::vector<Value> attachments_;
  ByteCount attached_ = 0;
};

Encoder::Encoder() : writer_(std::make_unique<Writer>()) {}
Encoder::~Encoder() = default;

Result<Encoded> Encoder::encode(const Envelope& envelope) {
  return attempt([&] { return writer_->encode(envelope); });
}

}  // namespace canopy::wire
