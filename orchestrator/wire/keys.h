#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "orchestrator/core/messages.h"

// Who may connect to whom. Nodes under one CANOPY_HOME trust each other; all others need an invitation.
namespace canopy {

using Key = std::array<std::uint8_t, 32>;

struct KeyPair {
  Key public_key{};
  Key secret_key{};
};

// Made on first use.
Result<KeyPair> node_keys(const std::string& node);

// One whom a node lets in.
struct Guest {
  PeerRole role = PeerRole::child;  // child or client
  std::string name;
};

// Lists a new key at `node`, in place of any that `guest` had, and returns a token that holds its secret.
Result<std::string> invite(const std::string& node, const std::string& address, const Guest& guest);

// Each stores what the token holds, so that it is needed only once.
Result<> accept_invitation(const std::string& node, const std::string& parent, std::string_view token);
Result<> accept_client_invitation(const std::string& node, std::string_view token);

// Whose key this is, by the files as they are now. Empty if `node` does not let it in.
std::optional<Guest> find_guest(const std::string& node, const Key& key);

// What it takes to dial a node.
struct Credentials {
  std::string address;
  Key node_key{};
  KeyPair own;
};

Result<Credentials> child_credentials(const std::string& node, const std::string& parent,
                                      const std::string& address);
// Empty if no invitation to `node` was accepted here.
Result<std::optional<Credentials>> client_credentials(const std::string& node);

}  // namespace canopy
