#pragma once

#include "tasks/value.h"

// A value that will be used once need not be hashed or cached. In place of a digest it carries a random name,
// of a form that no hash will have, so it cannot pass for other content. known_digest() gives that name, and
// digest() still the hash.
namespace canopy {

inline constexpr std::size_t kOneOffZeros = 16;  // with which such a name begins

Digest new_one_off_name();
bool is_one_off(const Digest& name);

}  // namespace canopy
