// The process in which a node runs a plug-in's kinds.
#include "cli/command.h"
#include "orchestrator/node/worker/serve.h"
#include "tasks/plugin_loader.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    fmt::print(stderr, "usage: canopy-worker PLUGIN\nA node starts this for each of its `plugins:`.\n");
    return canopy::cli::kBadInput;
  }
  const auto kinds = canopy::load_plugin(argv[1]);
  return kinds ? canopy::serve_worker(*kinds) : canopy::refuse_to_serve(kinds.error());
}
