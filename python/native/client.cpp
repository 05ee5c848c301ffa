#include "orchestrator/client/client.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <cmath>
#include <limits>
#include <variant>

#include "orchestrator/core/event_text.h"
#include "python/native/graph_reader.h"
#include "python/native/interpreter.h"
#include "python/native/mailbox.h"

namespace canopy::python {
namespace {

// Further frames wait in the client, under its bounds.
constexpr std::size_t kFramesInHand = 64;

using Connection = Owned<Client>;

struct PreparedGraph {
  std::shared_ptr<const Graph> graph;
};

struct PendingRun {
  Connection client;
  Ticket ticket;

  const Ticket* operator->() const { return client.operator->(), &ticket; }
};

// The numbers of runs that have ended. Each stands for a future that Python holds, which bounds them.
struct Endings {
  Owned<Mailbox<std::uint64_t>> mailbox{std::in_place, std::numeric_limits<std::size_t>::max()};
};

// A client that does nothing but watch.
class Watch {
 public:
  explicit Watch(Connection client) : client_(std::move(client)) {
    const auto put = [this](const auto& news) { frames.put(news); };
    client_->watch(put, put).value();
  }
  ~Watch() { close(); }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  void close() {
    frames.close();
    client_->close();
  }

  Mailbox<std::variant<Result<FrameReport>, StreamEvent>> frames{kFramesInHand};

