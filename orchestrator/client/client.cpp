#include "orchestrator/client/client.h"

#include "orchestrator/client/digest_cache.h"
#include "orchestrator/client/session.h"
#include "tasks/builtin.h"

namespace canopy {
namespace {

using client::ask;
using client::Exchange;

Result<CalibrationState> ask_calibration(client::Session& session, const Calibrate& request) {
  return attempt([&] { return ask<CalibrateReply>(session, request).value().state; });
}

Result<StreamHistory> ask_versions(client::Session& session, const VersionsRequest& request) {
  return attempt([&] { return ask<VersionsReply>(session, request).value().history; });
}

Result<DrainState> ask_drain(client::Session& session, Drain::Step step, std::vector<std::string>&& pus) {
  return attempt([&] { return ask<DrainReply>(session, Drain{0, step, std::move(pus)}).value().state; });
}

}  // namespace

Ticket::Ticket(std::shared_ptr<client::Session> session, std::shared_ptr<Exchange> exchange)
    : session_(std::move(session)), exchange_(std::move(exchange)) {}

Result<RunReport> Ticket::wait() const {
  session_->await(*exchange_, wire::kNever);
  return exchange_->report();
}

std::optional<Result<RunReport>> Ticket::wait_for(Duration time) const {
  if (!session_->await(*exchange_, wire::now() + std::min(time, kForever))) return std::nullopt;
  return exchange_->report();
}

void Ticket::cancel() const { session_->cancel(*exchange_); }

bool Ticket::on_end(ReportCallback done) const { return session_->on_end(*exchange_, std::move(done)); }

Client::Client(std::shared_ptr<client::Session> session)
    : session_(std::move(session)), digests_(std::make_unique<client::DigestCache>()) {}

Client::Client(Client&&) noexcept = default;

Client::~Client() {
  if (session_) close();
}

void Client::close() { session_->close(); }

Result<Client> Client::connect(const std::string& node, const ClientOptions& options) {
  return attempt([&] { return Client(client::Session::open(node, options)); });
}

KindCatalog Client::kinds() const {
  KindCatalog catalog = builtin_kinds();
  for (const KindTraits& traits : session_->kinds()) catalog.add_remote(traits);
  return catalog;
}

Result<> Client::prepare(const Graph& graph, std::vector<NamedValue> inputs) {
  Result<std::vector<Value>> values = bind_inputs(graph, std::move(inputs));
  if (!values) return values.error();
  digests_->name(graph, *values, client::DigestCache::Use::lasting);
  return {};
}

Result<Ticket> Client::submit(std::shared_ptr<const Graph> graph, std::vector<NamedValue> inputs,
                              SubmitOptions options) {
  if (!graph) return Error("there is no graph to submit");
  auto exchange = std::make_shared<Exchange>();
  exchange->release = options.release ? *options.release : wire::now();
  exchange->deadline = graph->deadline;
  exchange->done = std::move(options.done);

  Result<std::vector<Value>> values = bind_inputs(*graph, std::move(inputs));
  if (!values) return values.error();
  digests_->name(*graph, *values, client::DigestCache::Use::unknown);
  for (const Value& value : *values) exchange->bytes += value.size();

  if (options.release) std::this_thread::sleep_until(*options.release);
  const Result<> sent =
      session_->start(exchange, {Submit{0, std::move(graph), std::move(*values), {}, options.timed}});
  if (!sent) return sent.error();
  return Ticket(session_, std::move(exchange));
}

Result<Ticket> Client::retrain(const std::string& stream, bool with_model) {
  auto exchange = std::make_shared<Exchange>();
  exchange->release = wire::now();
  if (const Result<> sent = session_->start(exchange, {Retrain{0, stream, with_model}}); !sent)
    return sent.error();
  return Ticket(session_, std::move(exchange));
}

Result<StreamHistory> Client::versions(const std::string& stream) {
  return ask_versions(*session_, {0, stream});
}

Result<StreamHistory> Client::use_version(const std::string& stream, std::uint32_t version) {
  return ask_versions(*session_, {0, stream, version});
}

void Client::cancel_all() { session_->cancel_all(); }

Result<std::vector<NodeStatus>> Client::status() {
  Result<StatusReply> reply = ask<StatusReply>(*session_, StatusRequest{});
  if (!reply) return reply.error();
  return std::move(reply->nodes);
}

Result<Observation> Client::observe(std::uint64_t observer, bool with_hardware) {
  Result<StatusReply> reply = ask<StatusReply>(*session_, StatusRequest{0, true, observer, with_hardware});
  if (!reply) return reply.error();
  return Observation{std::move(reply->nodes), std::move(reply->activities)};
}

Result<Explanation> Client::explain(std::optional<RunId> run) {
  Result<ExplainReply> reply = ask<ExplainReply>(*session_, ExplainRequest{0, run});
  if (!reply) return reply.error();
  return std::move(reply->explanation);
}

Result<CalibrationState> Client::calibrate(Duration limit, bool force) {
  return ask_calibration(*session_, {0, Calibrate::Step::start, limit, force});
}

Result<CalibrationState> Client::calibration_state() { return ask_calibration(*session_, {}); }

Result<CalibrationState> Client::stop_calibration() {
  return ask_calibration(*session_, {0, Calibrate::Step::stop});
}

Result<std::string> Client::export_profiles() {
  return attempt(
      [&] { return std::string(ask<ProfilesReply>(*session_, ProfilesRequest{}).value().exported.text()); });
}

Result<std::vector<Adoption>> Client::import_profiles(std::string exported) {
  return attempt([&] {
    return ask<ProfilesReply>(*session_, ProfilesRequest{0, Value(std::move(exported))}).value().adoptions;
  });
}

Result<DrainState> Client::drain(std::vector<std::string> pus) {
  return ask_drain(*session_, Drain::Step::begin, std::move(pus));
}

Result<DrainState> Client::resume(std::vector<std::string> pus) {
  return ask_drain(*session_, Drain::Step::resume, std::move(pus));
}

Result<DrainState> Client::drain_state(std::vector<std::string> pus) {
  return ask_drain(*session_, Drain::Step::ask, std::move(pus));
}

Result<Reloaded> Client::reload() {
  return attempt([&] { return ask<ReloadReply>(*session_, Reload{}).value().reloaded; });
}

Result<> Client::watch(FrameCallback frame, EventCallback event) {
  return session_->watch(std::move(frame), std::move(event));
}

}  // namespace canopy
