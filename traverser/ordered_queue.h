#pragma once

#include <algorithm>

#include "traverser/buffer.h"

namespace canopy::traversal {

// A priority queue, least first. Items that arrive in order, as most do, bypass its heap.
template <class Item>
class OrderedQueue {
 public:
  bool empty() const { return run_.empty(); }
  const Item& top() const { return top_is_in_heap() ? heap_.front() : run_[head_]; }

  [[gnu::always_inline]] void push(Item item) {
    if (run_.empty() || !(item < run_.back())) return run_.push(item);
    heap_.push(item);
    std::push_heap(heap_.begin(), heap_.end(), Later());
  }

  void pop() {
    if (top_is_in_heap()) return pop_heap();
    ++head_;
    if (head_ == run_.size()) clear();
  }

  void clear() {
    run_.clear();
    heap_.clear();
    head_ = 0;
  }

 private:
  struct Later {
    bool operator()(const Item& first, const Item& second) const { return second < first; }
  };

  bool top_is_in_heap() const { return !heap_.empty() && heap_.front() < run_[head_]; }

  [[gnu::noinline]] void pop_heap() {
    std::pop_heap(heap_.begin(), heap_.end(), Later());
    heap_.pop();
  }

  Buffer<Item> run_;  // ascends from head_, and ends with the greatest item of all
  Buffer<Item> heap_;
  std::size_t head_ = 0;
};

}  // namespace canopy::traversal
