#include "tests/orchestrator/node/worker/probe_kinds.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <thread>

#include "orchestrator/node/worker/protocol.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;

// Emits its count of runs, and how many of its class are alive in this process.
class Counting : public TaskRunner {
 public:
  Counting() { ++alive; }
  ~Counting() override { --alive; }
  Value run(TaskContext&) override { return Value(fmt::format("run {}, {} alive", ++runs_, alive.load())); }

 private:
  static inline std::atomic<int> alive = 0;
  int runs_ = 0;
};

Value describe(TaskContext& context) {
  const Task& task = context.task();
  const FramePosition frame = context.frame().value_or(FramePosition{});
  const std::string restored(context.checkpoint().value_or(Value("none")).text());
  context.save_checkpoint(Value("saved"));
  return Value(fmt::format("{} {} {} {} frame {}-{} leaves {} checkpoint {} then {}", task.id, task.params,
                           format_duration(task.time_on("gpu").value_or(0s)), context.pu_class(),
                           frame.number, frame.missed, context.output_leaves_node(), restored,
                           context.checkpoint()->text()));
}

// Writes the process id to the file that params names, so that a test knows that the task is running.
void announce(const TaskContext& context) { std::ofstream(context.task().params) << getpid() << '\n'; }

// For each input, the inode of the file that is mapped there (0 for the heap), and whether it has a digest.
Value origins(TaskContext& context) {
  std::vector<std::string> found;
  for (const Value& input : context.inputs()) {
    const auto address = reinterpret_cast<std::uintptr_t>(input.bytes().data());
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      std::uintptr_t start = 0;
      std::uintptr_t end = 0;
      std::string skipped;
      std::string inode;
      char dash = 0;
      std::istringstream(line) >> std::hex >> start >> dash >> end >> skipped >> skipped >> skipped >> inode;
      if (start <= address && address < end) found.push_back(inode + (input.known_digest() ? "+digest" : ""));
    }
  }
  return Value(fmt::format("{}", fmt::join(found, " ")));
}

}  // namespace

KindCatalog probe_kinds() {
  KindCatalog kinds;
  const auto add = [&](const char* name, const std::function<Value(TaskContext&)>& run) {
    kinds.add(name, run).value();
  };
  add("describe", describe);
  add("origins", origins);
  add("echo", [](TaskContext& context) { return context.inputs().back(); });
  add("tail", [](TaskContext& context) {
    return context.inputs()[0].slice(5000, context.inputs()[0].size() - 5000);
  });
  add("join", [](TaskContext& context) {
    std::string joined;
    for (const Value& input : context.inputs()) joined += input.text();
    return Value(joined);
  });
  add("ids", [](TaskContext&) { return Value(fmt::format("{}", getpid())); });
  add("cpus", [](TaskContext&) {
    cpu_set_t set;
    sched_getaffinity(0, sizeof(set), &set);
    return Value(fmt::format("{} on {}{}", CPU_COUNT(&set), CPU_COUNT(&set) == 1 ? sched_getcpu() : -1,
                             sched_getscheduler(0) == SCHED_IDLE ? " idle" : ""));
  });
  add("shrinks", [](TaskContext& context) {
    const Share first = context.share();
    announce(context);
    while (context.share() == first && !context.cancelled()) std::this_thread::sleep_for(1ms);
    cpu_set_t set;
    sched_getaffinity(0, sizeof(set), &set);
    context.record_accuracy(3, 0.25);
    return Value(fmt::format("{} then {} on {}, {}", first.cores, context.share().cores, CPU_COUNT(&set),
                             context.share().fraction));
  });
  add("pools", [](TaskContext&) { return Value(std::getenv("OMP_NUM_THREADS")); });
  add("prints", [](TaskContext&) { return Value(std::to_string(write(STDOUT_FILENO, "noise\n", 6))); });
  add("fails", [](TaskContext&) -> Value { throw Error("on purpose"); });
  add("throws_int", [](TaskContext&) -> Value { throw 7; });
  add("exits", [](TaskContext&) -> Value { _exit(9); });
  add("sets_up", [](TaskContext& context) {
    std::this_thread::sleep_for(200ms);
    context.count_as_setup(200ms);
    return Value();
  });
  add("submits", [](TaskContext& context) {
    const Result<> taken = context.submit(context.task().params, {{"given", context.inputs()[0]}});
    return Value(taken ? "taken" : taken.error().what());
  });
  add("waits", [](TaskContext& context) {
    announce(context);
    while (!context.cancelled()) std::this_thread::sleep_for(1ms);
    return Value("discarded");
  });
  add("deaf", [](TaskContext& context) {
    announce(context);
    std::this_thread::sleep_for(100s);
    return Value();
  });
  add("scribbles", [](TaskContext& context) {
    const std::string_view bytes = context.inputs()[0].text();
    return Value(std::to_string(write(worker::kSocketDescriptor, bytes.data(), bytes.size())));
  });
  for (const bool stateful : {false, true}) {
    Kind kind;
    kind.name = stateful ? "stateful" : "stateless";
    kind.stateful = stateful;
    kind.make_runner = [] { return std::make_unique<Counting>(); };
    kinds.add(kind).value();
  }
  return kinds;
}

}  // namespace canopy::test
