#pragma once

#include <cstdint>
#include <vector>

// The Traverser's rules, written for clarity alone: every interval is solved from scratch.
namespace canopy::plain {

// Times are in milliseconds.
struct Job {
  bool is_transfer = false;
  std::vector<std::size_t> parents;
  double work = 0;              // of a transfer, bytes
  double delay = 0;             // a task's release, or a transfer's latency
  std::vector<double> demands;  // one for each resource
  std::vector<std::uint32_t> pus;
  int priority = 0;
  bool started = false;
};

struct Problem {
  std::vector<double> capacities;  // of a link, bytes a millisecond
  std::vector<std::uint32_t> slots;
  std::vector<Job> jobs;
};

struct Times {
  double start = -1;
  double end = -1;
};

std::vector<Times> solve(const Problem& problem);

}  // namespace canopy::plain
