#include "orchestrator/core/clients.h"

#include <algorithm>

#include "orchestrator/core/privacy.h"

namespace canopy {
namespace {

// Frame reports travel up the tree as control messages.
constexpr ByteCount kLargestReportedOutput = 65'536;

// Cancelling gets no answer of its own, and is never refused: it lightens the load.
std::optional<std::uint64_t> tag_to_answer(const Message& request) {
  return std::visit(
      []<class Request>(const Request& content) -> std::optional<std::uint64_t> {
        if constexpr (requires { content.tag; } && !std::is_same_v<Request, Cancel>) return content.tag;
        return std::nullopt;
      },
      request);
}

}  // namespace

template <class Start>
void Clients::start_run(PeerId id, std::uint64_t tag, Start&& start) {
  Client& client = clients_[id];
  if (client.runs.contains(tag)) {
    context_.send(id, RequestError{tag, "that tag is in use"});
    return;
  }
  RunRequest request{.id = client.runs[tag] = runs_.new_id()};
  request.reply = [this, id, tag](RunReport&& report) {
    tell_attached(report);
    const auto requester = clients_.find(id);
    if (requester == clients_.end()) return;
    requester->second.runs.erase(tag);
    context_.send(id, Report{tag, std::move(report)});
  };
  if (const Result<> started = start(std::move(request)); !started) {
    client.runs.erase(tag);
    context_.send(id, RequestError{tag, started.error().what()});
  }
}

// A submission that is refused here never becomes a run, so that a flood costs as little as it can.
bool Clients::refuse_past_limit(PeerId id, const Message& request) {
  const std::optional<std::uint64_t> tag = tag_to_answer(request);
  if (!tag) return false;
  const Limits& limits = context_.config.limits;
  const auto* submit = std::get_if<Submit>(&request);
  std::optional<std::string> passed;
  if (id != kOwnProgram && !clients_[id].requests.admits(context_.now, limits.client_rate)) {
    passed = fmt::format("has a rate limit of {} requests a second from one client", limits.client_rate);
  } else if (submit != nullptr) {
    passed = size_passed(limits, *submit->graph, submit->inputs, &Value::size);
  }
  if (!passed) return false;
  const std::string reason = fmt::format("{} {}", context_.config.name, *passed);
  context_.send(id, submit != nullptr ? Message(Report{*tag, {.outcome = Outcome::refused, .reason = reason}})
                                      : Message(RequestError{*tag, reason}));
  return true;
}

void Clients::on_request(PeerId id, Message&& request) {
  if (refuse_past_limit(id, request)) return;
  if (auto* submit = std::get_if<Submit>(&request)) {
    if (submit->detached) {
      const Detached::Respond respond = respond_to(id, submit->tag);
      return detached_.submit(std::move(*submit), respond);
    }
    start_run(id, submit->tag, [&](RunRequest&& run) {
      run.graph = std::move(submit->graph);
      run.inputs = std::move(submit->inputs);
      run.release = submit->release;
      run.timed = submit->timed;
      return runs_.submit(std::move(run));
    });
  } else if (const auto* retrain = std::get_if<Retrain>(&request)) {
    start_run(id, retrain->tag, [&](RunRequest&& run) -> Result<> {
      const Result<Evolver*> evolver = streams_.evolver_of(retrain->stream);
      if (!evolver) return evolver.error();
      return (*evolver)->retrain(run.id, retrain->with_model, std::move(run.reply));
    });
  } else if (const auto* versions = std::get_if<VersionsRequest>(&request)) {
    send_versions(id, *versions);
  } else if (const auto* cancel = std::get_if<Cancel>(&request)) {
    const auto& runs = clients_[id].runs;
    if (const auto run = runs.find(cancel->tag); run != runs.end())
      streams_.cancel(run->second, "cancelled by the client");
  } else if (const auto* attaching = std::get_if<Attach>(&request)) {
    attach(id, *attaching);
  } else if (const auto* log = std::get_if<LogRequest>(&request)) {
    send_log(id, *log);
  } else if (const auto* list = std::get_if<ListRequest>(&request)) {
    context_.send(id, ListReply{list->tag, detached_.list()});
  } else if (const auto* status = std::get_if<StatusRequest>(&request)) {
    census_.on_request(id, *status);
  } else if (const auto* explain = std::get_if<ExplainRequest>(&request)) {
    auto explanation = runs_.explain(explain->run);
    context_.send(id, explanation ? Message(ExplainReply{explain->tag, std::move(*explanation)})
                                  : Message(RequestError{explain->tag, explanation.error().what()}));
  } else if (std::holds_alternative<Watch>(request)) {
    clients_[id].watching = true;
    update_watching();
  } else if (std::holds_alternative<Hello>(request)) {
    clients_.try_emplace(id);
    welcome(id);
  }
}

Detached::Respond Clients::respond_to(PeerId id, std::uint64_t tag) {
  clients_.try_emplace(id);
  return [this, id, tag](Message&& reply) {
    std::visit(
        [&](auto& content) {
          if constexpr (requires { content.tag; }) content.tag = tag;
        },
        reply);
    if (clients_.contains(id)) context_.send(id, std::move(reply));
  };
}

void Clients::attach(PeerId id, const Attach& request) {
  if (detached_.is_kept(request.run)) return detached_.read_report(request.run, respond_to(id, request.tag));
  clients_.try_emplace(id);
  const auto has_the_run = [&](const auto& client) {
    return std::ranges::any_of(client.second.runs,
                               [&](const auto& run) { return run.second == request.run; });
  };
  if (!detached_.lasts(request.run) && std::ranges::none_of(clients_, has_the_run)) {
    const std::string cause = runs_.explain(request.run)
                                  ? fmt::format("run {} is not a detached run that {} still keeps",
                                                request.run, context_.config.name)
                                  : runs_.unknown(request.run).what();
    return context_.send(id, RequestError{request.tag, cause});
  }
  if (attached_.size() >= context_.config.limits.runs)
    return context_.send(id, RequestError{request.tag, "too many clients wait for runs already"});
  attached_.emplace(request.run, std::pair(id, request.tag));
  if (request.cancel) streams_.cancel(request.run, "cancelled on request");
}

void Clients::tell_attached(const RunReport& report) {
  while (const auto waiter = attached_.extract(report.run))
    context_.send(waiter.mapped().first, Report{waiter.mapped().second, report});
}

void Clients::send_versions(PeerId id, const VersionsRequest& request) {
  const Detached::Respond respond = respond_to(id, request.tag);
  const Result<Evolver*> found = streams_.evolver_of(request.stream);
  if (!found) return respond(RequestError{0, found.error().what()});
  const auto answer = [respond, evolver = *found](const Result<>& done) {
    respond(done ? Message(VersionsReply{0, evolver->shelf().history})
                 : RequestError{0, done.error().what()});
  };
  request.use ? (*found)->choose(*request.use, answer) : answer({});
}

void Clients::send_log(PeerId id, const LogRequest& request) {
  if (detached_.lasts(request.run) || detached_.is_kept(request.run))
    return detached_.read_log(request.run, respond_to(id, request.tag));
  auto log = runs_.log(request.run);
  context_.send(id, log ? Message(LogReply{request.tag, std::move(*log)})
                        : Message(RequestError{request.tag, log.error().what()}));
}

void Clients::on_closed(PeerId id) {
  const auto client = clients_.extract(id);
  if (client.empty()) return;
  std::erase_if(attached_, [&](const auto& waiter) { return waiter.second.first == id; });
  std::vector<RunId> runs;
  runs.reserve(client.mapped().runs.size());
  for (const auto& [tag, run] : client.mapped().runs) runs.push_back(run);
  std::ranges::sort(runs);
  for (const RunId run : runs) streams_.cancel(run, "its client went away");
  update_watching();
}

void Clients::update_watching() {
  peers_.set_watched_here(
      std::ranges::any_of(clients_, [](const auto& entry) { return entry.second.watching; }));
}

void Clients::publish(FrameReport&& frame, bool confined) {
  for (const auto& [id, client] : clients_) {
    if (client.watching) context_.send(id, FrameReport(frame));
  }
  if (!peers_.parent_watches()) return;
  std::erase_if(frame.report.outputs, [&](const NamedValue& output) {
    return confined || output.value.size() > kLargestReportedOutput;
  });
  if (context_.config.is_private) conceal(frame, context_.config.name);
  context_.send(kParent, std::move(frame));
}

void Clients::publish(StreamEvent&& event) {
  for (const auto& [id, client] : clients_) {
    if (client.watching) context_.send(id, StreamEvent(event));
  }
  if (!peers_.parent_watches()) return;
  if (context_.config.is_private) {
    event.node = context_.config.name;
    event.text.clear();  // it may name a node
  }
  context_.send(kParent, std::move(event));
}

void Clients::welcome(PeerId id) {
  context_.send(id, Welcome{context_.config.name, context_.now, peers_.tree_kinds()});
}

void Clients::send_signs_of_life() {
  for (const auto& [id, client] : clients_) welcome(id);
}

}  // namespace canopy
