#include <bit>
#include <cstring>

#include "orchestrator/wire/codec.h"
#include "orchestrator/wire/graph_cache.h"
#include "orchestrator/wire/ranges.h"
#include "orchestrator/wire/schema.h"

namespace canopy::wire {
namespace {

static_assert(std::endian::native == std::endian::little, "arrays and tensors are copied as they are");

bool is_aligned(const void* address) { return reinterpret_cast<std::uintptr_t>(address) % 8 == 0; }

// Calls `use` with the root of the FlatBuffer in `bytes`, once that is verified.
template <class Root, class Use>
void with_verified(std::span<const std::byte> bytes, Use use) {
  const void* start = bytes.data();
  std::array<std::uint64_t, 256> small;
  std::vector<std::uint64_t> large;
  if (!is_aligned(start)) {
    if (bytes.size() > sizeof(small)) large.resize(bytes.size() / sizeof(std::uint64_t) + 1);
    start = std::memcpy(large.empty() ? small.data() : large.data(), start, bytes.size());
  }
  // No table takes less than 8 bytes with the offset to it, so this limit refuses no honest message.
  constexpr flatbuffers::uoffset_t kDeepest = 16;
  flatbuffers::Verifier verifier(static_cast<const std::uint8_t*>(start), bytes.size(), kDeepest,
                                 static_cast<flatbuffers::uoffset_t>(bytes.size() / 8));
  require(verifier.VerifyBuffer<Root>(nullptr), "the message is corrupt");
  use(*flatbuffers::GetRoot<Root>(start));
}

// Fills default-made structs from a verified buffer.
class Reader {
 public:
  Reader(const Encoded& encoded, GraphCache* graphs)
      : attachments_(encoded.attachments), graphs_(graphs), unread_bytes_(encoded.head.size()) {
    for (const Value& attachment : attachments_) unread_bytes_ += attachment.size();
    require(unread_bytes_ <= kLargestMessage, "the message is too large");
  }

  void read(const fb::Envelope& wire, Envelope& envelope) {
    require(wire.message() != nullptr, "the message is empty");
    require(read_any(wire, envelope.message), "the message is of an unknown type");
    envelope.sender = wire.sender();
    field(wire.route(), envelope.route);
    field(wire.trace(), envelope.trace);
    check(envelope);
  }

 private:
  template <class... Types>
  bool read_any(const fb::Envelope& wire, std::variant<Types...>& message) {
    const auto read_if = [&]<class T>(std::type_identity<T>) {
      using Table = typename Schema<T>::Table;
      if (wire.message_type() != fb::MessageTraits<Table>::enum_value) return false;
      read(*static_cast<const Table*>(wire.message()), message.template emplace<T>());
      return true;
    };
    return (read_if(std::type_identity<Types>()) || ...);
  }

  // Offsets may point at the same bytes again and again, which would make a small message a huge one.
  void consume(ByteCount bytes) {
    require(bytes <= unread_bytes_, "the message repeats its own parts");
    unread_bytes_ -= bytes;
  }

  template <class Wire, class T>
  void field(const Wire& wire, T& member) {
    if constexpr (std::is_pointer_v<Wire>) {
      if (wire != nullptr) read(*wire, member);
    } else {
      read(wire, member);
    }
  }

  template <class Wire, class T>
  void field(const Wire& wire, std::optional<T>& member) {
    if (wire) read(*wire, member.emplace());
  }

  template <class T>
    requires std::is_arithmetic_v<T>
  static void read(T wire, T& number) {
    number = wire;
  }

  template <class Wire, class T>
    requires std::is_enum_v<T>
  static void read(Wire wire, T& choice) {
    require(wire <= Wire::MAX, "an enumeration has an unknown value");
    choice = static_cast<T>(wire);
  }

  static void read(std::int64_t wire, Duration& time) {
    time = Duration(wire);
    require(time >= -kForever && time <= kForever, "a time is out of range");
  }

  static void read(std::int64_t wire, Instant& time) {
    Duration since_epoch;
    read(wire, since_epoch);
    time = Instant(since_epoch);
  }

  void read(const flatbuffers::String& wire, std::string& text) {
    consume(wire.size());
    text.assign(wire.c_str(), wire.size());
  }

  static void read(const flatbuffers::Vector<std::uint8_t>& wire, Digest& digest) {
    require(wire.size() == digest.size(), "a digest has the wrong length");
    std::memcpy(digest.data(), wire.Data(), digest.size());
  }

