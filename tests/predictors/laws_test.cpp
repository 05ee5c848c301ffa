// Slowdown laws, their fits, and the predictors of a node.
#include "hwgraph/hardware.h"
#include "hwgraph/power_mode.h"
#include "predictors/node_predictor.h"
#include "predictors/slowdown_fit.h"
#include "predictors/slowdown_laws.h"
#include "tasks/graph.h"
#include "tests/support/support.h"
#include "traverser/machine.h"

namespace canopy {
namespace {

using namespace std::chrono_literals;
using testing::DoubleNear;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr double kGB = 1e9;
constexpr MemoryLaw kXavierGpu{137 * kGB, 38.1 * kGB, 96.2 * kGB, 4.9, 45.3 * kGB, 87.2 * kGB, 1.11};

Result<HwGraph> hardware(const std::string& text) { return read_hardware(Yaml::parse(text, "box").value()); }

// The speeds of tasks that all go on, each given as its PU and its GB/s.
std::vector<double> speeds(const HwGraph& graph, const std::vector<std::pair<std::string, double>>& tasks,
                           const Calibration* calibration = nullptr) {
  Traverser traverser;
  const std::vector<MachinePu> pus = add_machine(traverser, graph, calibration);
  std::vector<double> found;
  for (ActivityId timed = 0; timed < tasks.size(); ++timed) {
    traverser.clear();
    for (ActivityId id = 0; id < tasks.size(); ++id) {
      const MachinePu& pu =
          *std::ranges::find(pus, graph.find(tasks[id].first).value(), &MachinePu::component);
      const Task task{.memory_bandwidth = tasks[id].second * kGB};
      std::vector<Demand> demands;
      pu.add_demands({.work = id, .task = &task}, demands);
      traverser.add_task({.pus = {&pu.id, 1}, .work = id == timed ? Duration(1s) : 24h, .demands = demands});
    }
    traverser.run();
    found.push_back(1 / to_seconds(traverser.end(timed)));
  }
  return found;
}

auto near(double value) { return DoubleNear(value, 1e-4); }

TEST(Pccs, FollowsThePublishedFormulaInEachRegion) {
  const auto percent = [](double x, double y) { return 100 * speed_under(kXavierGpu, x * kGB, y * kGB); };
  EXPECT_NEAR(percent(30, 60), 100 - 4.9 * 30 / 137, 1e-9);
  EXPECT_NEAR(percent(50, 20), 100 - 4.9 * 50 / 137, 1e-9);
  EXPECT_NEAR(percent(60, 40), 100 - (60 + 40 - 87.2) * 1.11, 1e-9);
  EXPECT_NEAR(percent(60, 90), 100 - (60 + 45.3 - 87.2) * 1.11, 1e-9);
  EXPECT_NEAR(percent(100, 20), 100 - (100 + 20 - 87.2) * 1.11 * (100 + 45.3 - 87.2) / 45.3, 1e-9);
  EXPECT_GT(percent(100, 0.01), 99.9);
}

TEST(Pccs, EachClassOfPuHasItsOwnFiguresAndALoneTaskIsNotSlowed) {
  const HwGraph xavier = load_hardware("jetson-agx-xavier").value();
  EXPECT_THAT(speeds(xavier, {{"cpu0", 50}, {"gpu0", 60}}),
              ElementsAre(near(1 - (50 + 46.6 - 82.8) * 0.0057), near(1 - (60 + 45.3 - 87.2) * 0.0111)));
  for (const char* pu : {"cpu0", "gpu0", "dla0", "pva0"})
    EXPECT_THAT(speeds(xavier, {{pu, 150}}), Each(near(1)));
}

TEST(Pccs, ManySmallUsersStayWithinThePeak) {
  std::vector<std::pair<std::string, double>> tasks = {{"cpu7", 4}};
  for (int cpu = 0; cpu < 7; ++cpu) tasks.emplace_back(fmt::format("cpu{}", cpu), 30);
  const std::vector<double> found = speeds(load_hardware("jetson-agx-xavier").value(), tasks);
  EXPECT_GT(found[0], 0.99);
  EXPECT_NEAR(4 * found[0] + 7 * 30 * found[1], 136.5, 1e-3);
}

TEST(Tenancy, ListedSpeedsHoldAndFurtherTenantsDivideTheThroughput) {
  const HwGraph gpu =
      hardware(
          "components: {name: g, kind: gpu, slots: unlimited, slowdown: {law: tenancy, speeds: [0.8, 0.6]}}")
          .value();
  const std::array expected = {1.0, 0.8, 0.6, 0.45};
  for (std::size_t count = 1; count <= expected.size(); ++count)
    EXPECT_THAT(speeds(gpu, {count, {"g", 0}}), Each(near(expected[count - 1])));
}

const std::string kPairs = R"(
components:
  - {name: cpu0..2, kind: cpu}
  - {name: inner, kind: cache, capacity: 1MiB, slowdown: {law: tenancy, speeds: 0.7}}
  - {name: outer, kind: cache, capacity: 8MiB, slowdown: {law: cache, speed: 0.5, at: 4GB/s}}
  - {name: dram, kind: memory}
links: [[cpu0..1, inner, outer, dram], [cpu2, outer]]
)";

TEST(Laws, TasksContendWhereTheirPathsMeet) {
  const HwGraph box = hardware(kPairs).value();
  EXPECT_THAT(speeds(box, {{"cpu0", 4}, {"cpu1", 4}}), Each(near(0.7)));
  EXPECT_THAT(speeds(box, {{"cpu0", 4}, {"cpu2", 4}}), Each(near(0.5)));
  EXPECT_THAT(speeds(box, {{"cpu0", 4}, {"cpu2", 2}}), Each(near(1 / 1.5)));
  EXPECT_THAT(speeds(box, {{"cpu0", 4}, {"cpu2", 0}}), Each(near(1)));
}

TEST(Laws, WhatWasMeasuredReplacesWhatWasDeclared) {
  const HwGraph box = hardware(kPairs).value();
  const auto measured = std::make_shared<PuCalibration>();
  for (const std::size_t step : {1, 2})
    measured->laws.push_back({part_signature(box.component(*box.find("outer")), step), CacheLaw{0.8, kGB}});
  const Calibration calibration{{{box.component(0), measured}}};
  EXPECT_THAT(speeds(box, {{"cpu0", 1}, {"cpu2", 1}}, &calibration), Each(near(0.8)));

  // The first only harms, and the second only suffers.
  for (MeasuredLaw& law : measured->laws) law.uses = {{0, {2 * kGB, 0}}, {1, {0, 2 * kGB}}};
  EXPECT_THAT(speeds(box, {{"cpu0", 1}, {"cpu2", 1}}, &calibration), ElementsAre(near(1), near(0.5)));

  for (MeasuredLaw& law : measured->laws) law.terms = CacheLaw();
  Traverser traverser;
  const Task task{.memory_bandwidth = kGB};
  EXPECT_TRUE(add_machine(traverser, box)[2].is_loaded_by({.task = &task}));
  EXPECT_FALSE(add_machine(traverser, box, &calibration)[2].is_loaded_by({.task = &task}));
}

TEST(Laws, AWrongDeclarationNamesItsPlace) {
  const std::pair<const char*, const char*> cases[] = {
      {"kind: cache, slowdown: {law: cash}", "unknown law 'cash'"},
      {"kind: cache, slowdown: {law: cache, speed: 91, at: 1GB/s}", "a relative speed is from"},
      {"kind: cache, slowdown: {law: cache, speed: 0.9}", "'at'"},
      {"kind: cache, slowdown: [{law: cache}, {law: cache, pus: gpu}]", "already covers"},
      {"kind: cpu, slowdown: {law: tenancy, pus: cpus}", "did you mean 'cpu'"},
      {"kind: cpu, slowdown: {law: pccs}", "a PU's law is tenancy"},
      {"kind: cache, predictor: roofline", "only for a PU"},
      {"kind: cpu, peak: {operations: 0}", "operations a second"}};
  for (const auto& [fields, cause] : cases) {
    EXPECT_THAT(test::error_of(hardware(fmt::format("components: [{{name: x, {}}}]", fields))),
                testing::AllOf(HasSubstr("box:1:"), HasSubstr(cause)));
  }
}

TEST(Fit, PccsIsRecoveredWellEnoughForCoRunsThatItNeverSaw) {
  std::vector<CoRun> seen;
  std::vector<CoRun> unseen;
  for (const double own : {15, 30, 50, 70, 90}) {
    for (const double rivals : {10, 25, 45, 90}) {
      seen.push_back({own * kGB, rivals * kGB, {speed_under(kXavierGpu, own * kGB, rivals * kGB)}});
      unseen.push_back({(own - 6) * kGB, (rivals + 7) * kGB});
      unseen.back().speed.value = speed_under(kXavierGpu, unseen.back().own, unseen.back().rivals);
    }
  }
  EXPECT_GT(fit_error(MemoryLaw(), unseen), 0.05);
  EXPECT_LT(fit_error(fit_memory(seen, 137 * kGB), unseen), 0.01);
}

TEST(Fit, ALossWithinTheNoiseIsNone) {
  const MeasuredSpeed noisy = MeasuredSpeed::of({0.8, 1.1, 0.95, 1.05, 0.85, 0.94, 1.02});
  const MeasuredSpeed steady = MeasuredSpeed::of({0.95, 0.951, 0.949, 0.5, 0.95, 0.952, 0.948});
  const auto fitted_speeds = [](MeasuredSpeed speed) {
    const std::array runs = {CoRun{kGB, kGB, speed}};
    return std::vector{speed_under(fit_tenancy(std::array{CoRun{1, 1, speed}}), 1, 1),
                       speed_under(fit_cache(runs), kGB, kGB),
                       speed_under(fit_memory(runs, 2 * kGB), kGB, kGB)};
  };
  EXPECT_THAT(fitted_speeds(noisy), Each(1));
  EXPECT_THAT(fitted_speeds(steady), Each(near(0.95)));
}

class Predictors : public testing::Test {
 protected:
  static NodePredictor node(const std::string& fields_of_gpu, NodePredictor::Named named = {}) {
    const std::string text =
        "components: [{name: cpu0, kind: cpu, model: A, peak: {operations: 1e9, memory: 1GB/s}},"
        "{name: gpu0, kind: gpu, " +
        fields_of_gpu + "}]";
    return {{"cam"}, hardware(text).value(), "", std::move(named)};
  }
  TaskShape on(std::uint32_t pu) const { return {.key = 1, .pu = pu, .work = 2, .task = &task_}; }
  Duration typical(const Predictor& predictor, std::uint32_t pu) const {
    return predictor.predict(on(pu)).value_or(Estimate{-1ns}).typical;
  }

