#include "tasks/builtin.h"

#include "tasks/basic/basic.h"

namespace canopy {

KindCatalog builtin_kinds(const CommandPolicy& commands) {
  KindCatalog kinds;
  kinds.add(noop_kind()).value();
  kinds.add(spin_kind()).value();
  kinds.add(command_kind(commands)).value();
  return kinds;
}

}  // namespace canopy
