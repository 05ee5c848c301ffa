#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "orchestrator/wire/poller.h"
#include "orchestrator/wire/transport.h"
#include "tests/support/support.h"

namespace canopy::test {

// Whether `condition` comes to hold, in a time that is ample on a loaded machine.
inline bool eventually(const std::function<bool()>& condition) {
  const Instant limit = wire::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (wire::now() > limit) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

// Stands for one machine's CANOPY_HOME. Only one is current, so a node that listens must keep its own so.
class Home {
 public:
  Home() { use(); }
  void use() const { setenv("CANOPY_HOME", folder_.path().c_str(), 1); }

 private:
  TempFolder folder_;
};

struct Arrival {
  PeerId peer;
  PeerRole role;
  Envelope envelope;
  Instant time;
};

// A real Transport, driven as a node drives it. It keeps what arrives, and answers by a script.
class ScriptedNode {
 public:
  using Script = std::function<void(Transport&, PeerId, const Message&)>;

  explicit ScriptedNode(TransportConfig config, Script script = {}) : script_(std::move(script)) {
    config.warn = [this](const std::string& text) { warnings_.push_back(text); };
    transport_ = Transport::open(config).value();
    thread_ = std::thread([this] { loop(); });
  }

  ~ScriptedNode() {
    stopping_ = true;
    transport_->wake();
    thread_.join();
  }

  void send(PeerId peer, Message message) {
    const std::lock_guard lock(mutex_);
    transport_->send(peer, {std::move(message)});
  }

  void drop(PeerId peer) {
    const std::lock_guard lock(mutex_);
    transport_->drop(peer);
  }

  template <class T>
  std::vector<Arrival> all() {
    const std::lock_guard lock(mutex_);
    std::vector<Arrival> found;
    for (const Arrival& arrival : arrivals_) {
      if (std::holds_alternative<T>(arrival.envelope.message)) found.push_back(arrival);
    }
    return found;
  }

  // Waits for the message of that type and position.
  template <class T>
  Arrival arrival(std::size_t index = 0) {
    if (!eventually([&] { return all<T>().size() > index; })) throw Error("the message never came");
    return all<T>()[index];
  }

  template <class T>
  T message(std::size_t index = 0) {
    return std::get<T>(arrival<T>(index).envelope.message);
  }

  std::vector<PeerId> closed() {
    return locked([&] { return closed_; });
  }
  std::vector<std::string> warnings() {
    return locked([&] { return warnings_; });
  }
  std::optional<std::string> rejection() {
    return locked([&] { return transport_->rejection(); });
  }
  std::size_t wakeups() {
    return locked([&] { return wakeups_; });
  }

 private:
  template <class Read>
  std::invoke_result_t<Read> locked(Read read) {
    const std::lock_guard lock(mutex_);
    return read();
  }

  void loop() {
    const Transport::Receiver receiver{[this](PeerId peer, PeerRole role, Envelope&& envelope) {
                                         arrivals_.push_back({peer, role, std::move(envelope), wire::now()});
                                         if (script_)
                                           script_(*transport_, peer, arrivals_.back().envelope.message);
                                       },
                                       [this](PeerId peer) { closed_.push_back(peer); }};
    while (!stopping_) {
      // With no timeout, a lost signal hangs the test instead of only slowing it.
      transport_->wait(wire::kNever);
      const std::lock_guard lock(mutex_);
      ++wakeups_;
      transport_->receive(receiver);
    }
  }

  Script script_;
  std::mutex mutex_;
  std::vector<Arrival> arrivals_;
  std::vector<PeerId> closed_;
  std::vector<std::string> warnings_;
  std::size_t wakeups_ = 0;
  std::unique_ptr<Transport> transport_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace canopy::test
