#include "hwgraph/policy_spec.h"

#include "base/yaml_values.h"

namespace canopy {
namespace {

constexpr Duration kShortestInterval = std::chrono::milliseconds(200);
constexpr Duration kLongestInterval = std::chrono::hours(24);

std::string read_name(const Yaml& value) {
  const std::vector<std::string_view> known = {"default", "random",    "gosh",  "gosh-star",
                                               "gobi",    "gobi-star", "hgobi", "hgobi-star",
                                               "sgobi",   "sgobi-star"};
  return std::string(known[read_choice(value, "policy", known)]);
}

}  // namespace

std::vector<std::string> read_command(const Yaml& list) {
  std::vector<std::string> argv = list.texts();
  if (argv.empty() || argv.front().empty()) list.fail("a command needs a program");
  if (!list.is_list() && argv.front().find(' ') != std::string::npos) {
    list.fail("no shell splits a command: write it as a list, such as [gzip, -9]");
  }
  if (argv.front().find('/') != std::string::npos) argv.front() = list.items().front().path();
  return argv;
}

PolicySpec read_policy(const Yaml& value) {
  if (!value.is_map()) return {read_name(value)};
  value.allow_keys({"name", "interval", "model", "sleep"});
  PolicySpec policy;
  if (const auto name = value.find("name")) policy.name = read_name(*name);
  if (const auto interval = value.find("interval")) {
    policy.interval = interval->duration();
    if (policy.interval < kShortestInterval || policy.interval > kLongestInterval)
      interval->fail("a policy's interval is from 200ms to 24h");
  }
  if (const auto model = value.find("model")) {
    if (!is_learned(policy)) model->fail(fmt::format("the policy '{}' has no model", policy.name));
    policy.model = model->path();
  }
  if (const auto sleep = value.find("sleep")) {
    if (policy.name != "default") sleep->fail("only the policy 'default' puts children to sleep");
    for (const auto& [child, commands] : sleep->entries()) {
      commands.unwrap(check_node_name(child));
      commands.allow_keys({"sleep", "wake"});
      policy.sleep[child] = {read_command(commands.at("sleep")), read_command(commands.at("wake"))};
    }
  }
  return policy;
}

}  // namespace canopy
