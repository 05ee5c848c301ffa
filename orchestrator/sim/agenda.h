#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <tuple>
#include <vector>

#include "base/units.h"

namespace canopy::sim {

// Virtual time, and what is to happen in it. Actions of equal time run in the order of adding.
class Agenda {
 public:
  Duration now() const { return now_; }

  void add(Duration time, std::function<void()> action) {
    heap_.push_back({std::max(time, now_), ++added_, std::move(action)});
    std::ranges::push_heap(heap_, Later());
  }

  // Runs the next action if it is due by `limit`. Otherwise moves on to `limit`, and returns false.
  bool run_next(Duration limit) {
    if (heap_.empty() || heap_.front().time > limit) {
      now_ = std::max(now_, limit);
      return false;
    }
    std::ranges::pop_heap(heap_, Later());
    const Entry entry = std::move(heap_.back());
    heap_.pop_back();
    now_ = entry.time;
    entry.action();
    return true;
  }

 private:
  struct Entry {
    Duration time;
    std::uint64_t order;
    std::function<void()> action;
  };
  struct Later {
    bool operator()(const Entry& first, const Entry& second) const {
      return std::tie(first.time, first.order) > std::tie(second.time, second.order);
    }
  };

  std::vector<Entry> heap_;
  Duration now_{};
  std::uint64_t added_ = 0;
};

}  // namespace canopy::sim
