// What holds for every kind, whether it runs on a thread or in a worker; then plug-ins.
#include <unistd.h>

#include "orchestrator/node/worker/plugins.h"
#include "tasks/basic/basic.h"
#include "tasks/graph_file.h"
#include "tasks/training_cost.h"
#include "tests/orchestrator/node/worker/rig.h"
#include "tests/support/counted_allocations.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class Anywhere : public testing::TestWithParam<bool> {
 protected:
  Launch in_instance(const std::string& kind, std::uint64_t instance) {
    Launch launch = rig.job(kind);
    launch.instance = instance;
    return launch;
  }

  Rig rig{GetParam() ? isolated_probes() : probe_kinds()};
};

INSTANTIATE_TEST_SUITE_P(, Anywhere, testing::Bool(),
                         [](const auto& mode) { return mode.param ? "Worker" : "Thread"; });

TEST_P(Anywhere, ARetrainingFollowsItsShareAndLeavesARecord) {
  const TempFolder folder;
  Launch launch =
      rig.job({.id = "t", .kind = "shrinks", .params = folder.path() / "id", .evolution = Evolution{}});
  launch.further_pus = {1};
  const JobId job = launch.job;
  rig.executors->launch(std::move(launch));
  id_written_to(folder.path() / "id");
  rig.executors->reshare({}, job + 1, {}, 0.25);
  rig.executors->reshare({}, job, {}, 0.5);
  const Finished finished = rig.next();
  EXPECT_EQ(finished.output.text(), fmt::format("{} then 1 on 1, 0.5", allowed_cpus().size() > 1 ? 2 : 1));
  ASSERT_NE(finished.training, nullptr);
  EXPECT_THAT(finished.training->accuracies, ElementsAre(testing::FieldsAre(3, 0.25)));
  EXPECT_EQ(finished.training->peak_memory > 1'000'000, GetParam());
}

TEST_P(Anywhere, ATaskSeesItsWholeContext) {
  Launch launch =
      rig.job({.id = "look", .kind = "describe", .params = "{}", .time_by_class = {{"gpu", 3ms}}});
  launch.executor = {1, 2};
  launch.frame = {17, 4};
  launch.output_leaves_node = true;
  launch.checkpoint = Value("restored");
  const JobId job = launch.job;
  const Finished finished = rig.run(std::move(launch));
  EXPECT_EQ(finished.output.text(), "look {} 3ms cpu frame 17-4 leaves true checkpoint restored then saved");
  EXPECT_EQ(finished.job, job);
  EXPECT_EQ(finished.executor, (ExecutorId{1, 2}));
  EXPECT_FALSE(finished.checkpoint);
  EXPECT_THAT(rig.text(on({1, 2}, rig.job("describe"))), HasSubstr("frame 0-0 leaves false checkpoint none"));
}

TEST_P(Anywhere, ValuesOfEverySizeKeepTheirBytesAndLayout) {
  for (const std::int64_t rows : {0, 1, 32'767, 32'768, 2'000'001}) {
    const Value tensor = pattern(rows * 4, 1, {ElementType::i16, {rows, 2}});
    const Value output = rig.run(rig.job("echo", {tensor})).output;
    EXPECT_TRUE(output.text() == tensor.text()) << rows;
    EXPECT_EQ(output.layout(), tensor.layout());
  }
}

