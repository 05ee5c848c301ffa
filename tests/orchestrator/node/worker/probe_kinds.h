#pragma once

#include "tasks/kind.h"

namespace canopy::test {

// Kinds that report what they see or misbehave, the same on a thread and in probe_worker.
KindCatalog probe_kinds();

}  // namespace canopy::test
