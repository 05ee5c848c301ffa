#include "orchestrator/node/worker/bridge.h"

#include <poll.h>

#include "base/clock.h"

namespace canopy::worker {
namespace {

constexpr int kCancellationCheckMs = 20;

void stop_if_cancelled(const TaskContext& context) {
  if (context.cancelled()) throw Error("the task was cancelled");
}

RunJob request_for(const TaskContext& context) {
  RunJob request{
      .task = context.task(), .pu_class = std::string(context.pu_class()), .frame = context.frame()};
  for (const Value& value : context.inputs()) request.inputs.push_back({.value = value});
  return request;
}

}  // namespace

Bridge::Bridge(std::string name, std::vector<std::string> command)
    : name_(std::move(name)), command_(std::move(command)), give_up_at_(steady_now() + kTimeToLoad) {
  start();
}

void Bridge::start() try {
  const auto overdue = [this] {
    return steady_now() > give_up_at_ || (waiting_job_ != nullptr && waiting_job_->cancelled());
  };
  process_.emplace(command_, unused_flags_, std::span<const int>(), overdue).greet();
} catch (const WorkerLost& lost) {
  process_.reset();
  throw Error("executor '{}': its worker {} as it started", name_, lost.what());
} catch (const Error& failure) {
  process_.reset();
  throw Error("executor '{}': {}", name_, failure.what());
}

void Bridge::hand_over(Descriptor socket, TaskContext& context) {
  Packet packet;
  packet.descriptors.push_back(std::move(socket));
  const Instant begun = steady_now();
  const std::scoped_lock lock(mutex_);
  stop_if_cancelled(context);
  waiting_job_ = &context;
  give_up_at_ = steady_now() + kTimeToLoad;
  if (!process_ || !attempt([&] { process_->send(packet); })) {
    start();
    process_->send(packet);
  }
  context.count_as_setup(steady_now() - begun);
}

void Bridge::pass_on_printed() {
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock && process_) process_->pass_on_printed();
}

Value Bridge::run(TaskContext& context) try {
  auto [ours, theirs] = socket_pair();
  Channel channel(std::move(ours), [&](int socket, short events) {
    stop_if_cancelled(context);
    pollfd polled{socket, events};
    poll(&polled, 1, kCancellationCheckMs);
    pass_on_printed();
  });
  hand_over(std::move(theirs), context);
  channel.send(encode(request_for(context)));
  Message message = decode(channel.receive(kLargestMessage));
  auto* ended = std::get_if<JobEnded>(&message);
  if (ended == nullptr) throw Error("executor '{}': its worker sent a message out of turn", name_);
  if (ended->error) throw Error(*ended->error);
  return std::move(ended->output);
} catch (const ChannelClosed&) {
  throw Error("executor '{}': its worker died", name_);
}

}  // namespace canopy::worker
