#pragma once

#include <optional>
#include <string>

#include "orchestrator/wire/dialer.h"
#include "orchestrator/wire/store.h"

namespace canopy::client {

// A client's socket to a node, local or remote. For one thread at a time.
class Connection {
 public:
  // Starts to dial. Throws if there is no way to the node.
  Connection(const std::string& node, const std::string& token);

  bool is_local() const { return local_socket_.has_value(); }
  wire::Dialer& dialer() { return *dialer_; }

  // Follow it with receive, since it may consume the signal that input has come.
  Result<> send(const Envelope& envelope);
  std::optional<Result<Envelope>> receive();
  // Why the connection has ended, if the dialer's last update found that it has.
  std::optional<std::string> ending() const;

 private:
  std::string node_;
  std::string place_;
  std::optional<wire::LocalSocket> local_socket_;
  zmq::context_t context_;
  std::optional<wire::Dialer> dialer_;
  wire::Encoder encoder_;
};

}  // namespace canopy::client
