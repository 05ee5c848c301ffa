#pragma once

#include <sys/types.h>

#include <chrono>
#include <fstream>
#include <string>
#include <thread>

namespace canopy::test {

// Whether `condition` comes true. The wait is long because the machine may be loaded.
template <class Condition>
bool eventually(Condition condition) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

// A process that has died but that nobody has reaped counts as gone.
inline bool is_gone(pid_t process) {
  std::string status;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), status);
  return status.empty() || status.find(") Z ") != std::string::npos;
}

// Waits for a file to hold a line with a process id.
inline pid_t id_written_to(const std::string& path) {
  pid_t id = 0;
  eventually([&] { return static_cast<bool>(std::ifstream(path) >> id); });
  return id;
}

}  // namespace canopy::test
