#pragma once

#include "tasks/kind.h"

namespace canopy {

// The body of a worker program: runs the jobs that the node which started it sends, on the calling thread,
// until that node lets it go. Kinds need `make_runner`. Returns the exit status.
int serve_worker(const KindCatalog& kinds);

// For a worker program that cannot serve: passes the reason to its node. Returns the exit status.
int refuse_to_serve(const Error& reason);

}  // namespace canopy
