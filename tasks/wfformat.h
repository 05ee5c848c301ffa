#pragma once

#include "base/yaml.h"
#include "tasks/graph_draft.h"

namespace canopy {

// Adds the tasks of a WfFormat workflow, version 1.0 to 1.5, as `spin` tasks. An edge's size is that of the
// parent's files which the child reads. Throws.
void read_workflow(const Yaml& document, GraphDraft& draft);

}  // namespace canopy
