#include "cli/commands.h"

int main(int argc, char** argv) {
  using namespace canopy::cli;
  Command program{"canopy", "Runs task graphs with deadlines on a tree of machines."};
  program.subcommands.push_back(hw_command());
  return run_program(program, argc, argv);
}
