#include "cli/commands.h"
#include "cli/handover.h"

int main(int argc, char** argv) {
  using namespace canopy::cli;
  if (argc > 1 && is_separate_command(argv[1])) return hand_over(argv + 1);
  Command program{"canopy", "Runs task graphs with deadlines on a tree of machines."};
  program.subcommands = {
      hw_command(),      node_command(),     predict_command(),   sim_command(),      plan_command(),
      check_command(),   up_command(),       invite_command(),    keys_command(),     revoke_command(),
      drain_command(),   reload_command(),   submit_command(),    wait_command(),     cancel_command(),
      logs_command(),    runs_command(),     status_command(),    watch_command(),    explain_command(),
      retrain_command(), versions_command(), calibrate_command(), profiles_command(), policy_command(),
  };
  for (Command& command : separate_commands()) program.subcommands.push_back(std::move(command));
  program.subcommands.push_back(schema_command());
  program.subcommands.push_back(completion_command());
  return run_program(program, argc, argv);
}
