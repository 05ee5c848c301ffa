#include <sys/resource.h>

#include "base/files.h"
#include "cli/argument_checks.h"
#include "cli/commands.h"
#include "orchestrator/node/policy_channel.h"
#include "orchestrator/node/worker/channel.h"
#include "orchestrator/policies/gosh.h"
#include "orchestrator/policies/rehearsal.h"

namespace canopy::cli {
namespace {

using policies::Gosh;

struct PolicyArguments {
  std::string name;
  std::string file;
  std::optional<std::uint64_t> intervals;
  std::optional<std::uint64_t> seed;
};

std::unique_ptr<Gosh> untrained(const PolicyArguments& arguments) {
  const auto switches = policies::Switches::named(arguments.name);
  if (!switches) {
    throw Error("'{}' is not a learned policy: use gosh, gobi, hgobi or sgobi, with or without -star",
                arguments.name);
  }
  return Gosh::make(*switches, arguments.seed.value_or(0)).value();
}

void train(Gosh& policy, const PolicyArguments& arguments) {
  constexpr std::uint64_t kFewest = 100;
  constexpr std::uint64_t kMost = 100'000;
  const std::uint64_t intervals = arguments.intervals.value_or(policies::kRehearsedIntervals);
  if (intervals < kFewest || intervals > kMost)
    throw Error("--intervals must be from {} to {}", kFewest, kMost);
  policy.fit(policies::rehearse(intervals, arguments.seed.value_or(0)), policies::kEpochs).value();
}

int train_to_file(const PolicyArguments& arguments) {
  constexpr std::size_t kTrials = 200;
  check_writable("--out", arguments.file);
  const std::unique_ptr<Gosh> policy = untrained(arguments);
  train(*policy, arguments);
  replace_file(arguments.file, policy->save()).value();
  double error = 0;
  for (const policies::Experience& trial : policies::rehearse(kTrials, ~arguments.seed.value_or(0)))
    error += std::abs(policy->expect(trial.situation, trial.admitted).mean - trial.objective) / kTrials;
  fmt::print(
      "wrote {}; on other generated trees it is off by {:.3f} on average, of an objective from 0 to 1\n",
      arguments.file, error);
  return kAllWell;
}

std::unique_ptr<Gosh> ready_to_serve(const PolicyArguments& arguments) {
  std::unique_ptr<Gosh> policy = untrained(arguments);
  if (arguments.file.empty()) {
    train(*policy, arguments);
  } else {
    blame(arguments.file, policy->load(read_file(arguments.file, kLargestPolicyMessage).value()));
  }
  return policy;
}

int serve(const PolicyArguments& arguments) {
  // Tasks with a deadline come first.
  constexpr int kNiceness = 10;
  setpriority(PRIO_PROCESS, 0, kNiceness);
  worker::Channel channel{Descriptor(kPolicySocket)};
  Result<std::unique_ptr<Gosh>> policy = attempt([&] { return ready_to_serve(arguments); });
  try {
    channel.send({policy ? "" : policy.error().what()});
    policies::Cosimulator cosimulator;
    while (policy) {
      const auto [situation, new_interval] = decode_consult(channel.receive(kLargestPolicyMessage).bytes);
      if (new_interval) {
        const policies::Assignment in_force = present_assignment(situation);
        (*policy)->learn({situation, in_force, simulate(cosimulator, situation, in_force)});
      }
      channel.send({encode_assignment((*policy)->decide(situation).hosts)});
    }
  } catch (const worker::ChannelClosed&) {
    return kAllWell;
  }
  return kBadInput;
}

}  // namespace

Command policy_command() {
  const auto arguments = std::make_shared<PolicyArguments>();
  const Option name{"POLICY", &arguments->name, "gosh, gobi, hgobi or sgobi, with or without -star", true};
  Command command{"policy", "Trains the models of learned placement policies"};
  command.subcommands = {
      {"train",
       "Fit a policy's surrogates on generated trees",
       {name,
        {"--out", &arguments->file, "The model file to write", true},
        {"--intervals", &arguments->intervals, "How many random decisions to learn from; default 2000"},
        {"--seed", &arguments->seed, "Default 0"}},
       [arguments] { return train_to_file(*arguments); }},
      {"serve",
       "Answers a node's questions; a node starts this by itself",
       {name, {"--model", &arguments->file, "A model file"}},
       [arguments] { return serve(*arguments); }}};
  return command;
}

}  // namespace canopy::cli
