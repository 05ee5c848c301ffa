#include <cmath>

#include "base/files.h"
#include "hwgraph/gpu_parts.h"
#include "orchestrator/node/calibration/gpu_procedure.h"
#include "orchestrator/node/worker/gpu_workers.h"
#include "tests/orchestrator/core/cluster.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

const std::string kCard =
    "hardware: {components: [{name: cpu0, kind: cpu}, {name: dram, kind: memory}, {name: gpu0, kind: gpu, "
    "slots: 3}, "
    "{name: vram, kind: memory, capacity: 10GB}], links: [[cpu0, dram], [gpu0, vram]]}";
const std::string kBoard =
    "hardware: {components: [{name: cpu0, kind: cpu}, {name: gpu0, kind: gpu, slots: 3}, {name: dram, kind: "
    "memory}], "
    "links: [[cpu0, dram], [gpu0, dram]]}";

std::string on_gpu(const std::string& memory, const std::string& deadline = "10s") {
  return spin("100ms", deadline, "needs: {pu: gpu, gpu_memory: " + memory + "}");
}

TEST(GpuMemory, IsReservedAtAdmissionAndFreedAtTheEnd) {
  Cluster cluster(alone(kCard));
  EXPECT_THAT(outcome(cluster.run("cam", on_gpu("11GB"))),
              HasSubstr("has 10GB of the 11GB of GPU memory needed"));
  const auto first = cluster.submit("cam", on_gpu("6GB"));
  EXPECT_THAT(outcome(cluster.run("cam", on_gpu("5GB"))), HasSubstr("too little free GPU memory"));
  EXPECT_EQ(cluster.run("cam", spin("{cpu: 1s, gpu: 1ms}", "10s", "needs: {gpu_memory: 5GB}")).tasks[0].pu,
            "cpu0");
  EXPECT_EQ(outcome(cluster.wait(first)), "ok");
  EXPECT_EQ(outcome(cluster.run("cam", on_gpu("10GB"))), "ok");
}

TEST(GpuMemory, CountsOnlyAsManyTasksAsRunAtOnceAndMakesBackgroundWorkWait) {
  Cluster cluster(alone(kCard));
  std::vector<std::uint64_t> runs(6);
  for (auto& run : runs) run = cluster.submit("cam", on_gpu("3GB"));
  const RunReport background = cluster.run("cam", on_gpu("5GB", ""));
  for (const auto run : runs) EXPECT_EQ(outcome(cluster.wait(run)), "ok");
  EXPECT_EQ(outcome(background), "ok");
  EXPECT_GE(background.latency, 500ms);
}

TEST(GpuMemory, OfABoardIsTheHosts) {
  Cluster cluster(alone(kBoard));
  cluster.submit("cam", on_gpu("600MB"));
  EXPECT_THAT(outcome(cluster.run("cam", spin("1ms", "1s", "needs: {pu: cpu, memory: 600MB}"))),
              HasSubstr("memory"));
  EXPECT_THAT(outcome(cluster.run("cam", on_gpu("600MB"))), HasSubstr("GPU memory"));
  EXPECT_EQ(outcome(cluster.run("cam", on_gpu("300MB"))), "ok");
}

TEST(GpuMemory, OfAModelIsSharedByItsTasksAndKeptUntilItIsLongIdle) {
  Cluster cluster(alone(kCard));
  const auto graph = std::make_shared<Graph>(Cluster::graph(on_gpu("6GB")));
  const Value model = Value("weights").with_digest();
  graph->inputs.push_back({"model", model, true});
  graph->tasks[0].after.push_back({Source::From::input, 0});
  EXPECT_EQ(outcome(cluster.wait(cluster.submit("cam", graph, {model}))), "ok");
  const auto first = cluster.submit("cam", graph, {model});
  EXPECT_EQ(outcome(cluster.wait(cluster.submit("cam", graph, {model}))), "ok");
  EXPECT_EQ(outcome(cluster.wait(first)), "ok");
  EXPECT_THAT(outcome(cluster.run("cam", on_gpu("5GB"))), HasSubstr("GPU memory"));
  cluster.advance(kGpuModelsStay + 2s);
  EXPECT_EQ(outcome(cluster.run("cam", on_gpu("5GB"))), "ok");
}

