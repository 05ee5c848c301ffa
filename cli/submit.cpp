#include <sys/prctl.h>

#include "base/printable.h"
#include "cli/client_arguments.h"
#include "cli/commands.h"
#include "cli/outputs.h"
#include "cli/progress_count.h"
#include "cli/report_text.h"
#include "cli/run_arguments.h"
#include "cli/run_summary.h"
#include "cli/stop_signal.h"
#include "cli/trace.h"
#include "tasks/builtin.h"
#include "tasks/graph_file.h"

namespace canopy::cli {
namespace {

struct Arguments : ClientArguments, RunArguments {
  std::string graph;
  std::string out;
  bool detach = false;
};

// Saves and prints reports as they come, from any thread.
class Results {
 public:
  explicit Results(const Arguments& arguments) : arguments_(arguments), trace_(arguments.trace) {}

  // `release` counts from the first run's.
  void add(const Graph& graph, Duration release, const Result<RunReport>& report) {
    const std::lock_guard lock(mutex_);
    const Result<> saved = attempt([&] { save(*report); });
    const Result<> printed = attempt([&] {
      summary_.add(*report);
      trace_.add(arguments_.node, release, graph, *report);
      progress_.make_room();
      print_line(arguments_.json ? to_json(*report) : to_text(*report));
      progress_.show(summary_.runs(), arguments_.read_count());
    });
    if (!error_ && !(saved && printed)) error_ = (saved ? printed : saved).error();
    has_error_ = error_.has_value();
    ++added_;
    changed_.notify_one();
  }

  bool has_error() const { return has_error_; }

  // Waits for that many. Throws the first error.
  const RunSummary& finish(std::uint64_t submitted) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return added_ == submitted; });
    progress_.end();
    trace_.write();
    if (error_) throw Error(*error_);
    return summary_;
  }

 private:
  void save(const RunReport& report) const {
    if (arguments_.out.empty()) return;
    const std::filesystem::path folder = arguments_.out;
    save_outputs(report, arguments_.count > 1 ? folder / std::to_string(report.run) : folder);
  }

  const Arguments& arguments_;
  Trace trace_;
  ProgressCount progress_{"runs"};
  std::mutex mutex_;
  std::condition_variable changed_;
  RunSummary summary_;
  std::uint64_t added_ = 0;
  std::optional<Error> error_;
  std::atomic<bool> has_error_ = false;
};

std::shared_ptr<const Graph> read_graph_for(const Result<Client>& client, const std::string& path) {
  Result<Graph> graph = load_graph(path, client ? client->kinds() : builtin_kinds());
  // Without the node its plug-ins' kinds are unknown, so both faults are worth telling.
  if (!graph && !client) throw Error("{}\ncanopy: {}", graph.error().what(), client.error().what());
  return std::make_shared<const Graph>(std::move(graph).value());
}

// Standard output gets only the runs' numbers, for a script to keep.
int detach(const Arguments& arguments, Client& client, const std::shared_ptr<const Graph>& graph,
           const std::vector<NamedValue>& inputs) {
  for (std::uint64_t left = arguments.read_count(); left > 0; --left) {
    const Receipt receipt = client.submit_detached(graph, inputs).value();
    if (!receipt.refusal) {
      print_line(arguments.json ? fmt::format(R"({{"run": {}}})", receipt.run) : std::to_string(receipt.run));
      continue;
    }
    if (arguments.json) print_line(to_json(*receipt.refusal));
    fmt::print(stderr, "canopy: refused: {}\n", printable(receipt.refusal->reason));
    return kSomeRunNotOk;
  }
  return kAllWell;
}

int submit(const Arguments& arguments) {
  if (arguments.detach && !arguments.out.empty())
    throw Error("--detach does not wait for outputs: give --out to `canopy wait`");
  if (arguments.detach && !(arguments.rate.empty() && arguments.trace.empty()))
    throw Error("--detach returns at once, so it takes neither --rate nor --trace");
  const std::uint64_t count = arguments.read_count();
  const std::optional<double> rate = arguments.read_rate();
  const std::vector<NamedValue> inputs = arguments.read_inputs();
  Results results(arguments);
  Result<Client> client = arguments.connect();
  const std::shared_ptr<const Graph> graph = read_graph_for(client, arguments.graph);
  if (const Result<> prepared = client->prepare(*graph, inputs); !prepared) {
    throw Error("{}: {}", arguments.graph, prepared.error().what());
  }
  if (arguments.detach) return detach(arguments, *client, graph, inputs);
  if (!arguments.out.empty()) {
    if (graph->outputs.empty())
      fmt::print(stderr, "canopy: the graph names no `outputs`, so --out has nothing to write\n");
    make_writable_folder(arguments.out);
  }

  StopSignal stop([&] { client->cancel_all(); });
  // Oversleeping would count as latency.
  prctl(PR_SET_TIMERSLACK, 1UL);
  const Instant start = wire::now();
  std::uint64_t submitted = 0;
  std::optional<Error> unsent;
  while (submitted < count && !stop.raised() && !results.has_error()) {
    SubmitOptions options{.timed = !arguments.trace.empty()};
    const Duration release =
        rate ? from_seconds(static_cast<double>(submitted) / *rate) : wire::now() - start;
    if (rate) {
      options.release = start + release;
      options.done = [&results, graph, release](const Result<RunReport>& report) {
        results.add(*graph, release, report);
      };
      if (*options.release > wire::now() && !stop.sleep_until(*options.release)) break;
    }
    const Result<Ticket> ticket = client->submit(graph, inputs, std::move(options));
    if (!ticket) {
      unsent = ticket.error();
      break;
    }
    ++submitted;
    if (stop.raised()) ticket->cancel();
    if (!rate) results.add(*graph, release, ticket->wait());
  }

  const RunSummary& summary = results.finish(submitted);
  if (!arguments.json) print_line(summary.text());
  if (unsent) throw Error(*unsent);
  return summary.all_ok() && submitted == count ? kAllWell : kSomeRunNotOk;
}

}  // namespace

Command submit_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {"submit", "Run a task graph",
          arguments->with(arguments->with_run_options({
              {"GRAPH", &arguments->graph, "A task graph file, or a WfFormat workflow", true},
              {"--out", &arguments->out, "A folder for the graph's outputs"},
              {"--detach", &arguments->detach,
               "Print the run's number once it is on the node's disk, and return"},
          })),
          [arguments] { return submit(*arguments); }};
}

}  // namespace canopy::cli
