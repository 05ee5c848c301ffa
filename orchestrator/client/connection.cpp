#include "orchestrator/client/connection.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "orchestrator/wire/home.h"

namespace canopy::client {
namespace {

std::string not_running(const std::string& node) {
  std::set<std::string> others;
  std::error_code absent;
  for (const std::filesystem::path& folder :
       std::filesystem::directory_iterator(wire::node_folder(node).parent_path(), absent)) {
    const std::string name = folder.filename().string();
    if (name != node && wire::LocalSocket::is_served(name)) others.insert(name);
  }
  const std::string hint = others.empty() ? "start it with `canopy up` or `canopy node`"
                                          : fmt::format("those running are {}", fmt::join(others, ", "));
  return fmt::format("cannot reach '{}': no node of that name is running under {}; {}", node,
                     canopy_home().string(), hint);
}

}  // namespace

Connection::Connection(const std::string& node, const std::string& token) : node_(node) {
  // The client's own limit on outstanding runs bounds the queue.
  constexpr int kUnlimitedQueue = 0;
  if (!token.empty()) accept_client_invitation(node, token).value();
  if (token.empty() && wire::LocalSocket::is_served(node)) {
    local_socket_.emplace(node);
    dialer_.emplace(context_, local_socket_->address(), nullptr, wire::new_routing_id(), kUnlimitedQueue);
    return;
  }
  const std::optional<Credentials> credentials = client_credentials(node).value();
  if (!credentials) throw Error(not_running(node));
  place_ = " at " + credentials->address;
  dialer_.emplace(context_, credentials->address, &*credentials, wire::new_routing_id(), kUnlimitedQueue);
}

Result<> Connection::send(Envelope&& envelope, std::size_t expected) {
  // On a copy, as the node never sees a submission that cannot be encoded.
  std::optional<wire::KeptInputs> kept;
  auto* submit = std::get_if<Submit>(&envelope.message);
  if (submit != nullptr && std::ranges::any_of(submit->inputs, wire::KeptInputs::may_keep))
    kept.emplace(kept_).leave_out(submit->inputs);
  const Result<wire::Encoded> encoded = encoder_.encode(envelope);
  if (!encoded) return encoded.error();
  if (kept) kept_ = *std::move(kept);
  const Instant time = wire::now();
  if (bundler_.hold(*encoded, expected, time)) return due() > time ? Result<>() : flush();
  if (Result<> flushed = flush(); !flushed) return flushed;
  return post(*encoded);
}

Result<> Connection::flush() {
  const std::optional<wire::Encoded> bundle = bundler_.take();
  return bundle ? post(*bundle) : Result<>();
}

Result<> Connection::post(const wire::Encoded& encoded) {
  wire::Parcel parcel = wire::pack(encoded);
  if (wire::send_parcel(dialer_->socket(), {}, parcel) == wire::Sent::yes) return {};
  dialer_->update();
  return Error(ending().value_or(fmt::format("the connection to '{}' is broken", node_)));
}

std::optional<std::string> Connection::ending() const {
  using enum wire::Dialer::State;
  const wire::Dialer::State state = dialer_->state();
  if (!dialer_->ended()) return std::nullopt;
  if (state == disconnected)
    return fmt::format("lost the connection to '{}'{}: the node has stopped, or the link is down", node_,
                       place_);
  if (is_local()) return not_running(node_);
  if (state == absent) return fmt::format("cannot reach '{}': nothing answers{}", node_, place_);
  return fmt::format(
      "'{}'{} {}: get a new token with `canopy invite --client` there", node_, place_,
      state == unlisted ? "does not list this client's key" : "does not have the key that its token names");
}

}  // namespace canopy::client
