#pragma once

#include "cli/command.h"

// `canopy model` is a program of its own, so that `canopy` links no inference library.
namespace canopy::cli {

// Replaces this process by canopy-model, with `arguments` from the word "model" on. Returns only if that
// fails.
int hand_over_to_model_program(char** arguments);

// The entry for the help.
Command model_command();

}  // namespace canopy::cli
