#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tasks/basic/process.h"

// Addresses of the form tcp://HOST:PORT.
namespace canopy::wire {

// The same address in figures, if it is one of this machine's.
std::optional<std::string> as_local_address(std::string_view address);

// Where this machine dials a socket that listens at `address`: loopback stands for a wildcard.
std::string without_wildcard(std::string address);

// A free loopback port. While this lives, a node can listen on it but the system gives it to nobody else.
class ReservedPort {
 public:
  ReservedPort();  // throws
  const std::string& address() const { return address_; }

 private:
  Descriptor socket_;
  std::string address_;
};

}  // namespace canopy::wire
