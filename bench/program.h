#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "base/result.h"
#include "orchestrator/core/report.h"

// What the drivers that talk to a node share.
namespace canopy::bench {

inline void expect_ok(const RunReport& report) {
  if (report.outcome != Outcome::ok) throw Error("a run is {}: {}", to_string(report.outcome), report.reason);
}

// Calls `run` with the program's arguments, and prints what it throws.
inline int exit_status_of(void (*run)(const std::vector<std::string>&), int argc, char** argv) {
  const Result<> done = attempt([&] { run({argv + 1, argv + argc}); });
  if (!done) fmt::print(stderr, "{}\n", done.error().what());
  return done ? 0 : 1;
}

}  // namespace canopy::bench
