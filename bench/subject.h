#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/units.h"

namespace canopy::bench {

inline constexpr Duration kFrameDeadline = std::chrono::milliseconds(100);
inline constexpr Duration kSensorTaskTime = std::chrono::milliseconds(1);
inline constexpr int kTasksInFrame = 3;

inline Instant now() { return std::chrono::steady_clock::now(); }

// A system under test. Each call returns when all of its work is done, and throws if any of it failed.
class Subject {
 public:
  virtual ~Subject() = default;

  virtual void run_empty_task() = 0;
  // The reply is as large as the payload.
  virtual void run_on_second_node(const std::string& payload) = 0;
  // Each is submitted on its own, without waiting for the one before.
  virtual void run_independent_tasks(int count) = 0;
  // For a peer there is no difference.
  virtual void run_independent_tasks_in_one_run(int count) { run_independent_tasks(count); }
  virtual void run_chain(int length) = 0;
  // Releases a frame at each of the times, and returns how many were on time.
  virtual std::size_t serve_frames(const std::vector<Instant>& releases) = 0;
};

// The nodes `near` and, for run_on_second_node, `far` must be running.
std::unique_ptr<Subject> connect_to_canopy(bool with_deadlines);
// It has no second node, and serves no frames.
std::unique_ptr<Subject> embed_canopy();
// Echo servers with no scheduling at all: the floor for anything built on ZeroMQ.
std::unique_ptr<Subject> start_bare_zeromq();

}  // namespace canopy::bench
