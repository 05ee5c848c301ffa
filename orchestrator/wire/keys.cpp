#include "orchestrator/wire/keys.h"

#include <sodium.h>

#include "orchestrator/wire/address.h"
#include "orchestrator/wire/home.h"
#include "orchestrator/wire/store.h"
#include "orchestrator/wire/token.h"

namespace canopy {
namespace {

namespace fs = std::filesystem;
using wire::Invitation;

KeyPair pair_of(const Key& secret_key) {
  KeyPair pair{.secret_key = secret_key};
  crypto_scalarmult_base(pair.public_key.data(), secret_key.data());
  return pair;
}

KeyPair new_pair() {
  if (sodium_init() < 0) throw Error("there is no source of randomness for keys");
  KeyPair pair;
  crypto_box_keypair(pair.public_key.data(), pair.secret_key.data());
  return pair;
}

Key read_key(const Yaml& field) {
  const std::string hex = field.text();
  Key key{};
  std::size_t size = 0;
  if (sodium_hex2bin(key.data(), key.size(), hex.data(), hex.size(), nullptr, &size, nullptr) != 0 ||
      size != key.size()) {
    field.fail("a key must be 64 hexadecimal digits");
  }
  return key;
}

fs::path guest_folder(const std::string& node, PeerRole role) {
  return wire::node_folder(node) / (role == PeerRole::child ? "children" : "clients");
}
fs::path key_file(const std::string& node) { return wire::node_folder(node) / "key"; }
fs::path parent_invitation_file(const std::string& node) { return wire::node_folder(node) / "invitation"; }
fs::path client_invitation_file(const std::string& node) {
  return canopy_home() / "remotes" / wire::file_name(node);
}

Invitation read_invitation(std::string_view token, PeerRole role, const std::string& node) {
  Invitation invitation = wire::read_token(token).value();
  if (invitation.guest.role != role) {
    throw Error(role == PeerRole::child
                    ? "the token is for a client, not for a node"
                    : "the token is for a node; `canopy invite --client` makes a client's");
  }
  if (invitation.node != node)
    throw Error("the token is an invitation to '{}', not to '{}'", invitation.node, node);
  return invitation;
}

std::optional<Invitation> stored_invitation(const fs::path& path) {
  const std::optional<Yaml> record = wire::read_record(path);
  if (!record) return std::nullopt;
  const Yaml token = record->at("token");
  return token.unwrap(wire::read_token(token.text()));
}

// The name in the file, if it lists `key`. A damaged file lists nobody, and keeps nobody else out.
std::optional<std::string> owner_of(const Key& key, const fs::path& path) {
  const auto name = attempt([&]() -> std::optional<std::string> {
    const std::optional<Yaml> record = wire::read_record(path);
    if (!record || read_key(record->at("public")) != key) return std::nullopt;
    return record->at("name").text();
  });
  return name ? *name : std::nullopt;
}

}  // namespace

Result<KeyPair> node_keys(const std::string& node) {
  return attempt([&] {
    // A parent and its child may both find the parent's key absent.
    const auto lock = wire::lock_file(wire::node_folder(node) / "key.lock", wire::IfLocked::wait);
    if (const auto record = wire::read_record(key_file(node))) return pair_of(read_key(record->at("secret")));
    const KeyPair pair = new_pair();
    wire::write_record(
        key_file(node),
        {{"name", node}, {"public", to_hex(pair.public_key)}, {"secret", to_hex(pair.secret_key)}});
    return pair;
  });
}

Result<std::string> invite(const std::string& node, const std::string& address, const Guest& guest) {
  return attempt([&] {
    const Key node_key = node_keys(node)->public_key;
    const KeyPair pair = new_pair();
    wire::write_record(guest_folder(node, guest.role) / wire::file_name(guest.name),
                       {{"name", guest.name}, {"public", to_hex(pair.public_key)}});
    return wire::write_token({node, address, guest, node_key, pair.secret_key});
  });
}

Result<> accept_invitation(const std::string& node, const std::string& parent, std::string_view token) {
  return attempt([&] {
    const Invitation invitation = read_invitation(token, PeerRole::child, parent);
    if (invitation.guest.name != node) {
      throw Error("the token is for the node '{}', not for '{}'", invitation.guest.name, node);
    }
    wire::write_record(parent_invitation_file(node), {{"token", wire::write_token(invitation)}});
    if (recorded_address(parent) && node_keys(parent)->public_key != invitation.node_key)
      forget_address(parent);
  });
}

Result<> accept_client_invitation(const std::string& node, std::string_view token) {
  return attempt([&] {
    const Invitation invitation = read_invitation(token, PeerRole::client, node);
    wire::write_record(client_invitation_file(node), {{"token", wire::write_token(invitation)}});
  });
}

std::optional<Guest> find_guest(const std::string& node, const Key& key) {
  std::error_code absent;
  for (const PeerRole role : {PeerRole::child, PeerRole::client}) {
    for (const fs::path& file : fs::directory_iterator(guest_folder(node, role), absent)) {
      if (const auto name = owner_of(key, file)) return Guest{role, *name};
    }
  }
  for (const fs::path& neighbour : fs::directory_iterator(wire::node_folder(node).parent_path(), absent)) {
    if (const auto name = owner_of(key, neighbour / "key")) return Guest{PeerRole::child, *name};
  }
  return std::nullopt;
}

Result<Credentials> child_credentials(const std::string& node, const std::string& parent,
                                      const std::string& address) {
  return attempt([&] {
    // `canopy up` runs the parent here, whatever invitation came from its namesake elsewhere.
    const bool run_by_up = recorded_address(parent) == address;
    const std::optional<Invitation> invitation = stored_invitation(parent_invitation_file(node));
    if (invitation && invitation->node == parent && !run_by_up) {
      return Credentials{address, invitation->node_key, pair_of(invitation->guest_secret)};
    }
    if (!wire::as_local_address(address)) {
      throw Error(
          "'{0}' has no key for its parent '{1}' at {2}: run `canopy invite TOPOLOGY --name {0}` there, and "
          "pass "
          "what it prints with --token",
          node, parent, address);
    }
    return Credentials{address, node_keys(parent)->public_key, node_keys(node).value()};
  });
}

Result<std::optional<Credentials>> client_credentials(const std::string& node) {
  return attempt([&]() -> std::optional<Credentials> {
    const std::optional<Invitation> invitation = stored_invitation(client_invitation_file(node));
    if (!invitation) return std::nullopt;
    return Credentials{invitation->address, invitation->node_key, pair_of(invitation->guest_secret)};
  });
}

}  // namespace canopy
