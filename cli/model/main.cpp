#include "cli/model/commands.h"

int main(int argc, char** argv) {
  using namespace canopy::cli;
  Command program{"canopy model", "Runs, scores and retrains detectors."};
  program.subcommands = {
      model_check_command(), model_detect_command(), model_eval_command(),    model_fetch_command(),
      model_fit_command(),   model_frames_command(), model_retrain_command(), model_worker_command(),
  };
  return run_program(program, argc, argv);
}
