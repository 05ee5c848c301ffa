#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

namespace canopy::traversal {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A priority queue, least first. Items that arrive in order, as most do, bypass its heap.
template <class Item>
class OrderedQueue {
 public:
  bool empty() const { return run_.empty(); }
  const Item& top() const { return top_is_in_heap() ? heap_.front() : run_[head_]; }

  void push(const Item& item) {
    if (run_.empty() || !(item < run_.back())) {
      run_.push_back(item);
    } else {
      heap_.push_back(item);
      std::push_heap(heap_.begin(), heap_.end(), Later());
    }
  }

  void pop() {
    if (top_is_in_heap()) {
      std::pop_heap(heap_.begin(), heap_.end(), Later());
      heap_.pop_back();
    } else if (++head_ == run_.size()) {
      clear();
    }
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

  std::vector<Item> run_;  // ascends from head_, and ends with the greatest item of all
  std::vector<Item> heap_;
  std::size_t head_ = 0;
};

// Small ids by a time that can change, earliest first.
class Agenda {
 public:
  double first_time() const { return heap_.empty() ? kInfinity : heap_.front().time; }
  std::uint32_t first() const { return heap_.front().id; }

  void set(std::uint32_t id, double time) {
    if (id >= positions_.size()) positions_.resize(id + 1, kAbsent);
    if (positions_[id] == kAbsent) {
      positions_[id] = heap_.size();
      heap_.emplace_back();
    }
    settle(positions_[id], {time, id});
  }

  void pop() {
    positions_[first()] = kAbsent;
    const Entry last = heap_.back();
    heap_.pop_back();
    if (!heap_.empty()) settle(0, last);
  }

  void clear() {
    for (const Entry& entry : heap_) positions_[entry.id] = kAbsent;
    heap_.clear();
  }

 private:
  static constexpr std::size_t kAbsent = std::numeric_limits<std::size_t>::max();

  struct Entry {
    double time;
    std::uint32_t id;
  };

  void put(std::size_t position, Entry entry) {
    heap_[position] = entry;
    positions_[entry.id] = position;
  }

  // Moves the hole at `position` to where `entry` belongs, and fills it.
  void settle(std::size_t position, Entry entry) {
    for (; position > 0 && entry.time < heap_[(position - 1) / 2].time; position = (position - 1) / 2) {
      put(position, heap_[(position - 1) / 2]);
    }
    for (std::size_t child = 2 * position + 1; child < heap_.size(); child = 2 * position + 1) {
      if (child + 1 < heap_.size())
        child += static_cast<std::size_t>(heap_[child + 1].time < heap_[child].time);
      if (heap_[child].time >= entry.time) break;
      put(position, heap_[child]);
      position = child;
    }
    put(position, entry);
  }

  std::vector<Entry> heap_;
  std::vector<std::size_t> positions_;
};

}  // namespace canopy::traversal