  const std::string peak_ = "peak: {operations: 1e11, memory: 10GB/s}";
  Task task_;
};

TEST_F(Predictors, TheRooflineStandsInUntilThereIsAProfile) {
  NodePredictor predictor = node(peak_);
  EXPECT_FALSE(predictor.predict(on(1)));
  task_.operations = 1e9;
  EXPECT_EQ(typical(predictor, 1), 10ms);
  task_.bytes_moved = 300'000'000;
  EXPECT_EQ(typical(predictor, 1), 30ms);
  predictor.observe(on(1), 70ms);
  EXPECT_EQ(typical(predictor, 1), 70ms);
  EXPECT_FALSE(node("model: unrated").predict(on(1)));
}

TEST_F(Predictors, TheRooflineInfersTheWorkFromAnotherPu) {
  NodePredictor predictor = node(peak_);
  predictor.observe(on(0), 200ms);
  EXPECT_EQ(typical(predictor, 1), 2ms);
  task_.memory_bandwidth = 0.9 * kGB;
  EXPECT_EQ(typical(predictor, 1), 20ms);
}

TEST_F(Predictors, AChosenRooflineCarriesThePusEfficiencyToOtherTasks) {
  NodePredictor predictor = node(peak_ + ", predictor: roofline");
  task_.operations = 1e9;
  predictor.observe(on(1), 40ms);
  task_.operations = 2e9;
  EXPECT_EQ(typical(predictor, 1), 80ms);
}

struct Moody : Predictor {
  std::function<std::optional<Estimate>()> answer;
  std::vector<Duration> seen;
  std::optional<Estimate> predict(const TaskShape&) const override { return answer(); }
  void observe(const TaskShape&, Duration elapsed) override { seen.push_back(elapsed); }
  void doubt(const TaskShape&) override {}
};

TEST_F(Predictors, AUsersOwnGoesFirstOnItsPuAndCannotDoHarm) {
  const auto own = std::make_shared<Moody>();
  NodePredictor predictor = node("predictor: moody", {{"moody", own}});
  predictor.observe(on(0), 3ms);
  predictor.observe(on(1), 5ms);
  EXPECT_THAT(own->seen, ElementsAre(5ms));
  own->answer = [] { return Estimate{9ms, 1ms}; };
  EXPECT_EQ(predictor.predict(on(1))->bound, 9ms);
  EXPECT_EQ(typical(predictor, 0), 3ms);
  own->answer = []() -> Estimate { throw Error("no idea"); };
  EXPECT_EQ(typical(predictor, 1), 5ms);
  EXPECT_THAT(test::error_of(attempt([&] { node("predictor: rooflin"); })),
              HasSubstr("did you mean 'roofline'"));
}

TEST_F(Predictors, ProfilesAreKeptApartByPowerModeAndSurviveTheirFile) {
  NodePredictor predictor = node("power_mode: 15W");
  predictor.observe(on(0), 3ms);
  predictor.observe(on(1), 5ms);
  predictor.set_calibration(
      0, std::make_shared<PuCalibration>(PuCalibration{{}, {{"1 memory", kXavierGpu, {{2, {3, 4}}}}}}));
  predictor.set_os_power_mode("powersave");
  EXPECT_EQ(predictor.profiles_of(0).times.samples(on(0)).size(), 0);
  EXPECT_TRUE(predictor.calibration()->entries.empty());
  EXPECT_EQ(typical(predictor, 1), 5ms);

  const std::string text = predictor.profiles().serialise();
  EXPECT_EQ(Profiles::parse(text, "file")->serialise(), text);
  const NodePredictor restarted(Profiles::parse(text, "file").value(), predictor.hardware());
  EXPECT_EQ(typical(restarted, 0), 3ms);
  EXPECT_EQ(restarted.calibration()->entries.at(0).measured->laws.at(0).uses.at(2).felt, 4);
  for (std::size_t size = 0; size < text.size() - 2; size += 7)
    EXPECT_FALSE(Profiles::parse(text.substr(0, size), "file"));
}

TEST(PowerMode, IsWhatTheSystemReports) {
  const test::TempFolder root;
  EXPECT_EQ(os_power_mode(1, root.path()), "");
  for (const char* folder : {"var/lib/nvpmodel", "sys/devices/system/cpu/cpu1/cpufreq"})
    std::filesystem::create_directories(root.path() / folder);
  root.write("var/lib/nvpmodel/status", "pmode:0002 fmode:quiet");
  root.write("sys/devices/system/cpu/cpu1/cpufreq/scaling_governor", "schedutil\n");
  EXPECT_EQ(os_power_mode(1, root.path()), "pmode:0002 schedutil");
}

}  // namespace
}  // namespace canopy
