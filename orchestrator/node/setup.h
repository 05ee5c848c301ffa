#pragma once

#include <memory>

#include "orchestrator/core/core.h"
#include "orchestrator/node/node.h"
#include "orchestrator/wire/transport.h"

// From a node's options to the pieces that it is made of. Each throws an Error.
namespace canopy {

KindCatalog load_kinds(const NodeOptions& options);
// For a model of the node.
KindCatalog describe_kinds(const NodeSpec& spec);

CoreConfig configure_core(const NodeSpec& spec, const KindCatalog& kinds);
// Without sockets, unless the options ask for them.
std::unique_ptr<Transport> open_transport(const NodeOptions& options, const CoreConfig& core);

}  // namespace canopy
