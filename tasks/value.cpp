#include "tasks/value.h"

#include <fmt/ranges.h>
#include <sodium.h>

#include <algorithm>

#include "tasks/one_off.h"

namespace canopy {
namespace {

// Also selects the fastest code for this CPU.
void start_sodium() { [[maybe_unused]] static const int started = sodium_init(); }

std::size_t element_size(ElementType type) {
  constexpr std::array<std::size_t, 15> kSizes = {1, 1, 1, 2, 4, 8, 2, 4, 8, 2, 4, 8, 1, 8, 16};
  return kSizes.at(static_cast<std::size_t>(type));
}

auto* blake_state(std::array<std::byte, 384>& storage) {
  static_assert(sizeof(crypto_generichash_state) <= sizeof(storage));
  return reinterpret_cast<crypto_generichash_state*>(storage.data());
}

}  // namespace

bool Layout::describes(std::size_t size) const {
  if (!is_tensor()) return shape.empty() && type <= ElementType::json;
  std::size_t total = element_size(type);
  for (const std::int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(total, static_cast<std::size_t>(extent), &total)) return false;
  }
  return total == size;
}

Value::Value(std::string bytes, Layout layout) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  *this = Value(owner, std::as_bytes(std::span(*owner)), std::move(layout));
}

Value::Value(std::shared_ptr<const void> owner, std::span<const std::byte> bytes, Layout layout) {
  if (!layout.describes(bytes.size())) {
    throw Error("a tensor of shape [{}] does not have {} bytes", fmt::join(layout.shape, ", "), bytes.size());
  }
  body_ = std::make_shared<const Body>(Body{std::move(owner), bytes, std::move(layout)});
}

const Layout& Value::layout() const {
  static const Layout plain;
  return body_ ? body_->layout : plain;
}

Value Value::slice(std::size_t offset, std::size_t count) const {
  return {body_, bytes().subspan(offset, count)};
}

Value Value::with_layout(Layout layout) const {
  if (layout == this->layout()) return *this;
  const Value reread(body_, bytes(), std::move(layout));
  return known_digest() ? reread.with_digest(*known_digest()) : reread;
}

Digest Value::digest() const {
  if (const auto known = known_digest(); known && !is_one_off(*known)) return *known;
  Hasher hasher;
  hasher.add(bytes());
  return hasher.finish();
}

Value Value::with_digest(const Digest& digest) const {
  Body body = body_ ? *body_ : Body{};
  body.digest = digest;
  Value named;
  named.body_ = std::make_shared<const Body>(std::move(body));
  return named;
}

Hasher::Hasher() {
  start_sodium();
  crypto_generichash_init(blake_state(state_), nullptr, 0, sizeof(Digest));
}

void Hasher::add(std::span<const std::byte> bytes) {
  crypto_generichash_update(blake_state(state_), reinterpret_cast<const unsigned char*>(bytes.data()),
                            bytes.size());
}

Digest Hasher::finish() {
  Digest digest;
  crypto_generichash_final(blake_state(state_), digest.data(), digest.size());
  return digest;
}

Digest new_one_off_name() {
  start_sodium();
  Digest name{};
  randombytes_buf(name.data() + kOneOffZeros, name.size() - kOneOffZeros);
  return name;
}

bool is_one_off(const Digest& name) {
  return std::ranges::all_of(std::span(name).first(kOneOffZeros),
                             [](std::uint8_t byte) { return byte == 0; });
}

std::string to_hex(const Digest& digest) { return fmt::format("{:02x}", fmt::join(digest, "")); }

}  // namespace canopy
