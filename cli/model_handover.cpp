#include "cli/model_handover.h"

#include <unistd.h>

#include <cstring>

#include "base/files.h"

namespace canopy::cli {

int hand_over_to_model_program(char** arguments) {
  std::string program = program_folder() / "canopy-model";
  arguments[0] = program.data();
  execv(program.c_str(), arguments);
  const char* cause =
      errno == ENOENT ? "it was not built, as that needs ONNX and FFmpeg" : std::strerror(errno);
  fmt::print(stderr, "canopy: cannot start {}: {}\n", program, cause);
  return kBadInput;
}

Command model_command() { return {"model", "Runs, scores and retrains detectors"}; }

}  // namespace canopy::cli
