#include "base/files.h"
#include "cli/model/commands.h"
#include "orchestrator/node/worker/serve.h"
#include "tasks/apps/apps.h"
#include "tasks/evolution/kinds/runners.h"
#include "tasks/vision/kinds/runners.h"

namespace canopy::cli {
namespace {

// A node sends them here only for a GPU.
KindCatalog with_classifiers(KindCatalog kinds) {
  for (Kind& kind : mining_kinds(make_engine)) kinds.add(std::move(kind)).value();
  return kinds;
}

}  // namespace

Command model_worker_command() {
  const auto subject = std::make_shared<std::string>();
  return {"worker",
          "Runs the vision kinds; a node starts this by itself",
          {{"--check", subject.get(), "Instead, try out the 'model' or 'source' on standard input"}},
          [subject]() -> int {
            if (subject->empty()) {
              KindCatalog kinds = vision_runners();
              add_evolution_runners(kinds);
              return serve_worker(with_classifiers(std::move(kinds)));
            }
            const Value request(read_file("/dev/stdin", 2 * kLargestValue).value());
            fmt::print("{}\n", answer_check(*subject, request));
            return kAllWell;
          }};
}

}  // namespace canopy::cli
