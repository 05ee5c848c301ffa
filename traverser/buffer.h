#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

namespace canopy::traversal {

// A vector of plain items that grows by realloc(), which remaps large blocks. A std::vector copies them to
// fresh pages, and on a large graph the page faults would cost as much as the solving.
template <class Item>
class Buffer {
  static_assert(std::is_trivially_copyable_v<Item>);

 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept
      : items_(std::exchange(other.items_, nullptr)),
        size_(std::exchange(other.size_, 0)),
        capacity_(std::exchange(other.capacity_, 0)) {}
  ~Buffer() { std::free(items_); }

  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  Item* begin() const { return items_; }
  Item* end() const { return items_ + size_; }
  Item& operator[](std::size_t index) const { return items_[index]; }
  Item& front() const { return items_[0]; }
  Item& back() const { return items_[size_ - 1]; }

  [[gnu::always_inline]] void push(Item item) { push_if(true, item); }
  // Has no branch on `wanted` to mispredict.
  [[gnu::always_inline]] void push_if(bool wanted, Item item) {
    if (size_ == capacity_) [[unlikely]]
      grow();
    const std::size_t size = size_;
    items_[size] = item;
    size_ = size + static_cast<std::size_t>(wanted);
  }
  Item pop() { return items_[--size_]; }
  void clear() { size_ = 0; }
  // Any index will do.
  void prefetch(std::size_t index) const { __builtin_prefetch(items_ + std::min(index, size_)); }

 private:
  // A small block may be copied, so it grows steeply; pages cost nothing until they are used.
  [[gnu::noinline]] void grow() {
    const bool is_small = capacity_ * sizeof(Item) < (1 << 17);
    const std::size_t capacity = std::max<std::size_t>(8, (is_small ? 8 : 2) * capacity_);
    void* grown = std::realloc(items_, capacity * sizeof(Item));
    if (grown == nullptr) throw std::bad_alloc();
    items_ = static_cast<Item*>(grown);
    capacity_ = capacity;
  }

  Item* items_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace canopy::traversal
