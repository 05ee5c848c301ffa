#pragma once

#include <optional>
#include <string>
#include <thread>
#include <zmq.hpp>

#include "orchestrator/wire/keys.h"

namespace canopy::wire {

// Answers ZeroMQ's question (ZAP) whether a key may connect. It reads files, so it has a thread of its own.
class Gatekeeper {
 public:
  Gatekeeper(zmq::context_t& context, std::string node);
  // Shuts the context down, which is what ends the thread.
  ~Gatekeeper();

  // Makes `socket` a CURVE server that asks this object. Call it before binding.
  void guard(zmq::socket_t& socket) const;

  // The text that ZeroMQ attaches to every frame of a connection that was let in, and differs for each key.
  // Empty if there is none, which means that nobody checked the key.
  static std::string_view pass_of(zmq::message_t& frame);
  static Guest guest_of(std::string_view pass);

 private:
  void serve();

  zmq::context_t& context_;
  std::string node_;
  KeyPair keys_;
  zmq::socket_t socket_;
  std::thread thread_;
};

}  // namespace canopy::wire
