#include "orchestrator/node/worker/worker_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "orchestrator/node/worker/cpus.h"

namespace canopy::worker {
namespace {

constexpr Duration kTimeToExit = std::chrono::seconds(1);
constexpr int kOverdueCheckMs = 100;
// Large values are in shared memory, and not counted.
constexpr ByteCount kLargestMessage = 64 << 20;

}  // namespace

WorkerProcess::WorkerProcess(const std::vector<std::string>& command, const JobFlags& flags,
                             std::span<const int> cpus, std::function<bool()> overdue)
    : overdue_(std::move(overdue)),
      channel_(start(command, flags, cpus), [this](int socket, short events) { wait(socket, events); }) {}

WorkerProcess::~WorkerProcess() {
  channel_.close();
  child_->exits_within(kTimeToExit);
}

Descriptor WorkerProcess::start(const std::vector<std::string>& command, const JobFlags& flags,
                                std::span<const int> cpus) {
  std::array<int, 2> ends;
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a worker's socket");
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  const Descriptor nothing(checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  // Our standard output may be JSON, so what a worker prints goes to standard error.
  static_assert(kSocketDescriptor == 3 && kFlagsDescriptor == 4);
  child_.emplace(command,
                 std::vector{nothing.get(), STDERR_FILENO, STDERR_FILENO, theirs.get(), flags.descriptor()},
                 thread_pool_settings(cpus));
  return ours;
}

void WorkerProcess::wait(int socket, short events) {
  kill_if_overdue();
  std::array<pollfd, 2> polled = {{{socket, events}, {child_->exit_descriptor(), POLLIN}}};
  poll(polled.data(), polled.size(), kOverdueCheckMs);
  // A child of the worker may hold the socket open. The worker's last words may have come since the poll.
  if (polled[1].revents != 0 && poll(polled.data(), 1, 0) == 0) throw ChannelClosed();
}

void WorkerProcess::kill_if_overdue() {
  if (!overdue_()) return;
  child_->stop();
  throw WorkerLost("did not answer in time", true);
}

void WorkerProcess::reject(std::string_view cause) {
  child_->stop();
  throw WorkerLost(fmt::format("was ended: {}", cause), false);
}

template <class Call>
auto WorkerProcess::guarded(Call call) {
  try {
    return call();
  } catch (const WorkerLost&) {
    throw;
  } catch (const ChannelClosed&) {
    if (!child_->exits_within(kTimeToExit)) reject("it closed its socket");
    child_->stop();
    throw WorkerLost(child_->ending(), false);
  } catch (const std::exception& failure) {
    reject(failure.what());
  }
}

void WorkerProcess::send(const Packet& packet) {
  guarded([&] { channel_.send(packet); });
}

Message WorkerProcess::receive() {
  kill_if_overdue();  // a worker that never stops talking is never waited for
  return guarded([&] { return decode(channel_.receive(kLargestMessage)); });
}

std::vector<KindDescriptor> WorkerProcess::greet() {
  Message message = receive();
  auto* hello = std::get_if<Hello>(&message);
  if (hello == nullptr) reject("it did not introduce itself");
  if (hello->refusal) throw Error(*hello->refusal);
  return std::move(hello->kinds);
}

}  // namespace canopy::worker
