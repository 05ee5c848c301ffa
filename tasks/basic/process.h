#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/units.h"

namespace canopy {

// Returns `result`, or throws "cannot ACTION: CAUSE" if it is a system call's -1.
int checked(int result, std::string_view action);

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() { close(); }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  void close();

 private:
  int number_;
};

struct Pipe {
  Pipe();
  Descriptor read_end;
  Descriptor write_end;
};

// A program that runs in a process group of its own, on the CPUs and in the scheduling class of the thread
// that started it. The group is killed when this object, or the process that holds it, ends.
class ChildProcess {
 public:
  // No shell is involved. The program gets `descriptors` as 0, 1, 2 and so on, and no others. `settings` are
  // NAME=VALUE entries that override the environment. Throws if the program cannot be started.
  ChildProcess(const std::vector<std::string>& argv, std::vector<int> descriptors,
               std::span<const std::string> settings = {});
  ~ChildProcess() { stop(); }
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  pid_t id() const { return id_; }
  // Becomes readable when the program has exited.
  int exit_descriptor() const { return exit_.get(); }
  bool exits_within(Duration time) const;

  // Kills what is left of the group. Returns whether the program had exited with status 0.
  bool stop();
  // After stop(): "exited with status 3", or "was killed by SIGSEGV (Segmentation fault)".
  std::string ending() const;

 private:
  Pipe lifeline_;
  Descriptor exit_;
  pid_t id_ = 0;
  std::optional<int> status_;
};

}  // namespace canopy
