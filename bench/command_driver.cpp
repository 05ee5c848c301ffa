// Prints how many times a second `/bin/true` is run: bench-commands canopy|background|spawn COUNT

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <future>

#include "bench/program.h"
#include "bench/timing.h"
#include "hwgraph/allowance.h"
#include "orchestrator/client/client.h"
#include "orchestrator/node/worker/cpus.h"
#include "tasks/graph_builder.h"

namespace canopy::bench {
namespace {

constexpr const char* kProgram = "/bin/true";
constexpr int kFirstRuns = 20;

void spawn_and_wait() {
  const std::array<char*, 2> arguments = {const_cast<char*>(kProgram), nullptr};
  pid_t child = 0;
  int status = 0;
  if (posix_spawn(&child, kProgram, nullptr, nullptr, arguments.data(), environ) != 0 ||
      waitpid(child, &status, 0) != child || status != 0) {
    throw Error("{} failed", kProgram);
  }
}

// The floor: a thread pinned to each core, and no pipes.
void spawn_on_every_core(int count) {
  std::atomic<int> left = count;
  const std::vector<int> cpus = allowed_cpus();
  std::vector<std::future<void>> threads;
  threads.reserve(cpus.size());
  for (const int cpu : cpus) {
    threads.push_back(std::async(std::launch::async, [&left, cpu] {
      worker::pin_this_thread({&cpu, 1});
      while (left.fetch_sub(1) > 0) spawn_and_wait();
    }));
  }
  for (auto& thread : threads) thread.get();
}

double rate_of(int count, const std::function<void(int)>& run) {
  run(count / 10);
  return count / seconds_of([&] { run(count); });
}

// Each command is a run of its own, on the node `near`.
double rate_through_canopy(int count, bool with_deadline) {
  Client client = Client::connect("near").value();
  GraphBuilder builder;
  if (with_deadline) builder.deadline(std::chrono::minutes(1));
  builder.task("t", "command").param_list("argv", {kProgram});
  const auto graph = std::make_shared<const Graph>(builder.build(client.kinds()).value());
  // A burst with deadlines is refused until the node has timed the command.
  for (int i = 0; i < kFirstRuns; ++i) expect_ok(client.submit(graph).value().wait().value());
  return rate_of(count, [&](int runs) {
    std::vector<Ticket> tickets;
    tickets.reserve(runs);
    for (int i = 0; i < runs; ++i) tickets.push_back(client.submit(graph).value());
    for (const Ticket& ticket : tickets) expect_ok(ticket.wait().value());
  });
}

void run(const std::vector<std::string>& words) {
  if (words.size() != 2) throw Error("usage: bench-commands canopy|background|spawn COUNT");
  const int count = std::stoi(words[1]);
  fmt::print("{}\n", words[0] == "spawn" ? rate_of(count, spawn_on_every_core)
                                         : rate_through_canopy(count, words[0] == "canopy"));
}

}  // namespace
}  // namespace canopy::bench

int main(int argc, char** argv) { return canopy::bench::exit_status_of(canopy::bench::run, argc, argv); }
