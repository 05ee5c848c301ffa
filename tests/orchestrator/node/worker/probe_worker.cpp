#include <chrono>
#include <thread>

#include "orchestrator/node/worker/serve.h"
#include "tests/orchestrator/node/worker/probe_kinds.h"

// An argument makes it slow to start, by that many milliseconds.
int main(int argc, char** argv) {
  if (argc > 1) std::this_thread::sleep_for(std::chrono::milliseconds(std::stoi(argv[1])));
  // Like a library's pool, this thread exists before any job does.
  std::thread([] { std::this_thread::sleep_for(std::chrono::minutes(10)); }).detach();
  return canopy::serve_worker(canopy::test::probe_kinds());
}
