#include "traverser/prediction.h"

#include <fstream>
#include <sstream>

#include "tasks/basic/basic.h"
#include "tasks/graph_file.h"
#include "tests/support/support.h"

namespace canopy {
namespace {

using testing::HasSubstr;

constexpr std::string_view kSite = R"(nodes:
- {name: server, hardware: &one {components: [{name: cpu0, kind: cpu}]}}
- {name: cam, parent: server, link: {bandwidth: 1MB/s, latency: 2ms}, hardware: *one}
- {name: rack, parent: server, link: {latency: 1ms}, hardware: none}
- {name: free, parent: server, hardware: *one}
- {name: island, hardware: *one}
- {name: unused, parent: server, hardware: absent.xml}
- name: box
  parent: rack
  link: {bandwidth: 10MB/s}
  hardware:
    components:
      - {name: cpu0, kind: cpu}
      - {name: cpu1, kind: cpu}
      - {name: gpu0, kind: gpu, slots: unlimited}
      - {name: l2, kind: cache, bandwidth: 8GB/s}
      - {name: dram, kind: memory, bandwidth: 20GB/s}
    links: [[cpu0, l2], [cpu1, l2], [l2, dram], [gpu0, dram]]
)";

KindCatalog basic_kinds() {
  KindCatalog kinds;
  for (const Kind& kind : {noop_kind(), spin_kind(), command_kind({})}) kinds.add(kind).value();
  return kinds;
}

Topology topology_of(std::string_view text) {
  return read_topology(Yaml::parse(std::string(text), "site.yaml").value()).value();
}

// Each task's place, start and end in milliseconds, or the error.
std::string timeline(const std::string& tasks, std::string_view topology = kSite, bool unlimited = false) {
  const test::TempFolder folder;
  std::vector<std::string> places;
  const Graph graph = load_graph(folder.write("g.yaml", "tasks:" + tasks), basic_kinds(), &places).value();
  const auto prediction = predict(topology_of(topology), graph, basic_kinds(), {unlimited, places});
  if (!prediction) return prediction.error().what();
  std::string text;
  for (const PredictedTask& task : prediction->tasks) {
    text += fmt::format("{}/{} {:g}-{:g}, ", task.node, task.pu, to_seconds(task.start) * 1e3,
                        to_seconds(task.end) * 1e3);
  }
  return text + fmt::format("all {:g}", to_seconds(prediction->makespan) * 1e3);
}

TEST(Predict, EachEdgeIsATransferThroughTheTree) {
  EXPECT_EQ(timeline(R"(
- {id: read, kind: spin, time: 1ms, output: 10kB, node: cam}
- {id: near, kind: noop, after: read, node: cam}
- {id: far1, kind: spin, time: 5ms, after: read, node: box, pu: cpu0}
- {id: far2, kind: noop, after: read, node: box, pu: cpu1}
- {id: back, kind: noop, after: far1, node: cam})"),
            "cam/cpu0 0-1, cam/cpu0 1-1, box/cpu0 24-29, box/cpu1 24-24, cam/cpu0 32-32, all 32");
}

TEST(Predict, DirectionsAreApartAndAbsentFiguresAreFree) {
  EXPECT_EQ(timeline(R"(
- {id: a, kind: noop, output: 10kB, node: cam}
- {id: b, kind: noop, output: 10kB, node: server}
- {id: up, kind: noop, after: a, node: server}
- {id: down, kind: noop, after: b, node: cam}
- {id: aside, kind: noop, after: b, node: free})"),
            "cam/cpu0 0-0, server/cpu0 0-0, server/cpu0 12-12, cam/cpu0 12-12, free/cpu0 0-0, all 12");
}

// The cache stops the CPUs at 1/2, so they use 8 of the memory's 20, which leaves 12/15 for the GPU.
TEST(Predict, TasksContendWhereTheirPathsMeet) {
  EXPECT_EQ(timeline(R"(
- {id: a, kind: spin, time: 10ms, uses: {memory: 8GB/s}, node: box, pu: cpu0}
- {id: b, kind: spin, time: 10ms, uses: {memory: 8GB/s}, node: box, pu: cpu1}
- {id: c, kind: spin, time: {cpu: 1s, gpu: 8ms}, uses: {memory: 15GB/s}, node: box, needs: {pu: gpu}})"),
            "box/cpu0 0-20, box/cpu1 0-20, box/gpu0 0-10, all 20");
}

TEST(Predict, FurtherCoresAreTheNextOfTheClass) {
  EXPECT_EQ(timeline(R"(
- {id: a, kind: spin, time: 4ms, needs: {cores: 2}, node: box, pu: cpu1}
- {id: b, kind: spin, time: 1ms, node: box, pu: cpu0})"),
            "box/cpu1 0-4, box/cpu0 4-5, all 5");
}

TEST(Predict, PinsMayBeLeftOutWhereThereIsNoChoice) {
  const std::string tasks = " [{id: a, kind: spin, time: 4ms}, {id: b, kind: spin, time: 1ms}]";
  const std::string_view solo = "nodes: [{name: solo, hardware: {components: [{name: c, kind: cpu}]}}]";
  EXPECT_EQ(timeline(tasks, solo), "solo/c 0-4, solo/c 4-5, all 5");
  EXPECT_EQ(timeline(tasks, solo, true), "/ 0-4, / 0-1, all 4");
}

TEST(Predict, ErrorsNameTheTaskAndItsLine) {
  const std::pair<std::string, std::string> cases[] = {
      {"kind: noop", "it is not pinned; give it a 'node'"},
      {"kind: noop, node: box", "it is not pinned; give it a 'pu' of node 'box' (its PUs: cpu0, cpu1, gpu0)"},
      {"kind: noop, node: bax", "no node is named 'bax'"},
      {"kind: noop, node: rack", "node 'rack' has no PU that can run it"},
      {"kind: noop, node: box, pu: dram", "node 'box' has no PU named 'dram'"},
      {"kind: noop, node: box, pu: cpu0, needs: {pu: gpu}", "it needs a PU of class 'gpu'"},
      {"kind: noop, node: cam, needs: {cores: 2}", "it needs 2 cores, and node 'cam' has 1"},
      {"kind: noop, node: cam, within: rack", "node 'cam' is not within 'rack'"},
      {"kind: noop, node: island, after: first", "no route leads from node 'cam' to node 'island'"},
      {"kind: command, params: {name: x}, node: cam", "it has no 'time'"},
      {"kind: spin, time: {gpu: 1ms}, node: cam, pu: cpu0", "it has no 'time' for a PU of class 'cpu'"},
      {"kind: spin, time: 365d, uses: {memory: 1TB/s}, node: box, pu: cpu0", "it would not end"},
  };
  for (const auto& [keys, expected] : cases) {
    EXPECT_THAT(timeline("\n- {id: first, kind: noop, node: cam}\n- {id: t, " + keys + "}"),
                HasSubstr("g.yaml:3:3: task 't': " + expected));
  }
}

TEST(Predict, APuForEachTaskGivesAWorkflowsCriticalPath) {
  REQUIRE_SHARED_DATA();
  const auto folder = test::shared_data() / "workflows";
  std::ifstream table(folder / "expected.tsv");
  std::string line;
  std::getline(table, line);
  int checked = 0;
  for (; std::getline(table, line); ++checked) {
    std::istringstream row(line);
    const std::vector<std::string> cells{std::istream_iterator<std::string>(row), {}};
    SCOPED_TRACE(cells.at(0));
    Graph graph = load_graph(folder / cells.at(0), basic_kinds()).value();
    EXPECT_EQ(graph.tasks.size(), std::stoul(cells.at(2)));
    std::size_t edges = 0;
    for (const Task& task : graph.tasks) edges += task.after.size();
    EXPECT_EQ(edges, std::stoul(cells.at(3)));
    const Prediction unlimited =
        predict(topology_of(kSite), graph, basic_kinds(), {.unlimited = true}).value();
    EXPECT_NEAR(to_seconds(unlimited.makespan), std::stod(cells.at(10)), 1e-6);

    for (Task& task : graph.tasks) task.node = "cam";
    const Prediction one_pu = predict(topology_of(kSite), graph, basic_kinds()).value();
    EXPECT_NEAR(to_seconds(one_pu.makespan), std::stod(cells.at(9)), 1e-6);
  }
  EXPECT_GE(checked, 11);
}

}  // namespace
}  // namespace canopy
