#include "cli/stop_signal.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

namespace canopy::cli {

StopSignal::StopSignal(std::function<void()> on_stop) : on_stop_(std::move(on_stop)) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signals_ = Descriptor(checked(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "listen for signals"));
  poller_.add(signals_.get(), 1);
  thread_ = wire::start_service_thread([this] { listen(); });
}

StopSignal::~StopSignal() {
  ending_ = true;
  poller_.wake();
  thread_.join();
}

bool StopSignal::sleep_until(Instant time) {
  std::unique_lock lock(mutex_);
  return !changed_.wait_until(lock, time, [this] { return raised(); });
}

void StopSignal::listen() {
  Instant first;
  while (!ending_) {
    poller_.wait(wire::kNever);
    signalfd_siginfo signal{};
    if (read(signals_.get(), &signal, sizeof(signal)) != sizeof(signal)) continue;
    if (raised()) {
      // Wrappers such as timeout(1) send one signal twice.
      if (wire::now() - first > std::chrono::seconds(1)) _exit(128 + static_cast<int>(signal.ssi_signo));
      continue;
    }
    first = wire::now();
    {
      const std::lock_guard lock(mutex_);
      raised_ = true;
    }
    changed_.notify_all();
    on_stop_();
  }
}

}  // namespace canopy::cli
