#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "orchestrator/client/callback_thread.h"
#include "orchestrator/client/client.h"
#include "orchestrator/client/connection.h"
#include "orchestrator/client/frame_gaps.h"
#include "orchestrator/wire/poller.h"

namespace canopy::client {

// A request and its reply.
struct Exchange {
  std::uint64_t tag = 0;
  std::optional<Instant> release;  // of a run; absent for a question
  std::optional<Duration> deadline;
  std::optional<RunId> attached;  // the run that a question waits for
  ByteCount bytes = 0;
  std::size_t tasks = 0;
  ReportCallback done;
  std::optional<Message> reply;  // set once, under the session's lock

  Result<RunReport> report() const;
  Error error() const;  // for a reply that is not the one asked for
};

// Pairs replies with requests. A thread that waits for one reads the socket itself; while none does, a
// thread of the session's reads it, so that a report's arrival is timed truly. Thread-safe.
class Session : public std::enable_shared_from_this<Session> {
 public:
  // Returns once the node has answered. Throws.
  static std::shared_ptr<Session> open(const std::string& node, const ClientOptions& options);
  Session(const std::string& node, const ClientOptions& options);
  // Must be called. Only the first call waits for callbacks.
  void close();

  // Waits for room, fills in the request's tag and release, and sends it.
  Result<> start(const std::shared_ptr<Exchange>& exchange, Envelope&& request);
  // Returns whether the reply has come.
  bool await(const Exchange& exchange, Instant until);
  // Returns false if the reply has come.
  bool on_end(Exchange& exchange, ReportCallback done);
  void cancel(const Exchange& exchange);
  void cancel_all();
  Result<> watch(FrameCallback frame, EventCallback event);
  std::vector<KindTraits> kinds();

 private:
  using Lock = std::unique_lock<std::mutex>;

  template <class Condition>
  bool read_until(Lock& lock, Instant until, Condition done);
  void read_once(Lock& lock, Instant until);
  void read_in_background();
  void read(wire::Sources ready);
  void take(Result<Envelope>&& arrival);
  void flush();
  void announce();
  void check_silence();
  Result<> send(Envelope&& envelope);
  bool has_room() const;

  void on(Welcome&& welcome);
  void on(FrameReport&& frame);
  void on(StreamEvent&& event);
  bool watcher_keeps_up();
  void pass_on(FrameReport&& frame);
  void on(std::uint64_t tag, Message&& reply);
  void complete(const std::shared_ptr<Exchange>& exchange, Message&& reply);
  void call_back(ByteCount bytes, std::function<void()> callback);
  void fail(const std::string& reason);

  const std::string node_;
  const ClientOptions options_;
  // Added first, the waiter's poller keeps the socket's signal from waking the background thread too.
  wire::Poller waiter_poller_;
  wire::Poller background_poller_;
  std::thread background_;

  std::mutex mutex_;  // for all that follows
  std::optional<Connection> connection_;
  std::optional<std::string> failure_;
  bool closed_ = false;
  bool has_reader_ = false;  // a waiter sleeps on waiter_poller_; the others on changed_
  std::condition_variable changed_;
  Instant background_wakes_at_;

  std::uint64_t last_tag_ = 0;
  std::unordered_map<std::uint64_t, std::shared_ptr<Exchange>> outstanding_;
  ByteCount outstanding_bytes_ = 0;
  std::vector<KindTraits> kinds_;
  // By the last Welcomes: the least that the node's clock is ahead of ours.
  std::deque<Duration> clock_leads_;
  Duration usual_reply_time_{};  // from the node's end of a run to ours
  Instant next_check_;
  int silent_checks_ = 0;

  std::shared_ptr<const FrameCallback> watcher_;
  std::shared_ptr<const EventCallback> event_watcher_;
  FrameGaps gaps_;
  CallbackThread callbacks_;
  std::size_t waiting_callbacks_ = 0;
  ByteCount waiting_callback_bytes_ = 0;
};

// Sends a question and waits for its answer.
template <class Reply, class Request>
Result<Reply> ask(Session& session, Request request) {
  const auto exchange = std::make_shared<Exchange>();
  if (const Result<> sent = session.start(exchange, {std::move(request)}); !sent) return sent.error();
  session.await(*exchange, wire::kNever);
  if (auto* reply = std::get_if<Reply>(&*exchange->reply)) return std::move(*reply);
  return exchange->error();
}

}  // namespace canopy::client