TEST(GpuWorkers, UnderMpsGiveEachShareAProcessWithThatLimit) {
  const TempFolder folder;
  const std::vector<std::string> command = {
      "/bin/sh", "-c",
      "echo $CUDA_VISIBLE_DEVICES ${CUDA_MPS_ACTIVE_THREAD_PERCENTAGE-} >> \"$0\"; exec cat <&3",
      folder.path() / "started"};
  for (const auto shares : {GpuDevice::Shares::mps, GpuDevice::Shares::green_contexts}) {
    worker::GpuWorkers workers(std::make_shared<GpuDevice>(GpuDevice{.selector = "GPU-1", .shares = shares}));
    const auto whole = workers.worker_for(command, 1);
    EXPECT_EQ(workers.worker_for(command, 1), whole);
    EXPECT_EQ(workers.worker_for(command, 0.25) != whole, shares == GpuDevice::Shares::mps);
  }
  const std::string started = read_file(folder.path() / "started", 1000).value();
  EXPECT_EQ(std::ranges::count(started, '\n'), 3);
  EXPECT_THAT(started, HasSubstr("GPU-1 25\n"));
}

// Probes keep n^-0.5 of their speed among n, and the task n^-0.8.
class ModelledGpu final : public calibration::GpuBench {
 public:
  explicit ModelledGpu(double noise) : noise_(noise) {}

  Result<double> rate(std::uint32_t /*pu*/, const Work& work, std::uint32_t tenants) override {
    ++trials_;
    if (trials_ % 10 == 0) return Error("no room");
    const double alone = work == Work("upload") ? 20e9 : 1e12;
    return alone * std::pow(tenants, work.index() == 0 ? -0.5 : -0.8) *
           (1 + noise_ * std::sin(trials_ * trials_));
  }
  Duration elapsed() const override { return trials_ * 40ms; }

 private:
  double noise_;
  int trials_ = 0;
};

calibration::Results calibrated(double noise, bool with_task, Duration limit = 20s) {
  HwParts parts;
  for (const int number : {0, 1}) parts.add(gpu_component({.number = number, .model = "like"}));
  const HwGraph hardware(parts);
  auto agenda = calibration::plan_gpu_experiments(hardware);
  EXPECT_EQ(agenda.size(), 1U);
  if (with_task) agenda[0].subject = 0;
  ModelledGpu bench(noise);
  return calibrate_gpus(bench, hardware, agenda, {}, {limit});
}

TEST(GpuCalibration, FitsEachNumberOfTenantsAndPrefersATasksLawToTheProbes) {
  for (const bool with_task : {false, true}) {
    const PuCalibration found = calibrated(0.01, with_task).by_victim.at(0);
    EXPECT_NEAR(found.peak.copy, 20e9, 0.3e9);
    const std::vector<double> speeds = std::get<TenancyLaw>(found.laws.at(0).terms).speeds;
    ASSERT_EQ(speeds.size(), 7U);
    for (std::size_t i = 0; i < speeds.size(); ++i)
      EXPECT_NEAR(speeds[i] / std::pow(i + 2, with_task ? -0.8 : -0.5), 1, 0.02) << i + 2;
  }
}

TEST(GpuCalibration, StoresNothingThatWasDisturbedOrCutShort) {
  for (const auto& results : {calibrated(0.6, false), calibrated(0, false, 300ms)}) {
    EXPECT_EQ(std::ranges::count(results.findings, true, &Finding::stored), 0);
    EXPECT_TRUE(results.by_victim.at(0).laws.empty());
  }
}

}  // namespace
}  // namespace canopy::test
