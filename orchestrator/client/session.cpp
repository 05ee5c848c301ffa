#include "orchestrator/client/session.h"

#include <algorithm>
#include <map>

namespace canopy::client {
namespace {

using wire::now;

constexpr wire::Sources kMessages = 1, kEvents = 2;
constexpr std::size_t kBatch = 256;
// With this many replies outstanding, the caller is not one who waits for each.
constexpr std::size_t kManyOutstanding = 8;
constexpr Duration kLongestGreeting = std::chrono::seconds(5);
// Silence is counted in checks, not by the clock, so that a pause of this process is not blamed on the node.
constexpr int kChecksOfPatience = 10;
constexpr Duration kBetweenInterruptions = std::chrono::milliseconds(50);
// What a slow or crowded machine still manages
constexpr std::size_t kTasksASecond = 10'000;
constexpr ByteCount kBytesASecond = 10'000'000;
constexpr std::size_t kWelcomesKept = 8;
constexpr std::size_t kMostWaitingFrames = 100'000;
constexpr ByteCount kMostWaitingFrameBytes = 1ULL << 30;

ByteCount size_of(const RunReport& report) {
  ByteCount size = 0;
  for (const NamedValue& output : report.outputs) size += output.value.size();
  return size;
}

// The node's own figure ends when it sends the report; the user's ends here.
void time_arrival(const Exchange& exchange, RunReport& report, Duration& usual_reply_time) {
  const Duration at_the_node = std::exchange(report.latency, now() - *exchange.release);
  if (report.predicted) {
    *report.predicted += usual_reply_time;
    // Equal steps up and down settle at the median.
    const Duration step = usual_reply_time / 16 + std::chrono::microseconds(4);
    usual_reply_time +=
        report.latency - at_the_node > usual_reply_time ? step : -std::min(step, usual_reply_time);
  }
  if (report.outcome != Outcome::ok || !exchange.deadline || report.latency <= *exchange.deadline) return;
  report.outcome = Outcome::late;
  report.reason = fmt::format("the result reached the client after {}, past the deadline of {}",
                              format_duration(report.latency), format_duration(*exchange.deadline));
}

}  // namespace

Result<RunReport> Exchange::report() const {
  if (const auto* answer = std::get_if<Report>(&*reply)) return answer->report;
  return error();
}

Error Exchange::error() const {
  const auto* refusal = std::get_if<RequestError>(&*reply);
  return Error(refusal != nullptr ? refusal->cause : "the node's reply does not fit the request");
}

Session::Session(const std::string& node, const ClientOptions& options)
    : node_(node), options_(options), connection_(std::in_place, node, options.token) {
  for (wire::Poller* poller : {&waiter_poller_, &background_poller_}) {
    poller->add(connection_->dialer().message_descriptor(), kMessages);
    poller->add(connection_->dialer().event_descriptor(), kEvents);
  }
}

std::shared_ptr<Session> Session::open(const std::string& node, const ClientOptions& options) {
  auto session = std::make_shared<Session>(node, options);
  Lock lock(session->mutex_);
  session->send({Hello{}}).value();
  session->read(kMessages | kEvents);
  const Duration limit = std::min(options.patience, kLongestGreeting);
  const auto answered = [&] { return session->failure_ || !session->clock_leads_.empty(); };
  if (!session->read_until(lock, now() + limit, answered)) {
    throw Error("cannot reach '{}': it did not answer within {}", node, format_duration(limit));
  }
  if (session->failure_) throw Error(*session->failure_);
  session->background_ = wire::start_service_thread([raw = session.get()] { raw->read_in_background(); });
  return session;
}

void Session::close() {
  {
    const Lock lock(mutex_);
    if (std::exchange(closed_, true)) return;
    watcher_.reset();
    flush();
    fail("the client was closed");
  }
  background_.join();
  callbacks_.finish();
}

Result<> Session::start(const std::shared_ptr<Exchange>& exchange, Envelope&& request) {
  Lock lock(mutex_);
  if (exchange->release) read_until(lock, wire::kNever, [&] { return failure_ || has_room(); });
  if (failure_) return Error(*failure_);
  exchange->tag = ++last_tag_;
  std::visit(
      [&](auto& message) {
        if constexpr (requires { message.tag; }) message.tag = exchange->tag;
      },
      request.message);
  if (auto* submit = std::get_if<Submit>(&request.message)) {
    exchange->tasks = submit->graph->tasks.size();
    // An early guess at a remote node's clock costs a run some of its time, but never makes it late.
    submit->release = exchange->release.value_or(submit->release) +
                      (connection_->is_local() ? Duration::zero() : std::ranges::max(clock_leads_));
  }
  const std::size_t expected = outstanding_.size() >= kManyOutstanding ? outstanding_.size() : 0;
  Result<> sent = connection_->send(std::move(request), expected);
  if (sent) {
    outstanding_.emplace(exchange->tag, exchange);
    outstanding_bytes_ += exchange->bytes;
  }
  if (const Instant due = connection_->due(); due == wire::kNever) {
    read(kMessages);
  } else if (due < background_wakes_at_) {
    background_wakes_at_ = due;
    background_poller_.wake();
  }
  return sent;
}

bool Session::await(const Exchange& exchange, Instant until) {
  Lock lock(mutex_);
  return read_until(lock, until, [&] { return exchange.reply.has_value(); });
}

bool Session::on_end(Exchange& exchange, ReportCallback done) {
  const Lock lock(mutex_);
  if (exchange.reply) return false;
  exchange.done = std::move(done);
  return true;
}

void Session::cancel(const Exchange& exchange) {
  const Lock lock(mutex_);
  // If it cannot be sent, the connection has ended, and with it the run.
  if (exchange.reply) return;
  // The answer under the new tag is dropped, and the ticket gets its own.
  static_cast<void>(exchange.attached ? send({Attach{++last_tag_, *exchange.attached, true}})
                                      : send({Cancel{exchange.tag}}));
}

void Session::cancel_all() {
  const Lock lock(mutex_);
  std::vector<std::uint64_t> runs;
  for (const auto& [tag, exchange] : outstanding_) {
    if (exchange->release) runs.push_back(tag);
  }
  // The newest first, so that none starts in the place that an older one frees.
  std::ranges::sort(runs, std::greater());
  for (const std::uint64_t tag : runs) static_cast<void>(connection_->send({Cancel{tag}}));
  read(kMessages);
}

Result<> Session::watch(FrameCallback frame, EventCallback event) {
  const Lock lock(mutex_);
  if (watcher_) return Error("this client is watching already");
  if (failure_) return Error(*failure_);
  watcher_ = std::make_shared<const FrameCallback>(std::move(frame));
  if (event) event_watcher_ = std::make_shared<const EventCallback>(std::move(event));
  // A failure now reaches the watcher.
  static_cast<void>(send({Watch{}}));
  return {};
}

std::vector<KindTraits> Session::kinds() {
  const Lock lock(mutex_);
  return kinds_;
}

template <class Condition>
bool Session::read_until(Lock& lock, Instant until, Condition done) {
  Instant interruption = wire::kNever;
  while (!done()) {
    if (!failure_ && connection_->due() != wire::kNever) {
      flush();
      continue;
    }
    if (until != wire::kNever && now() >= until) return false;
    if (options_.while_waiting && interruption == wire::kNever) interruption = now() + kBetweenInterruptions;
    read_once(lock, std::min(until, interruption));
    if (interruption == wire::kNever || now() < interruption) continue;
    lock.unlock();
    options_.while_waiting();
    lock.lock();
    interruption = wire::kNever;
  }
  return true;
}

void Session::read_once(Lock& lock, Instant until) {
  if (has_reader_) {
    changed_.wait_until(lock, std::min(until, now() + kForever));
    return;
  }
  has_reader_ = true;
  lock.unlock();
  const wire::Sources ready = waiter_poller_.wait(until);
  lock.lock();
  has_reader_ = false;
  read(ready);
  changed_.notify_all();  // another must take over the reading
}

void Session::read_in_background() {
  Lock lock(mutex_);
  while (!failure_) {
    background_wakes_at_ = std::min(next_check_, connection_->due());
    const Instant until = background_wakes_at_;
    lock.unlock();
    const wire::Sources ready = background_poller_.wait(until);
    lock.lock();
    read(ready == 0 ? kMessages | kEvents : ready);
    if (!failure_ && now() >= connection_->due()) flush();
    if (now() >= next_check_) check_silence();
  }
}

void Session::read(wire::Sources ready) {
  if (failure_ || ready == 0) return;
  if ((ready & kEvents) != 0) connection_->dialer().update();
  std::size_t count = 0;
  while (count < kBatch && !failure_) {
    std::optional<wire::Parcel> parcel = connection_->receive();
    if (!parcel) break;
    count += wire::unpack_each(std::move(*parcel), nullptr,
                               [this](Result<Envelope>&& arrival) { take(std::move(arrival)); });
  }
  if (count > 0) announce();
  if (failure_) return;
  if (count >= kBatch) return background_poller_.wake();
  if (const auto reason = connection_->ending()) fail(*reason);
}

void Session::take(Result<Envelope>&& arrival) {
  if (failure_) return;
  if (!arrival) return fail(fmt::format("cannot understand '{}': {}", node_, arrival.error().what()));
  silent_checks_ = 0;
  Message& message = arrival->message;
  std::visit(
      [&]<class T>(T& content) {
        if constexpr (std::is_same_v<T, Welcome> || std::is_same_v<T, FrameReport> ||
                      std::is_same_v<T, StreamEvent>) {
          on(std::move(content));
        } else if constexpr (std::is_same_v<T, Credit>) {
          connection_->allow(content.received);
        } else if constexpr (requires { content.tag; }) {
          on(content.tag, std::move(message));
        }
      },
      message);
}

void Session::flush() {
  if (failure_ || connection_->due() == wire::kNever) return;
  const Result<> sent = connection_->flush();
  read(kMessages);
  if (!sent) fail(sent.error().what());
}

void Session::announce() {
  if (has_reader_) waiter_poller_.wake();
  changed_.notify_all();
}

void Session::check_silence() {
  next_check_ = now() + options_.patience / kChecksOfPatience;
  if (++silent_checks_ <= kChecksOfPatience) return;
  // A node takes in a graph in one step, and says nothing else while a report is on its way, which may well
  // be as large as the inputs were.
  std::uint64_t more_seconds = 0;
  for (const auto& [tag, exchange] : outstanding_)
    more_seconds = std::max<std::uint64_t>(more_seconds,
                                           exchange->tasks / kTasksASecond + exchange->bytes / kBytesASecond);
  const Duration silence = options_.patience * (silent_checks_ - 1) / kChecksOfPatience;
  if (silence >= options_.patience + std::chrono::seconds(more_seconds))
    fail(fmt::format("'{}' has been silent for {}", node_, format_duration(silence)));
}

Result<> Session::send(Envelope&& envelope) {
  if (failure_) return Error(*failure_);
  Result<> sent = connection_->send(std::move(envelope));
  read(kMessages);
  return sent;
}

bool Session::has_room() const {
  // A callback that submits cannot wait for those behind it.
  const bool counts_callbacks = !callbacks_.is_this_thread();
  const std::size_t runs = outstanding_.size() + (counts_callbacks ? waiting_callbacks_ : 0);
  const ByteCount bytes = outstanding_bytes_ + (counts_callbacks ? waiting_callback_bytes_ : 0);
  return runs == 0 || (runs < options_.most_outstanding && bytes < options_.most_outstanding_bytes);
}

void Session::on(Welcome&& welcome) {
  kinds_ = std::move(welcome.kinds);
  clock_leads_.push_back(welcome.now - now());
  if (clock_leads_.size() > kWelcomesKept) clock_leads_.pop_front();
}

bool Session::watcher_keeps_up() {
  if (waiting_callbacks_ < kMostWaitingFrames + options_.most_outstanding &&
      waiting_callback_bytes_ < kMostWaitingFrameBytes)
    return true;
  fail("frames come faster than their watcher takes them");
  return false;
}

void Session::on(StreamEvent&& event) {
  if (event.kind == StreamEvent::Kind::started) gaps_.start_again(event.node, event.stream);
  if (watcher_ && event_watcher_ && watcher_keeps_up())
    call_back(0, [watcher = event_watcher_, event = std::move(event)] { (*watcher)(event); });
}

void Session::on(FrameReport&& frame) {
  if (!watcher_ || !watcher_keeps_up()) return;
  if (std::optional<FrameReport> gap = gaps_.before(frame)) pass_on(*std::move(gap));
  pass_on(std::move(frame));
}

void Session::pass_on(FrameReport&& frame) {
  const ByteCount bytes = size_of(frame.report);
  call_back(bytes,
            [watcher = watcher_, result = Result<FrameReport>(std::move(frame))] { (*watcher)(result); });
}

void Session::on(std::uint64_t tag, Message&& reply) {
  if (const auto* refusal = std::get_if<RequestError>(&reply); refusal != nullptr && tag == 0) {
    return fail(fmt::format("'{}' turned this client away: {}", node_, refusal->cause));
  }
  if (const auto entry = outstanding_.extract(tag)) complete(entry.mapped(), std::move(reply));
}

void Session::complete(const std::shared_ptr<Exchange>& exchange, Message&& reply) {
  auto* answer = std::get_if<Report>(&reply);
  if (answer != nullptr && exchange->release) time_arrival(*exchange, answer->report, usual_reply_time_);
  const ByteCount bytes = answer != nullptr ? size_of(answer->report) : 0;
  outstanding_bytes_ -= exchange->bytes;
  exchange->reply = std::move(reply);
  if (exchange->done)
    call_back(bytes, [exchange] { std::exchange(exchange->done, nullptr)(exchange->report()); });
}

void Session::call_back(ByteCount bytes, std::function<void()> callback) {
  ++waiting_callbacks_;
  waiting_callback_bytes_ += bytes;
  callbacks_.post([self = shared_from_this(), bytes, callback = std::move(callback)] {
    callback();
    const Lock lock(self->mutex_);
    --self->waiting_callbacks_;
    self->waiting_callback_bytes_ -= bytes;
    // Woken for each of many, a thread that waits for room would send its requests one by one.
    if (self->waiting_callbacks_ < kBatch || self->waiting_callbacks_ % kBatch == 0) self->announce();
  });
}

void Session::fail(const std::string& reason) {
  if (failure_) return;
  failure_ = reason;
  for (wire::Poller* poller : {&waiter_poller_, &background_poller_}) {
    poller->remove(connection_->dialer().message_descriptor());
    poller->remove(connection_->dialer().event_descriptor());
    poller->wake();
  }
  const std::map in_order(outstanding_.begin(), outstanding_.end());
  outstanding_.clear();
  for (const auto& [tag, exchange] : in_order) {
    complete(exchange, exchange->release ? Message(Report{tag, {0, Outcome::failed, reason}})
                                         : Message(RequestError{tag, reason}));
  }
  if (watcher_) call_back(0, [watcher = watcher_, reason] { (*watcher)(Error(reason)); });
  connection_.reset();
  changed_.notify_all();
}

}  // namespace canopy::client
