// Runs one workload on one subject and prints one number. run.py starts it.

#include <span>

#include "bench/program.h"
#include "bench/subject.h"
#include "bench/timing.h"

namespace canopy::bench {
namespace {

using namespace std::chrono_literals;

double share_on_time(Subject& subject, int sensors, int seconds) {
  std::vector<Instant> releases(static_cast<std::size_t>(sensors) * 10 * seconds);
  const Instant start = now() + 50ms;
  for (std::size_t i = 0; i < releases.size(); ++i) releases[i] = start + Duration(100ms) * i / sensors;
  return static_cast<double>(subject.serve_frames(releases)) / static_cast<double>(releases.size());
}

double measure(Subject& subject, const std::string& workload, std::span<const std::string> numbers) {
  if (workload == "first") return seconds_of([&] { subject.run_empty_task(); });
  if (workload == "round-trip") return median_seconds(kRoundTrips, [&] { subject.run_empty_task(); });
  if (workload == "round-trip-p99")
    return quantile_seconds(0.99, kRoundTrips, [&] { subject.run_empty_task(); });
  if (workload == "second-node") return median_seconds(3000, [&] { subject.run_on_second_node(""); });
  if (workload == "independent")
    return kIndependentTasks / median_seconds(5, [&] { subject.run_independent_tasks(kIndependentTasks); });
  if (workload == "one-run") {
    return kIndependentTasks /
           median_seconds(5, [&] { subject.run_independent_tasks_in_one_run(kIndependentTasks); });
  }
  if (workload == "chain") return median_seconds(9, [&] { subject.run_chain(kChainLength); });
  if (workload == "megabyte") {
    std::string payload(1'000'000, 'x');
    int serial = 0;
    return median_seconds(50, [&] {
      fmt::format_to(payload.begin(), "{} {}", now().time_since_epoch().count(),
                     ++serial);  // so that no cache has it
      subject.run_on_second_node(payload);
    });
  }
  if (workload == "sensors" && numbers.size() == 2)
    return share_on_time(subject, std::stoi(numbers[0]), std::stoi(numbers[1]));
  throw Error("unknown workload '{}'", workload);
}

void run(const std::vector<std::string>& words) {
  if (words.size() < 2)
    throw Error("usage: bench-driver canopy|background|embedded|zeromq WORKLOAD [NUMBER...]");
  const auto subject = words[0] == "zeromq"     ? start_bare_zeromq()
                       : words[0] == "embedded" ? embed_canopy()
                                                : connect_to_canopy(words[0] == "canopy");
  fmt::print("{}\n", measure(*subject, words[1], std::span(words).subspan(2)));
}

}  // namespace
}  // namespace canopy::bench

int main(int argc, char** argv) { return canopy::bench::exit_status_of(canopy::bench::run, argc, argv); }
