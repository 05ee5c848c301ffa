#include "orchestrator/wire/transport.h"

#include <unistd.h>

#include <thread>

#include "orchestrator/wire/address.h"
#include "orchestrator/wire/listener.h"
#include "orchestrator/wire/store.h"
#include "orchestrator/wire/uplink.h"

namespace canopy {
namespace wire {
namespace {

Descriptor claim_name(const std::string& name) {
  // A command that a killed node was just starting holds its lock until it has begun.
  using namespace std::chrono_literals;
  std::optional<Descriptor> lock = claim_node(name);
  for (auto waited = 0ms; !lock && waited < 2s; waited += 20ms) {
    std::this_thread::sleep_for(20ms);
    lock = claim_node(name);
  }
  if (!lock) throw Error("a node named '{}' is already running here ({})", name, node_folder(name).string());
  return std::move(*lock);
}

// What to say in place of a reply that cannot be sent, so that its client does not wait for ever.
std::optional<Message> apology(const Message& message, const std::string& cause) {
  const auto failed = [&](const RunReport& report) {
    return RunReport{report.run, Outcome::failed, "its report cannot be sent: " + cause, report.latency};
  };
  if (const auto* reply = std::get_if<Report>(&message)) return Report{reply->tag, failed(reply->report)};
  if (const auto* reply = std::get_if<StatusReply>(&message)) return RequestError{reply->tag, cause};
  if (const auto* reply = std::get_if<ExplainReply>(&message)) return RequestError{reply->tag, cause};
  if (const auto* frame = std::get_if<FrameReport>(&message)) {
    return FrameReport{frame->node,           frame->stream,   frame->frame, frame->model_version,
                       failed(frame->report), frame->captured, frame->count};
  }
  return std::nullopt;
}

class ZmqTransport final : public Transport {
 public:
  explicit ZmqTransport(const TransportConfig& config)
      : lock_(claim_name(config.name)),
        local_socket_(config.name),
        local_path_(LocalSocket::path(config.name)),
        hub_(config) {
    if (!config.listen.empty()) {
      gatekeeper_.emplace(hub_.context, config.name, [this] { hub_.wake(); });
      // ZeroMQ binds to figures and interfaces, but not to host names.
      remote_.emplace(hub_, Hub::kRemote, as_local_address(config.listen).value_or(config.listen),
                      &*gatekeeper_);
    }
    if (!config.parent_name.empty()) uplink_.emplace(hub_);
    local_.emplace(hub_, Hub::kLocal, local_socket_.address(), nullptr);
  }

  ~ZmqTransport() override {
    unlink(local_path_.c_str());
    const Instant limit = now() + std::chrono::milliseconds(200);
    while (flush_listeners() && now() < limit) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  void send(PeerId peer, const Envelope& envelope) override {
    Listener* listener = listener_of(peer);
    if (listener == nullptr && (peer != kParent || !uplink_)) return;
    Result<Encoded> encoded = hub_.encoder.encode(envelope);
    if (!encoded) {
      const std::string cause = encoded.error().what();
      hub_.warn("cannot send a message: " + cause);
      const std::optional<Message> instead = apology(envelope.message, cause);
      if (instead) encoded = hub_.encoder.encode({*instead, envelope.sender, envelope.route, envelope.trace});
      if (!encoded) return;
    }
    if (listener != nullptr) return listener->send(peer, *encoded);
    uplink_->send(*encoded);
  }

  void receive(const Receiver& receiver) override {
    const Sources ready = hub_.ready();
    hub_.clear_reminder();
    if (uplink_) {
      uplink_->serve(ready, receiver);
    } else {
      hub_.served(Hub::kUplink | Hub::kUplinkEvents, false);
    }
    if (auto withdrawn = gatekeeper_ ? gatekeeper_->take_withdrawn() : std::nullopt)
      remote_->shut_out(*std::move(withdrawn));
    if (!remote_) {
      hub_.served(Hub::kRemote, false);
    } else if ((ready & Hub::kRemote) != 0) {
      remote_->receive(receiver);
    }
    if ((ready & Hub::kLocal) != 0) local_->receive(receiver);
    flush_listeners();
    for (const PeerId peer : hub_.take_closed()) receiver.closed(peer);
  }

  void flush() override { flush_listeners(); }

  void drop(PeerId peer) override {
    if (Listener* listener = listener_of(peer)) listener->drop(peer);
  }

  void change_parent(std::size_t index) override {
    if (uplink_) uplink_->turn_to(index);
  }

  void emulate_link(const LinkSpec& link) override {
    if (uplink_) uplink_->emulate(link);
  }

  void wait(Instant until) override { hub_.wait(until); }
  void wake() override { hub_.wake(); }

  std::optional<std::string> rejection() const override {
    return uplink_ ? uplink_->rejection() : std::nullopt;
  }

 private:
  Listener* listener_of(PeerId peer) {
    if (local_->has(peer)) return &*local_;
    return remote_ && remote_->has(peer) ? &*remote_ : nullptr;
  }

  bool flush_listeners() {
    const bool local_left = local_->flush();
    return (remote_ && remote_->flush()) || local_left;
  }

  // Destroyed from the last: sockets close before the gatekeeper leaves, and the name is freed at the end.
  Descriptor lock_;
  LocalSocket local_socket_;
  std::filesystem::path local_path_;
  Hub hub_;
  std::optional<Gatekeeper> gatekeeper_;
  std::optional<Listener> remote_;
  std::optional<Listener> local_;
  std::optional<Uplink> uplink_;
};

}  // namespace
}  // namespace wire

Result<std::unique_ptr<Transport>> Transport::open(const TransportConfig& config) {
  return attempt(
      [&]() -> std::unique_ptr<Transport> { return std::make_unique<wire::ZmqTransport>(config); });
}

}  // namespace canopy
