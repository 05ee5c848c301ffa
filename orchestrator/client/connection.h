#pragma once

#include <optional>
#include <string>

#include "orchestrator/wire/bundle.h"
#include "orchestrator/wire/dialer.h"
#include "orchestrator/wire/kept_inputs.h"
#include "orchestrator/wire/store.h"

namespace canopy::client {

// A client's socket to a node, local or remote. For one thread at a time.
class Connection {
 public:
  // Starts to dial. Throws if there is no way to the node.
  Connection(const std::string& node, const std::string& token);

  bool is_local() const { return local_socket_.has_value(); }
  wire::Dialer& dialer() { return *dialer_; }

  // In a burst, and if more are `expected`, the message is held back until flush or a later one.
  // Unless it was, follow either call with receive, since it may consume the signal that input has come.
  Result<> send(Envelope&& envelope, std::size_t expected = 0);
  Result<> flush();
  // When to flush; kNever if nothing is held back.
  Instant due() const { return bundler_.due(); }
  // The node will keep this many bytes of inputs.
  void allow(ByteCount bytes) { kept_.allow(bytes); }
  std::optional<wire::Parcel> receive() { return wire::receive_parcel(dialer_->socket()); }
  // Why the connection has ended, if the dialer's last update found that it has.
  std::optional<std::string> ending() const;

 private:
  Result<> post(const wire::Encoded& encoded);

  std::string node_;
  std::string place_;
  std::optional<wire::LocalSocket> local_socket_;
  zmq::context_t context_;
  std::optional<wire::Dialer> dialer_;
  wire::Encoder encoder_;
  wire::KeptInputs kept_;
  wire::Bundler bundler_;
};

}  // namespace canopy::client
