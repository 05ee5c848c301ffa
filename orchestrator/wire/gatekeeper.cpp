#include "orchestrator/wire/gatekeeper.h"

#include <cstring>
#include <zmq_addon.hpp>

#include "orchestrator/wire/poller.h"

namespace canopy::wire {
namespace {

// A pass is a letter for the role, the key in hexadecimal, and the name.
constexpr char kChild = 'n';
constexpr char kClient = 'c';
constexpr std::size_t kNameStart = 1 + 2 * sizeof(Key);

// The frames of a request, as in ZeroMQ's RFC 27.
enum Frame : std::size_t { kVersion, kRequestId, kMechanism = 5, kKey };

std::string issue_pass(const std::string& node, const std::vector<zmq::message_t>& request) {
  Key key{};
  if (request.size() <= kKey || request[kMechanism].to_string() != "CURVE" ||
      request[kKey].size() != key.size()) {
    return {};
  }
  std::memcpy(key.data(), request[kKey].data(), key.size());
  const auto found = attempt([&] { return find_guest(node, key); });
  if (!found || !*found) return {};
  const Guest& guest = **found;
  return (guest.role == PeerRole::child ? kChild : kClient) + to_hex(key) + guest.name;
}

}  // namespace

Gatekeeper::Gatekeeper(zmq::context_t& context, std::string node)
    : context_(context),
      node_(std::move(node)),
      keys_(node_keys(node_).value()),
      socket_(context, zmq::socket_type::rep) {
  socket_.set(zmq::sockopt::linger, 0);
  socket_.bind("inproc://zeromq.zap.01");
  thread_ = start_service_thread([this] { serve(); });
}

Gatekeeper::~Gatekeeper() {
  context_.shutdown();
  thread_.join();
}

void Gatekeeper::guard(zmq::socket_t& socket) const {
  socket.set(zmq::sockopt::zap_domain, "canopy");
  socket.set(zmq::sockopt::curve_server, true);
  socket.set(zmq::sockopt::curve_secretkey, zmq::buffer(keys_.secret_key));
}

void Gatekeeper::serve() {
  while (true) {
    try {
      std::vector<zmq::message_t> request;
      if (!zmq::recv_multipart(socket_, std::back_inserter(request))) continue;
      const std::string pass = issue_pass(node_, request);
      const std::array reply = {
          zmq::str_buffer("1.0"),
          zmq::const_buffer(request.at(kRequestId).data(), request.at(kRequestId).size()),
          pass.empty() ? zmq::str_buffer("400") : zmq::str_buffer("200"),
          zmq::const_buffer(),
          zmq::buffer(pass),
          zmq::const_buffer()};
      zmq::send_multipart(socket_, reply);
    } catch (const zmq::error_t& error) {
      if (error.num() != EINTR) return;
    }
  }
}

std::string_view Gatekeeper::pass_of(zmq::message_t& frame) {
  const char* text = zmq_msg_gets(frame.handle(), "User-Id");
  const std::string_view pass = text == nullptr ? "" : text;
  return pass.size() > kNameStart ? pass : std::string_view();
}

Guest Gatekeeper::guest_of(std::string_view pass) {
  return {pass.front() == kChild ? PeerRole::child : PeerRole::client, std::string(pass.substr(kNameStart))};
}

}  // namespace canopy::wire
