#pragma once

#include <string>
#include <string_view>

#include "orchestrator/wire/keys.h"

namespace canopy::wire {

struct Invitation {
  std::string node;
  std::string address;
  Guest guest;
  Key node_key{};
  Key guest_secret{};
};

// One word that needs no quoting in a shell, with a checksum against slips in copying it.
std::string write_token(const Invitation& invitation);
// White space is ignored. An error never repeats the token.
Result<Invitation> read_token(std::string_view token);

}  // namespace canopy::wire
