#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "traverser/buffer.h"

namespace canopy::traversal {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Entries by a time that can change, earliest first. Times are not negative.
//
// It is a tournament: each node of a tree holds the earlier of its two children. Unlike in a heap, the path
// of a change does not depend on the times, so there is no branch to mispredict. The nodes lie in order,
// leaves at odd indices, so the tree doubles without moving any.
class Agenda {
 public:
  // They count from 0, and are used again once closed.
  using Entry = std::uint32_t;

  double first_time() const { return std::bit_cast<double>(first_.time); }
  Entry first() const { return static_cast<Entry>(first_.entry); }
  bool empty() const { return closed_.size() == opened_; }

  // Its time is infinite until it is set.
  Entry open() {
    if (!closed_.empty()) return closed_.pop();
    if (opened_ == root_) double_tree();
    return static_cast<Entry>(opened_++);
  }

  void set(Entry entry, double time) {
    Node* const nodes = nodes_.data();
    Node winner{std::bit_cast<std::uint64_t>(time), entry};
    std::size_t index = leaf(entry);
    nodes[index] = winner;
    for (std::size_t apart = 2, root = root_; apart <= root; apart *= 2) {
      const std::size_t sibling = index ^ apart;
      winner = earlier(winner, nodes[sibling]);
      index = (index + sibling) / 2;
      nodes[index] = winner;
    }
    first_ = winner;
  }

  template <class TimeOf>
  void set_each(std::span<const Entry> entries, const TimeOf& time_of) {
    if (entries.size() < kFewEntries + root_ / 8) {
      for (const Entry entry : entries) set(entry, time_of(entry));
      return;
    }
    for (const Entry entry : entries)
      nodes_[leaf(entry)] = {std::bit_cast<std::uint64_t>(time_of(entry)), entry};
    for (std::size_t step = 1, root = root_; step < root; step *= 2) {
      for (std::size_t index = 2 * step; index < 2 * root; index += 4 * step)
        nodes_[index] = earlier(nodes_[index - step], nodes_[index + step]);
    }
    first_ = nodes_[root_];
  }

  void close(Entry entry) {
    set(entry, kInfinity);
    closed_.push(entry);
  }

  void clear() {
    if (first_time() < kInfinity) std::fill_n(nodes_.begin(), 2 * root_, Node());
    first_ = {};
    root_ = 1;
    opened_ = 0;
    closed_.clear();
  }

 private:
  struct Node {
    std::uint64_t time = std::bit_cast<std::uint64_t>(kInfinity);  // its bits, which compare as it does
    std::uint64_t entry = 0;
  };

  // Beyond these and an eighth of the rest, playing the whole tournament again costs less.
  static constexpr std::size_t kFewEntries = 8;

  static std::size_t leaf(Entry entry) { return 2 * std::size_t{entry} + 1; }

  // With a mask, as compilers would turn a conditional into a branch.
  static Node earlier(Node first, Node second) {
    const std::uint64_t second_wins = -static_cast<std::uint64_t>(second.time < first.time);
    return {std::min(first.time, second.time), first.entry ^ ((first.entry ^ second.entry) & second_wins)};
  }

  void double_tree() {
    root_ *= 2;
    if (nodes_.size() < 2 * root_) nodes_.resize(2 * root_);
    nodes_[root_] = first_;
  }

  Node first_;
  std::vector<Node> nodes_{2};  // those beyond the tree are infinite
  std::size_t root_ = 1;        // also the number of leaves
  std::size_t opened_ = 0;
  Buffer<Entry> closed_;
};

}  // namespace canopy::traversal
