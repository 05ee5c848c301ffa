// The part of Client that deals with runs by their number.
#include "orchestrator/client/client.h"
#include "orchestrator/client/digest_cache.h"
#include "orchestrator/client/session.h"

namespace canopy {

using client::ask;
using client::Exchange;

Result<Receipt> Client::submit_detached(std::shared_ptr<const Graph> graph, std::vector<NamedValue> inputs) {
  return attempt([&]() -> Receipt {
    if (!graph) throw Error("there is no graph to submit");
    Submit request{
        .inputs = bind_inputs(*graph, std::move(inputs)).value(), .release = wire::now(), .detached = true};
    digests_->name(*graph, request.inputs, client::DigestCache::Use::lasting);
    request.graph = std::move(graph);
    const auto exchange = std::make_shared<Exchange>();
    session_->start(exchange, {std::move(request)}).value();
    session_->await(*exchange, wire::kNever);
    if (const auto* accepted = std::get_if<Accepted>(&*exchange->reply)) return {accepted->run};
    RunReport refusal = exchange->report().value();
    return {refusal.run, std::move(refusal)};
  });
}

Result<Ticket> Client::attach(RunId run, ReportCallback done) {
  auto exchange = std::make_shared<Exchange>();
  exchange->attached = run;
  exchange->done = std::move(done);
  if (const Result<> sent = session_->start(exchange, {Attach{0, run}}); !sent) return sent.error();
  return Ticket(session_, std::move(exchange));
}

Result<RunReport> Client::cancel(RunId run) {
  return attempt([&] { return ask<Report>(*session_, Attach{0, run, true}).value().report; });
}

Result<RunLog> Client::logs(RunId run) {
  return attempt([&] { return ask<LogReply>(*session_, LogRequest{0, run}).value().log; });
}

Result<std::vector<DetachedRun>> Client::detached_runs() {
  return attempt([&] { return ask<ListReply>(*session_, ListRequest{}).value().runs; });
}

}  // namespace canopy