 private:
  Connection client_;
};

std::optional<double> seconds(std::optional<Duration> time) {
  return time ? std::optional(to_seconds(*time)) : std::nullopt;
}

nb::object outcome_or_none(std::optional<Outcome> outcome) {
  return name_or_none(outcome ? to_string(*outcome) : "");
}

template <class Items, class Convert>
nb::list list_of(const Items& items, Convert convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

nb::object number_or_none(std::uint32_t number) { return number == 0 ? nb::none() : nb::cast(number); }

nb::tuple event_fields(const StreamEvent& event) {
  return nb::make_tuple(text(event.node), text(event.stream), text(to_string(event.kind)), event.time,
                        event.frame, number_or_none(event.version), event.before, event.after,
                        text(describe(event)));
}

nb::tuple versions(const Connection& client, const std::string& stream, std::optional<std::uint32_t> use) {
  const StreamHistory history = without_gil(
      [&] { return (use ? client->use_version(stream, *use) : client->versions(stream)).value(); });
  const nb::list kept = list_of(history.versions, [](const ModelVersion& version) {
    const bool trained = version.number != kOriginalVersion;
    return nb::make_tuple(version.number, number_or_none(version.parent), text(to_string(version.standing)),
                          trained ? std::optional(version.made) : std::nullopt, version.size, version.before,
                          version.after);
  });
  return nb::make_tuple(history.current, kept, list_of(history.events, event_fields));
}

std::filesystem::path path_of(const nb::bytes& bytes) { return std::string(bytes.c_str(), bytes.size()); }

void bind_graphs(nb::module_& module) {
  const nb::class_<PreparedGraph> prepared_graph(module, "PreparedGraph");
  nb::class_<GraphReader>(module, "GraphReader")
      .def("__init__",
           [](GraphReader* self, const nb::bytes& programs) { new (self) GraphReader(path_of(programs)); })
      .def(
          "read",
          [](GraphReader& reader, const Connection& connection, const nb::bytes& file,
             const std::optional<std::string>& content) {
            const std::filesystem::path path = path_of(file);
            return without_gil(
                [&] { return PreparedGraph{reader.read(*connection.operator->(), path, content)}; });
          },
          nb::arg(), nb::arg(), nb::arg().none());
}

void bind_reports(nb::module_& module) {
  nb::class_<RunReport>(module, "Report")
      .def("summary",
           [](const RunReport& report) {
             return nb::make_tuple(report.run, text(to_string(report.outcome)), text(report.reason),
                                   to_seconds(report.latency), seconds(report.predicted));
           })
      .def("tasks",
           [](const RunReport& report) {
             return list_of(report.tasks, [](const TaskReport& task) {
               return nb::make_tuple(text(task.id), name_or_none(task.node), name_or_none(task.pu),
                                     task.attempts, name_or_none(task.variant));
             });
           })
      .def("outputs", [](const RunReport& report) {
        return list_of(report.outputs, [](const NamedValue& output) {
          return nb::make_tuple(text(output.name), Value(output.value));
        });
      });
}

void bind_runs(nb::module_& module) {
  nb::class_<Endings>(module, "Endings")
      .def(nb::init<>())
      .def("fileno", [](const Endings& endings) { return endings.mailbox->descriptor(); })
      .def("take", [](const Endings& endings) { return endings.mailbox->take(); });

  nb::class_<PendingRun>(module, "Ticket")
      .def("wait",
           [](const PendingRun& run, double timeout) {
             return without_gil([&]() -> std::optional<RunReport> {
               auto report = run->wait_for(from_seconds(timeout));
               return report ? std::optional(std::move(*report).value()) : std::nullopt;
             });
           })
      .def("cancel", [](const PendingRun& run) { without_gil([&] { run->cancel(); }); })
      .def("announce", [](const PendingRun& run, const Endings& endings, std::uint64_t number) {
        return without_gil([&] {
          return run->on_end([mailbox = endings.mailbox, number](const auto&) { mailbox->put(number); });
        });
      });

  using Frames = Owned<Watch>;
  nb::class_<Frames>(module, "Watch")
      .def("__init__",
           [](Frames* self, const Connection& client) { new (self) Frames(std::in_place, client); })
      .def("fileno", [](const Frames& watch) { return watch->frames.descriptor(); })
      .def("take",
           [](const Frames& watch) -> nb::object {
             auto taken = watch->frames.take();
             if (!taken) return nb::none();
             if (const auto* event = std::get_if<StreamEvent>(&*taken))
               return nb::make_tuple(nb::none(), event_fields(*event));
             FrameReport& frame = *std::get<Result<FrameReport>>(*taken);
             const auto captured = std::isnan(frame.captured) ? std::nullopt : std::optional(frame.captured);
             return nb::make_tuple(nb::make_tuple(text(frame.node), text(frame.stream), frame.frame,
                                                  number_or_none(frame.model_version),
                                                  std::move(frame.report), captured, frame.count),
                                   nb::none());
           })
      .def("close", [](const Frames& watch) {
        if (watch.is_ours()) without_gil([&] { watch->close(); });
      });
}

nb::list status(const Connection& client) {
  return list_of(without_gil([&] { return client->status().value(); }), [](const NodeStatus& node) {
    const nb::list pus = list_of(node.pus, [](const PuStatus& pu) {
      return nb::make_tuple(text(pu.name), pu.has_executor, pu.tasks);
    });
    return nb::make_tuple(text(node.name), name_or_none(node.parent), text(to_string(node.state)), node.pid,
                          pus);
  });
}

nb::tuple explain(const Connection& client, std::optional<RunId> run) {
  const Explanation why = without_gil([&] { return client->explain(run).value(); });
  const nb::list candidates = list_of(why.candidates, [](const Candidate& candidate) {
    return nb::make_tuple(text(candidate.task), text(candidate.node), name_or_none(candidate.pu),
                          text(to_string(candidate.verdict)), seconds(candidate.predicted),
                          seconds(candidate.allowed), text(describe(candidate)),
                          name_or_none(candidate.variant));
  });
  return nb::make_tuple(why.run, outcome_or_none(why.outcome), text(why.reason), why.omitted, candidates);
}

void bind_detached_runs(nb::class_<Connection>& connection) {
  connection
      .def("submit_detached",
           [](const Connection& client, const PreparedGraph& prepared, const nb::dict& given) {
             std::vector<NamedValue> inputs = named_values(given);
             Receipt receipt = without_gil(
                 [&] { return client->submit_detached(prepared.graph, std::move(inputs)).value(); });
             return nb::make_tuple(receipt.run, std::move(receipt.refusal));
           })
      .def("attach",
           [](const Connection& client, RunId run) {
             return without_gil([&] { return PendingRun{client, client->attach(run).value()}; });
           })
      .def("cancel", [](const Connection& client,
                        RunId run) { return without_gil([&] { return client->cancel(run).value(); }); })
      .def("logs",
           [](const Connection& client, RunId run) {
             const RunLog log = without_gil([&] { return client->logs(run).value(); });
             const nb::list events = list_of(log.events, [](const RunEvent& event) {
               return nb::make_tuple(to_seconds(event.at), text(to_string(event.kind)),
                                     name_or_none(event.task), name_or_none(event.node), event.attempt,
                                     text(event.text));
             });
             return nb::make_tuple(events, log.omitted);
           })
      .def("detached_runs", [](const Connection& client) {
        return list_of(without_gil([&] { return client->detached_runs().value(); }),
                       [](const DetachedRun& run) {
                         return nb::make_tuple(run.run, outcome_or_none(run.outcome), text(run.reason),
                                               run.tasks, run.finished, to_seconds(run.age));
                       });
      });
}

}  // namespace

void bind_client(nb::module_& module) {
  nb::class_<Connection> connection(module, "Connection");
  connection
      .def("__init__",
           [](Connection* self, const std::string& node, const std::string& token,
              std::size_t most_outstanding, double patience) {
             const ClientOptions options{.token = token,
                                         .most_outstanding = most_outstanding,
                                         .patience = from_seconds(patience),
                                         .while_waiting = run_signal_handlers};
             new (self) Connection(std::in_place,
                                   without_gil([&] { return Client::connect(node, options).value(); }));
           })
      .def("close",
           [](const Connection& client) {
             if (client.is_ours()) without_gil([&] { client->close(); });
           })
      .def("kinds",
           [](const Connection& client) {
             return list_of(client->kinds().all(), [](const Kind& kind) { return text(kind.name); });
           })
      .def(
          "submit",
          [](const Connection& client, const PreparedGraph& prepared, const nb::dict& given,
             std::optional<double> release) {
            std::vector<NamedValue> inputs = named_values(given);
            SubmitOptions options;
            if (release) options.release = Instant(from_seconds(*release));
            return without_gil([&] {
              return PendingRun{
                  client, client->submit(prepared.graph, std::move(inputs), std::move(options)).value()};
            });
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def("retrain",
           [](const Connection& client, const std::string& stream) {
             return without_gil([&] { return PendingRun{client, client->retrain(stream).value()}; });
           })
      .def("cancel_all", [](const Connection& client) { without_gil([&] { client->cancel_all(); }); })
      .def("status", status)
      .def("versions", versions, nb::arg(), nb::arg().none())
      .def("explain", explain, nb::arg().none());
  bind_detached_runs(connection);
  bind_graphs(module);
  bind_reports(module);
  bind_runs(module);
}

}  // namespace canopy::python
