#include "orchestrator/wire/token.h"

#include <sodium.h>

#include <algorithm>
#include <cctype>

namespace canopy::wire {
namespace {

constexpr std::string_view kPrefix = "canopy1_";
constexpr int kAlphabet = sodium_base64_VARIANT_URLSAFE_NO_PADDING;
constexpr std::size_t kChecksumSize = 4;

std::string checksum(std::string_view content) {
  const Digest digest = Value(std::string(content)).digest();
  return {digest.begin(), digest.begin() + kChecksumSize};
}

}  // namespace

// The content is two keys, a letter for the role, three texts that each end in a zero, and the checksum.
std::string write_token(const Invitation& invitation) {
  std::string content(invitation.node_key.begin(), invitation.node_key.end());
  content.append(invitation.guest_secret.begin(), invitation.guest_secret.end());
  content += invitation.guest.role == PeerRole::child ? 'n' : 'c';
  for (const std::string& text : {invitation.node, invitation.address, invitation.guest.name}) {
    content += text + '\0';
  }
  content += checksum(content);

  std::string letters(sodium_base64_encoded_len(content.size(), kAlphabet), '\0');
  sodium_bin2base64(letters.data(), letters.size(), reinterpret_cast<const unsigned char*>(content.data()),
                    content.size(), kAlphabet);
  letters.pop_back();
  return std::string(kPrefix) + letters;
}

Result<Invitation> read_token(std::string_view token) {
  std::string letters(token);
  std::erase_if(letters, [](unsigned char letter) { return std::isspace(letter) != 0; });
  if (!letters.starts_with(kPrefix)) {
    return Error("this is not a token from `canopy invite`: those start with {}", kPrefix);
  }
  letters.erase(0, kPrefix.size());

  const Error damaged("the token is damaged or cut short; copy all of it");
  std::string content(letters.size(), '\0');
  std::size_t size = 0;
  if (sodium_base642bin(reinterpret_cast<unsigned char*>(content.data()), content.size(), letters.data(),
                        letters.size(), nullptr, &size, nullptr, kAlphabet) != 0 ||
      size <= 2 * sizeof(Key) + kChecksumSize) {
    return damaged;
  }
  std::string_view rest(content.data(), size - kChecksumSize);
  if (content.substr(rest.size(), kChecksumSize) != checksum(rest)) return damaged;

  Invitation invitation;
  for (Key* key : {&invitation.node_key, &invitation.guest_secret}) {
    std::copy_n(rest.begin(), key->size(), key->begin());
    rest.remove_prefix(key->size());
  }
  invitation.guest.role = rest.front() == 'n' ? PeerRole::child : PeerRole::client;
  rest.remove_prefix(1);
  for (std::string* text : {&invitation.node, &invitation.address, &invitation.guest.name}) {
    const std::size_t end = rest.find('\0');
    if (end == std::string_view::npos) return damaged;
    *text = rest.substr(0, end);
    rest.remove_prefix(end + 1);
  }
  return invitation;
}

}  // namespace canopy::wire