  template <class T>
  void read(const flatbuffers::Vector<T>& wire, std::vector<T>& numbers) {
    const std::size_t bytes = wire.size() * sizeof(T);
    if (bytes == 0) return;
    consume(bytes);
    numbers.resize(wire.size());
    // The verifier does not check the alignment of elements.
    std::memcpy(numbers.data(), wire.Data(), bytes);
  }

  template <class Wire, class T>
  void read(const flatbuffers::Vector<flatbuffers::Offset<Wire>>& wire, std::vector<T>& items) {
    consume(wire.size() * sizeof(flatbuffers::uoffset_t));
    list_memory_ += wire.size() * sizeof(T);
    require(list_memory_ <= kLargestMessage, "the message's lists are too long");
    items.reserve(wire.size());
    for (const Wire* item : wire) read(*item, items.emplace_back());
  }

  template <class Wire, class T>
  void read(const Wire& wire, std::shared_ptr<const T>& shared) {
    auto fresh = std::make_shared<T>();
    read(wire, *fresh);
    shared = std::move(fresh);
  }

  void read(const flatbuffers::Vector<std::uint8_t>& wire, std::shared_ptr<const Graph>& graph) {
    const std::string_view bytes(reinterpret_cast<const char*>(wire.Data()), wire.size());
    if (graphs_ != nullptr) graph = graphs_->find(bytes);
    if (graph) return;
    consume(bytes.size());
    // A reader of its own bounds the graph by its own bytes, as the cache counts on.
    const Encoded own{std::as_bytes(std::span(bytes))};
    with_verified<fb::Graph>(own.head,
                             [&](const fb::Graph& root) { Reader(own, nullptr).read(root, graph); });
    if (graphs_ != nullptr) graphs_->keep(bytes, graph);
  }

  void read(const fb::Value& wire, Value& value) {
    Layout layout;
    field(wire.layout(), layout);
    require(wire.attachment() <= attachments_.size(), "a value's bytes are missing");
    const Value* attached = wire.attachment() == 0 ? nullptr : &attachments_[wire.attachment() - 1];
    std::string_view bytes;
    if (attached != nullptr) {
      bytes = attached->text();
    } else if (const auto* data = wire.data()) {
      bytes = {reinterpret_cast<const char*>(data->Data()), data->size()};
    }
    consume(bytes.size());
    check_fit(layout, bytes.size());

    if (attached != nullptr && layout.type == ElementType::bytes) {
      value = *attached;
    } else if (attached != nullptr && (!layout.is_tensor() || is_aligned(bytes.data()))) {
      value = Value(std::make_shared<const Value>(*attached), attached->bytes(), std::move(layout));
    } else {
      value = Value(std::string(bytes), std::move(layout));
    }
    std::optional<Digest> digest;
    field(wire.digest(), digest);
    if (digest) value = value.with_digest(*digest);
  }

  template <HasTable T>
  void read([[maybe_unused]] const typename Schema<T>::Table& wire, T& object) {
    std::apply([&]<class... Fields>(
                   Fields...) { (this->field((wire.*Fields::get)(), object.*Fields::member), ...); },
               Schema<T>::fields);
    check(object);
  }

  std::span<const Value> attachments_;
  GraphCache* graphs_;
  ByteCount unread_bytes_;
  ByteCount list_memory_ = 0;
};

void check_version(std::span<const std::byte> head) {
  const std::string_view ours = fb::EnvelopeIdentifier();
  require(head.size() >= sizeof(flatbuffers::uoffset_t) + ours.size(), "the message is cut short");
  const std::string_view theirs(reinterpret_cast<const char*>(head.data()) + sizeof(flatbuffers::uoffset_t),
                                ours.size());
  if (theirs == ours) return;
  require(theirs.starts_with(ours.substr(0, 3)), "the message is not Canopy's");
  throw Error("the message is in version {} of the protocol, and this program speaks version {}",
              theirs.back() - '0', ours.back() - '0');
}

}  // namespace

Result<Envelope> decode(const Encoded& encoded, GraphCache* graphs) {
  return attempt([&] {
    require(encoded.head.size() <= kLargestHead, "the message is too large");
    check_version(encoded.head);
    Envelope envelope;
    with_verified<fb::Envelope>(
        encoded.head, [&](const fb::Envelope& root) { Reader(encoded, graphs).read(root, envelope); });
    return envelope;
  });
}

}  // namespace canopy::wire