TEST_P(Anywhere, ATaskMayHaveManyLargeInputs) {
  std::vector<Value> inputs;
  std::string joined;
  for (int i = 0; i < 100; ++i) joined += inputs.emplace_back(pattern(140'000, i)).text();
  EXPECT_TRUE(rig.text("join", inputs) == joined);
}

TEST_P(Anywhere, AnExceptionFailsOneTask) {
  const std::string process = rig.text("ids");
  const Finished failed = rig.run(rig.job("fails"));
  EXPECT_EQ(failed.status, Status::failed);
  EXPECT_EQ(failed.error, "on purpose");
  EXPECT_THAT(rig.run(rig.job("throws_int")).error, HasSubstr("not a std::exception"));
  EXPECT_THAT(rig.run(rig.job("unheard_of")).error, HasSubstr("cannot run kind 'unheard_of'"));
  EXPECT_EQ(rig.text("ids"), process);
}

TEST_P(Anywhere, JobsRunOnTheirPusAndInTheirClass) {
  const std::vector<int> cpus = allowed_cpus();
  EXPECT_EQ(rig.text(on({0}, rig.job("cpus"))), fmt::format("1 on {}", cpus.front()));
  EXPECT_EQ(rig.text(on({1, 0, true}, rig.job("cpus"))), fmt::format("1 on {} idle", cpus.back()));
  EXPECT_EQ(rig.text(on({1}, rig.job("cpus"))), fmt::format("1 on {}", cpus.back()));
  if (cpus.size() < 2) GTEST_SKIP() << "the rest needs two CPUs";
  Launch wide = rig.job("cpus");
  wide.further_pus = {1};
  EXPECT_THAT(rig.text(std::move(wide)), StartsWith("2 on"));
  EXPECT_EQ(rig.text("cpus"), fmt::format("1 on {}", cpus.front()));
}

TEST_P(Anywhere, CancellationStopsOnlyItsJob) {
  const JobId first = rig.start("waits").first;
  rig.executors->cancel({}, first);
  const Finished finished = rig.next();
  EXPECT_EQ(finished.status, Status::cancelled);
  EXPECT_TRUE(finished.output.empty());

  rig.executors->launch(rig.job("sets_up"));
  rig.executors->cancel({}, first);
  rig.executors->cancel({1}, first + 1);
  EXPECT_EQ(rig.next().status, Status::ok);
}

TEST_P(Anywhere, EachJobEndsOnceHoweverCancellationRacesIt) {
  for (int i = 0; i < 100; ++i) {
    Launch launch = rig.job("waits");
    const JobId job = launch.job;
    rig.executors->launch(std::move(launch));
    std::this_thread::sleep_for(std::chrono::microseconds(i));
    rig.executors->cancel({}, job);
    const Finished finished = rig.next();
    ASSERT_EQ(finished.job, job);
    ASSERT_EQ(finished.status, Status::cancelled);
  }
}

TEST_P(Anywhere, DestructionCancelsTheRunningJob) {
  const pid_t process = rig.start("waits").second;
  rig.executors.reset();
  EXPECT_EQ(rig.next().status, Status::cancelled);
  EXPECT_EQ(is_gone(process), GetParam());
}

TEST_P(Anywhere, AStatelessKindHasOneInstance) {
  EXPECT_EQ(rig.text(in_instance("stateless", 5)), "run 1, 1 alive");
  rig.executors->forget({}, 5);
  rig.executors->forget({}, 0);
  EXPECT_EQ(rig.text(in_instance("stateless", 6)), "run 2, 1 alive");
}

TEST_P(Anywhere, StatefulInstancesLastUntilForgotten) {
  EXPECT_EQ(rig.text(in_instance("stateful", 0)), "run 1, 1 alive");
  EXPECT_EQ(rig.text(in_instance("stateful", 0)), "run 1, 1 alive");
  EXPECT_EQ(rig.text(in_instance("stateful", 5)), "run 1, 1 alive");
  EXPECT_EQ(rig.text(in_instance("stateful", 6)), "run 1, 2 alive");

  // A job that was launched before the forget still finds its instance.
  rig.executors->launch(in_instance("stateful", 5));
  rig.executors->forget({}, 5);
  EXPECT_EQ(rig.next().output.text(), "run 2, 2 alive");
  EXPECT_EQ(rig.text(in_instance("stateful", 6)), "run 2, 1 alive");
  rig.executors->forget({}, 6);
  EXPECT_EQ(rig.text(in_instance("stateful", 6)), "run 1, 1 alive");
}

TEST_P(Anywhere, SetupIsLeftOutOfElapsed) {
  const auto start = std::chrono::steady_clock::now();
  const Finished finished = rig.run(rig.job("sets_up"));
  EXPECT_LE(finished.elapsed, std::chrono::steady_clock::now() - start - 200ms);
  EXPECT_GT(finished.elapsed, 0ns);
}

TEST_P(Anywhere, ATaskSubmitsAndHearsTheAnswer) {
  const Value large = pattern(1 << 20);
  rig.submit = [&](const std::string& graph, const std::vector<NamedValue>& inputs) -> Result<> {
    EXPECT_EQ(inputs.at(0).name, "given");
    EXPECT_TRUE(inputs.at(0).value.text() == large.text());
    if (graph == "good") return {};
    return Error("cannot read '{}'", graph);
  };
  EXPECT_EQ(rig.text(rig.job("submits", {large}, "good")), "taken");
  EXPECT_EQ(rig.text(rig.job("submits", {large}, "bad")), "cannot read 'bad'");
}

TEST_P(Anywhere, FinishedMayLaunchTheNextJobHereOrElsewhere) {
  constexpr JobId kJobs = 300;
  rig.intercept = [&](const Finished& finished) {
    if (finished.job == kJobs) return false;
    const auto pu = static_cast<std::uint32_t>(finished.job / 25 % 2);
    rig.executors->launch(on({pu}, rig.job("join", {finished.output, Value("x")})));
    return true;
  };
  EXPECT_EQ(rig.text("join", {Value("x")}), std::string(kJobs, 'x'));
}

TEST(Executors, ADeadlineJobLaunchedFromTheBackgroundIsNotIdle) {
  Rig rig(probe_kinds());
  rig.intercept = [&](const Finished& finished) {
    if (finished.executor.background) rig.executors->launch(rig.job("cpus"));
    return finished.executor.background;
  };
  EXPECT_THAT(rig.text(on({0, 0, true}, rig.job("cpus"))), Not(HasSubstr("idle")));
}

TEST(Executors, AJobOnAThreadAllocatesNothing) {
  Rig rig({});
  rig.kinds.add(noop_kind()).value();
  const Launch first = rig.job("noop");
  std::size_t at_start = 0;
  std::size_t at_end = 0;
  rig.intercept = [&](const Finished& finished) {
    (finished.job == first.job ? at_start : at_end) = allocations;
    if (finished.job == 100) return false;
    rig.executors->launch({.job = finished.job + 1, .graph = first.graph});
    return true;
  };
  EXPECT_EQ(rig.run(first).status, Status::ok);
  EXPECT_GT(at_start, 0);
  EXPECT_EQ(at_end, at_start);
}

TEST(Executors, IdleExecutorsSleep) {
  Rig rig(probe_kinds());
  rig.text("ids");
  rig.text(on({0, 0, true}, rig.job("ids")));
  EXPECT_TRUE(eventually([] {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(100ms);
    return std::clock() - before < CLOCKS_PER_SEC / 5000;
  }));
}

TEST(Executors, ACpuThatCannotBeUsedFailsTheJob) {
  Rig rig(probe_kinds(), {CPU_SETSIZE - 1});
  EXPECT_THAT(rig.run(rig.job("ids")).error, HasSubstr("cannot run on CPU 1023"));
}

TEST(Executors, ABackgroundCommandIsInTheIdleClass) {
  Rig rig({});
  rig.kinds.add(command_kind({{{"policy", {"cut", "-d ", "-f41", "/proc/self/stat"}}}})).value();
  EXPECT_EQ(rig.text(on({0, 0, true}, rig.job("command", {}, R"({"name":"policy"})"))),
            fmt::format("{}\n", SCHED_IDLE));
}

Result<> add(KindCatalog& kinds, const std::filesystem::path& library) {
  return add_plugin(kinds, build_folder() / "lib" / library, build_folder() / "bin/canopy-worker");
}

KindCatalog kinds_of(const std::string& library) {
  KindCatalog kinds;
  add(kinds, library).value();
  return kinds;
}

bool is_loaded_here(const std::string& library) {
  return read_file("/proc/self/maps", 1 << 24)->find(library) != std::string::npos;
}

TEST(Plugin, KindsRunInAWorkerAndTheNodeNeverLoadsThem) {
  Rig rig(kinds_of("libcanopy_test_kinds.so"));
  EXPECT_EQ(rig.text("upper", {Value("a"), Value("b")}), "AB");
  EXPECT_EQ(rig.run(rig.job("throw", {}, R"({"message":"a \"b\"\né"})")).error, "a \"b\"\né");
  EXPECT_FALSE(is_loaded_here("libcanopy_test_kinds.so"));
}

TEST(Plugin, TensorsKeepTheirLayout) {
  Rig rig(kinds_of("libcanopy_test_kinds.so"));
  const auto tensor = [](const std::array<float, 2>& numbers) {
    return Value({reinterpret_cast<const char*>(numbers.data()), sizeof(numbers)},
                 {ElementType::f32, {1, 2}});
  };
  const Value doubled = rig.run(rig.job("twice", {tensor({1.5, -2})})).output;
  EXPECT_EQ(doubled.text(), tensor({3, -4}).text());
  EXPECT_THAT(doubled.layout().shape, ElementsAre(1, 2));
  EXPECT_THAT(rig.run(rig.job("twice", {Value("text")})).error, HasSubstr("not a tensor"));
}

TEST(Plugin, AStatefulKindIsToldOfFramesAndGaps) {
  Rig rig(kinds_of("libcanopy_test_kinds.so"));
  const auto count = [&](FramePosition frame) {
    Launch launch = rig.job("counter");
    launch.instance = 3;
    launch.frame = frame;
    return rig.text(std::move(launch));
  };
  EXPECT_EQ(count({0, 0}), "0 0 1");
  EXPECT_EQ(count({5, 4}), "5 4 2");
}

TEST(Plugin, ACrashNamesItsSignalAndKeepsTheLastCheckpoint) {
  Rig rig(kinds_of("libcanopy_test_kinds.so"));
  const Finished crashed = rig.run(rig.job("resume"));
  EXPECT_EQ(crashed.status, Status::crashed);
  EXPECT_THAT(crashed.error, HasSubstr("SIGSEGV"));
  Launch again = rig.job("resume");
  again.checkpoint = crashed.checkpoint;
  EXPECT_EQ(rig.text(std::move(again)), "halfway");
  const Finished unsaved = rig.run(rig.job("crash"));
  EXPECT_EQ(unsaved.status, Status::crashed);
  EXPECT_FALSE(unsaved.checkpoint);
}

TEST(Plugin, SubmitsAGraph) {
  Rig rig(kinds_of("libcanopy_test_kinds.so"));
  rig.submit = [](const std::string& graph, const std::vector<NamedValue>& inputs) -> Result<> {
    return Error("{} with {}={}", graph, inputs.at(0).name, inputs.at(0).value.text());
  };
  EXPECT_EQ(rig.run(rig.job("spawn", {Value("v")}, R"({"graph":{"tasks":[]},"input":"x"})")).error,
            R"({"tasks":[]} with x=v)");
  EXPECT_THAT(rig.run(rig.job("spawn")).error, HasSubstr("needs the param 'graph'"));
}

TEST(Plugin, InPlainCDescribesItsKindsAndMayAskForAThread) {
  Rig rig(kinds_of("libcanopy_test_c_plugin.so"));
  const Kind& declared = *rig.kinds.find("node_id");
  EXPECT_EQ(std::tie(declared.pure, declared.version, declared.memory, declared.output),
            std::tuple(false, 7, 1000, 20));
  EXPECT_THAT(declared.pu_classes, ElementsAre("gpu", "cpu"));
  const Kind& plain = *rig.kinds.find("worker_id");
  EXPECT_EQ(std::tie(plain.pure, plain.stateful, plain.version, plain.output),
            std::tuple(true, false, 1, std::optional<ByteCount>()));
  EXPECT_THAT(plain.pu_classes, ElementsAre("cpu"));

  EXPECT_EQ(rig.text("node_id"), std::to_string(getpid()));
  EXPECT_TRUE(is_loaded_here("libcanopy_test_c_plugin.so"));
  EXPECT_NE(rig.text("worker_id"), std::to_string(getpid()));
  EXPECT_THAT(rig.run(rig.job("misshapen")).error, HasSubstr("shape [2, 3]"));
}

TEST(Plugin, FaultsAreNamedAndAddNothing) {
  const TempFolder folder;
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"libabsent.so", "No such file"},
      {folder.write("text.so", "not a library"), "cannot load"},
      {"libcanopy_test_no_entry.so", "does not export canopy_plugin_entry"},
      {"libcanopy_test_wrong_version.so", "version 99"},
      {"libcanopy_test_crash_at_load.so", "SIGSEGV"},
      {"libcanopy_test_bad_name.so", "'two words'"},
      {"libcanopy_test_kinds.so", "already a task kind named 'upper'"}};
  KindCatalog kinds;
  kinds.add("upper", [](TaskContext&) { return Value(); }).value();
  for (const auto& [library, cause] : cases) {
    EXPECT_THAT(error_of(add(kinds, library)), AllOf(HasSubstr(library + ": "), HasSubstr(cause)));
  }
  EXPECT_THAT(error_of(add_plugin(kinds, "lib.so", folder.path() / "no-worker")), HasSubstr("no-worker"));
  EXPECT_EQ(kinds.all().size(), 1);
}

TEST(Plugin, TheExampleFindsItsOutliers) {
  Rig rig(kinds_of("libcanopy_outliers.so"));
  const auto example = source_folder() / "examples/plugin";
  const Task task = load_graph(example / "graph.yaml", rig.kinds)->tasks.at(0);
  const Value readings(*read_file(example / "readings.txt", 1 << 20));
  EXPECT_EQ(rig.text(rig.job(task, {readings})), "6 35.7\n11 3.2\n");
  EXPECT_EQ(rig.run(rig.job(task, {Value("1\r\n2,5\r\n")})).error, "reading 2 is not a number");
}

}  // namespace
}  // namespace canopy::test
