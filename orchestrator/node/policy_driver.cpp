#include "orchestrator/node/policy_driver.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>

#include "base/files.h"
#include "hwgraph/policy_spec.h"
#include "orchestrator/node/policy_channel.h"
#include "orchestrator/node/worker/channel.h"

namespace canopy {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kGlance = 100ms;  // between looks at whether to stop
constexpr Duration kLongestCommand = 1min;
constexpr Duration kFirstPause = 1s;  // before a worker is started again
constexpr Duration kLongestPause = 10min;

Descriptor open_null() {
  return Descriptor(checked(open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null"));
}

}  // namespace

PolicyDriver::PolicyDriver(PolicySpec spec, Hooks hooks) : spec_(std::move(spec)), hooks_(std::move(hooks)) {
  if (!spec_.model.empty()) read_file(spec_.model, kLargestPolicyMessage).value();
  if (is_learned(spec_)) keeper_ = std::jthread([this] { keep_worker(); });
}

PolicyDriver::~PolicyDriver() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  changed_.notify_one();
}

void PolicyDriver::consult(Consult&& consult) {
  const std::lock_guard lock(mutex_);
  question_ = std::move(consult);
  changed_.notify_one();
}

void PolicyDriver::keep_worker() {
  for (Duration pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
    const Result<std::string> refusal = attempt([&] { return serve_worker(); });
    if (stopping_) return;
    hooks_.post(Advised{Advised::News::gone});
    hooks_.log(true, fmt::format(
                         "the default policy stands in for '{}': {}", spec_.name,
                         refusal ? *refusal : fmt::format("its worker is lost: {}", refusal.error().what())));
    std::unique_lock lock(mutex_);
    if (refusal || changed_.wait_for(lock, pause, [&] { return stopping_.load(); })) return;
    question_.reset();
  }
}

std::string PolicyDriver::serve_worker() {
  auto [ours, theirs] = worker::socket_pair();
  worker::Channel channel(std::move(ours), [this](int socket, short events) {
    pollfd wanted{socket, events, 0};
    poll(&wanted, 1, kGlance.count());
    if (stopping_) throw Error("the node is stopping");
  });
  std::vector<std::string> argv = {program_folder() / "canopy", "policy", "serve", spec_.name};
  if (!spec_.model.empty()) argv.insert(argv.end(), {"--model", spec_.model});
  const Descriptor null = open_null();
  const ChildProcess process(argv, {null.get(), null.get(), STDERR_FILENO, theirs.get()});
  theirs.close();

  if (std::string refusal = channel.receive(kLargestPolicyMessage).bytes; !refusal.empty()) return refusal;
  hooks_.post(Advised{Advised::News::ready});
  hooks_.log(false, fmt::format("the policy '{}' is ready", spec_.name));
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || question_; });
    if (stopping_) return {};
    Consult question = *std::exchange(question_, std::nullopt);
    lock.unlock();
    channel.send({encode_consult(std::move(question))});
    hooks_.post(
        Advised{Advised::News::answer, decode_assignment(channel.receive(kLargestPolicyMessage).bytes)});
  }
}

void PolicyDriver::run(RunCommand&& command) {
  std::jthread& thread = commands_[command.child];
  thread = std::jthread([this, command = std::move(command)] {
    const Result<std::string> failure = attempt([&] { return outcome_of(command.argv); });
    hooks_.post(CommandEnded{command.child, failure ? *failure : failure.error().what()});
  });
}

std::string PolicyDriver::outcome_of(const std::vector<std::string>& argv) const {
  const Descriptor null = open_null();
  ChildProcess process(argv, {null.get(), STDERR_FILENO, STDERR_FILENO});
  for (Duration waited{}; !process.exits_within(kGlance); waited += kGlance) {
    if (stopping_ || waited >= kLongestCommand)
      return "it did not end within " + format_duration(kLongestCommand);
  }
  return process.stop() ? "" : "it " + process.ending();
}

}  // namespace canopy
