#include "tasks/basic/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>

namespace canopy {
namespace {

// Linux 5.9 has both on every architecture, but older C libraries do not name them.
constexpr long kCloseRange = 436;
constexpr int kClonePidfd = 0x1000;

// TSan cannot follow a child in its parent's memory. Without that, a failed start shows only as status 127.
#ifdef __SANITIZE_THREAD__
constexpr int kCloneFlags = CLONE_VFORK | kClonePidfd | SIGCHLD;
#else
constexpr int kCloneFlags = CLONE_VM | CLONE_VFORK | kClonePidfd | SIGCHLD;
#endif

// As a shell would find it. execvp is no use, since it hands what it cannot run to a shell.
std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* setting = std::getenv("PATH");
  for (std::string_view rest = setting != nullptr ? setting : "/usr/bin:/bin"; !rest.empty();) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    rest.remove_prefix(std::min(rest.size(), folder.size() + 1));
    std::string candidate = fmt::format("{}/{}", folder, name);
    if (!folder.empty() && access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  throw Error("cannot run '{}': there is no such program on PATH", name);
}

std::vector<const char*> c_strings(std::span<const std::string> texts) {
  std::vector<const char*> pointers;
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

std::vector<const char*> environment_with(std::span<const std::string> settings) {
  std::vector<const char*> entries = c_strings(settings);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto overrides = [&](const std::string& setting) {
      return std::strncmp(setting.c_str(), *entry, setting.find('=') + 1) == 0;
    };
    if (std::ranges::none_of(settings, overrides)) entries.push_back(*entry);
  }
  return entries;
}

struct Start {
  std::string program;
  std::vector<const char*> arguments;
  std::vector<const char*> environment;
  std::vector<int> descriptors;
  std::array<int, 2> lifeline;
  int error = 0;
};

// Runs in the child while it borrows its parent's memory, so it makes only system calls.
int become_program(void* argument) {
  Start& start = *static_cast<Start*>(argument);
  setpgid(0, 0);
  // Only the parent keeps this pipe. However it ends, the kernel closes one end before the other, and
  // announces that to our whole group with the signal chosen here.
  for (const int end : start.lifeline) {
    fcntl(end, F_SETOWN, -getpid());
    fcntl(end, F_SETSIG, SIGKILL);
    fcntl(end, F_SETFL, O_ASYNC);
  }

  const int count = static_cast<int>(start.descriptors.size());
  for (int& source : start.descriptors) {
    if (source < count) source = fcntl(source, F_DUPFD, count);
  }
  for (int target = 0; target < count; ++target) dup2(start.descriptors[target], target);
  const bool closed_others = syscall(kCloseRange, count, ~0U, 0) == 0;

  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  if (closed_others) {
    execve(start.program.c_str(), const_cast<char* const*>(start.arguments.data()),
           const_cast<char* const*>(start.environment.data()));
  }
  start.error = errno;
  return 127;
}

std::string signal_name(int number) {
  constexpr auto kNames =
      std::to_array<const char*>({"HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1",
                                  "SEGV", "USR2", "PIPE", "ALRM", "TERM"});
  if (number > std::ssize(kNames)) return fmt::format("signal {}", number);
  return fmt::format("SIG{}", kNames.at(number - 1));
}

}  // namespace

int checked(int result, std::string_view action) {
  if (result != -1) return result;
  const char* cause = std::strerror(errno);
  throw Error("cannot {}: {}", action, cause);
}

void Descriptor::close() {
  if (number_ >= 0) ::close(std::exchange(number_, -1));
}

Pipe::Pipe() {
  std::array<int, 2> ends;
  checked(pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  read_end = Descriptor(ends[0]);
  write_end = Descriptor(ends[1]);
}

// This is how posix_spawn works, which cannot tie the child's life to ours.
ChildProcess::ChildProcess(const std::vector<std::string>& argv, std::vector<int> descriptors,
                           std::span<const std::string> settings) {
  Start start{find_program(argv.at(0)),
              c_strings(argv),
              environment_with(settings),
              std::move(descriptors),
              {lifeline_.read_end.get(), lifeline_.write_end.get()}};
  start.arguments.push_back(nullptr);
  start.environment.push_back(nullptr);

  // None of our handlers may run in the child.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  alignas(16) std::array<std::byte, 32768> stack;
  int exit = -1;
  id_ = clone(become_program, stack.data() + stack.size(), kCloneFlags, &start, &exit);
  if (id_ < 0) start.error = errno;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);

  if (id_ > 0) exit_ = Descriptor(exit);
  if (start.error != 0) {
    stop();
    throw Error("cannot run '{}': {}", argv[0],
                start.error == ENOSYS ? "that needs Linux 5.9 or later" : std::strerror(start.error));
  }
}

bool ChildProcess::exits_within(Duration time) const {
  pollfd exited{exit_.get(), POLLIN};
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(time).count();
  return !exit_ || TEMP_FAILURE_RETRY(poll(&exited, 1, static_cast<int>(milliseconds))) > 0;
}

bool ChildProcess::stop() {
  if (exit_) {
    // Until the program is reaped, no other process or group can have its id.
    kill(-id_, SIGKILL);
    kill(id_, SIGKILL);
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(id_, &status, 0)) == id_) status_ = status;
    exit_.close();
  }
  return status_ == 0;
}

std::string ChildProcess::ending() const {
  if (!status_) return "ended with an unknown status, as SIGCHLD is ignored";
  if (WIFEXITED(*status_)) return fmt::format("exited with status {}", WEXITSTATUS(*status_));
  const int number = WTERMSIG(*status_);
  return fmt::format("was killed by {} ({})", signal_name(number), strsignal(number));
}

}  // namespace canopy
