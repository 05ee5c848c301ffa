#include "hwgraph/hardware.h"

#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "hwgraph/allowance.h"
#include "hwgraph/catalogue.h"
#include "hwgraph/render.h"
#include "tests/support/support.h"

namespace canopy {
namespace {

using test::error_of;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;
using Names = std::vector<std::string>;

Result<HwGraph> declare(const std::string& text) {
  return read_hardware(Yaml::parse(text, "hw.yaml").value());
}
Result<HwGraph> recorded(const std::string& file) {
  return load_hardware(test::shared_data() / "hwloc" / file);
}

const Component& part(const HwGraph& graph, std::string_view name) {
  return graph.component(graph.find(name).value());
}

Names names(const HwGraph& graph, const std::vector<ComponentId>& ids) {
  Names found;
  for (const ComponentId id : ids) found.push_back(graph.component(id).name);
  return found;
}

Names path(const HwGraph& graph, std::string_view pu) {
  return names(graph, graph.compute_path(graph.find(pu).value()));
}

Names path(const HwGraph& graph, std::string_view pu, std::string_view memory) {
  return names(graph, graph.compute_path(graph.find(pu).value(), graph.find(memory).value()));
}

Names shared(const HwGraph& graph, std::string_view first, std::string_view second) {
  return names(graph, graph.shared(graph.find(first).value(), graph.find(second).value()));
}

std::vector<std::size_t> counts(const HwGraph& graph) {
  const auto [packages, numa_nodes, cores, threads, l2, l3, gpus] = count_hardware(graph);
  return {packages, numa_nodes, cores, threads, l2, l3, gpus};
}

TEST(ComputePath, IsTheShortestWayToTheNearestOrTheGivenMemory) {
  const HwGraph graph = declare(R"(
    components: [{name: cpu0, kind: cpu}, {name: hop0..1, kind: bus}, {name: scratch, kind: sram},
                 {name: far, kind: memory}, {name: near, kind: memory}]
    links: [[cpu0, hop0, hop1, far], [hop1, near], [cpu0, scratch, near]])")
                            .value();
  EXPECT_THAT(path(graph, "cpu0"), ElementsAre("scratch", "near"));
  EXPECT_THAT(path(graph, "cpu0", "far"), ElementsAre("hop0", "hop1", "far"));
}

TEST(ComputePath, GoesAroundOtherPus) {
  const HwGraph graph = declare(R"(
    components: [{name: cpu0..2, kind: cpu}, {name: hop0..1, kind: bus}, {name: dram, kind: memory}]
    links: [[cpu0, dram], [cpu1..2, cpu0], [cpu1, hop0, hop1, dram]])")
                            .value();
  EXPECT_THAT(path(graph, "cpu1"), ElementsAre("hop0", "hop1", "dram"));
  EXPECT_THAT(path(graph, "cpu2"), IsEmpty());
  EXPECT_THAT(shared(graph, "cpu0", "cpu1"), ElementsAre("dram"));
}

TEST(ComputePath, IsEmptyWithoutMemoryOrLinks) {
  EXPECT_THAT(path(declare("components: [{name: cpu0, kind: cpu}]").value(), "cpu0"), IsEmpty());
  EXPECT_THAT(path(declare("components: [{name: cpu0, kind: cpu}, {name: m, kind: memory}]").value(), "cpu0"),
              IsEmpty());
}

TEST(ComputePath, LeavesASubgraphByItsLinksOnlyFromPartsWithNoneOfTheirOwn) {
  const HwGraph graph = declare(R"(
    components:
      - name: board
        kind: group
        components: [{name: pair, kind: cluster, components: [{name: cpu0..1, kind: cpu}]}]
      - {name: hop0..2, kind: network}
      - {name: dram, kind: memory}
    links: [[board, dram], [cpu1, hop0, hop1, hop2, dram]])")
                            .value();
  EXPECT_THAT(path(graph, "cpu0"), ElementsAre("pair", "board", "dram"));
  EXPECT_THAT(path(graph, "cpu1"), ElementsAre("hop0", "hop1", "hop2", "dram"));
  EXPECT_THAT(names(graph, graph.parts_of(graph.find("pair"))), ElementsAre("cpu0", "cpu1"));
  EXPECT_EQ(part(graph, "hop0").role, Role::abstract);
}

TEST(Declared, KeepsOrderAndProperties) {
  const HwGraph graph = declare(R"(
    components:
      - {name: z, kind: gpu, slots: unlimited}
      - {name: cpu9..10, kind: cpu, model: big}
      - {name: q, kind: annealer, role: pu, slots: 3}
      - {name: dram, kind: memory, bandwidth: 10GB/s, capacity: 2GiB})")
                            .value();
  EXPECT_THAT(names(graph, graph.pus()), ElementsAre("z", "cpu9", "cpu10", "q"));
  EXPECT_EQ(part(graph, "z").slots, kUnlimitedSlots);
  EXPECT_EQ(part(graph, "z").model, "gpu");
  EXPECT_EQ(part(graph, "cpu10").slots, 1U);
  EXPECT_EQ(part(graph, "cpu10").model, "big");
  EXPECT_EQ(part(graph, "q").slots, 3U);
  EXPECT_EQ(part(graph, "dram").bandwidth, 10e9);
  EXPECT_EQ(part(graph, "dram").capacity, ByteCount{2} << 30);
}

TEST(Declared, AmendsAndExtendsItsBase) {
  const HwGraph graph = declare(R"(
    base: raspberry-pi-5
    components: [{name: dram, bandwidth: 9GB/s}, {name: soc, components: [{name: npu0, kind: npu}]}]
    links: [[npu0, memory-controller]])")
                            .value();
  EXPECT_EQ(part(graph, "dram").bandwidth, 9e9);
  EXPECT_EQ(part(graph, "dram").capacity, ByteCount{8} << 30);
  EXPECT_EQ(part(graph, "npu0").container, graph.find("soc"));
  EXPECT_THAT(shared(graph, "npu0", "cpu0"), ElementsAre("memory-controller", "dram"));
}

TEST(Declared, NamesThePlaceAndCauseOfEachFault) {
  const std::string two = "components: [{name: a0..1, kind: cpu}, {name: b0..2, kind: bus}]\n";
  const std::pair<std::string, std::string> cases[] = {
      {"\ncomponents: [{name: a, kind: cpus}]", "unknown kind 'cpus'; did you mean 'cpu'?"},
      {"\ncomponents: [{name: a, kind: annealer}]", "needs a 'role'"},
      {"\ncomponents: [{name: a, kind: x, role: boss}]", "unknown role 'boss'"},
      {"\ncomponents: [{name: a}]", "'kind' is missing"},
      {"\ncomponents: [{name: a, kind: cpu, slot: 1}]", "unknown key 'slot'"},
      {"\ncomponents: [{name: a, kind: cpu, slots: 0}]", "from 1 to"},
      {"\ncomponents: [{name: a, kind: memory, slots: 2}]", "only for a PU"},
      {"\ncomponents: [{name: a, kind: cpu, bandwidth: 1GB/s}]", "'bandwidth' is only for"},
      {"\ncomponents: [{name: a, kind: cpu, components: []}]", "only for a sub-graph"},
      {"\ncomponents: [{name: a, kind: memory, bandwidth: 0GB/s}]", "above zero"},
      {"\ncomponents: [{name: a, kind: memory, capacity: 0GB}]", "above zero"},
      {"\ncomponents: [{name: a, kind: memory, bandwidth: 3furlongs}]", "unknown unit 'furlongs'"},
      {"\ncomponents: [{name: a0..1, kind: cpu}, {name: a1, kind: gpu}]", "duplicate component 'a1'"},
      {"\ncomponents: [{name: a3..1, kind: cpu}]", "must ascend"},
      {"\ncomponents: [{name: a0..a3, kind: cpu}]", "not a range"},
      {"\ncomponents: [{name: a0..9999, kind: cpu}, {name: b, kind: cpu}]", "more than 10000 components"},
      {"\nlinks: []", "needs 'components' or a 'base'"},
      {two + "links: [[a0, dram]]", "unknown component 'dram'"},
      {two + "links: [a0, b0]", "two or more names"},
      {two + "links: [[a0, a0]]", "linked to itself"},
      {two + "links: [[a0, a1, b0]]", "in the middle"},
      {two + "links: [[a0..1, b0..2]]", "cannot pair up"},
      {"base: raspberry-pi-4\ncomponents: [{name: drm, bandwidth: 1GB/s}]", "did you mean 'dram'?"},
      {"base: raspberry-pi-4\ncomponents: [{name: dram, kind: cpu}]", "cannot change"},
      {"base: raspberry-pi-4\ncomponents: [{name: g, kind: group, components: [{name: soc}]}]",
       "cannot change"},
      {"\nbase: jetson-agx-orrin", "did you mean 'jetson-agx-orin'?"},
      {"\nbase: absent.xml", "absent.xml: cannot read"}};
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(error_of(declare(text)), AllOf(StartsWith("hw.yaml:2:"), HasSubstr(cause))) << text;
  }
}

TEST(Declared, RefusesAFileThatIsItsOwnBase) {
  const test::TempFolder folder;
  EXPECT_THAT(error_of(load_hardware(folder.write("a.yaml", "base: a.yaml"))), HasSubstr("its own base"));
}

TEST(Devices, EachLoadsAndEveryPuReachesMemory) {
  const std::map<std::string_view, std::vector<std::size_t>> expected = {
      {"gpu-server", {1, 1, 16, 16, 16, 1, 2}},     {"jetson-agx-orin", {1, 1, 12, 12, 12, 3, 1}},
      {"jetson-agx-xavier", {1, 1, 8, 8, 4, 1, 1}}, {"jetson-orin-nano", {1, 1, 6, 6, 6, 2, 1}},
      {"jetson-xavier-nx", {1, 1, 6, 6, 3, 1, 1}},  {"raspberry-pi-4", {1, 1, 4, 4, 1, 0, 1}},
      {"raspberry-pi-5", {1, 1, 4, 4, 4, 1, 1}}};
  ASSERT_EQ(device_names().size(), expected.size());
  for (const std::string_view device : device_names()) {
    const HwGraph graph = load_hardware(std::string(device)).value();
    EXPECT_EQ(counts(graph), expected.at(device)) << device;
    for (const ComponentId pu : graph.pus()) EXPECT_THAT(graph.compute_path(pu), Not(IsEmpty())) << device;
  }
}

TEST(Devices, XaviersDlaAndPvaShareSramAndDram) {
  const HwGraph graph = load_hardware("jetson-agx-xavier").value();
  EXPECT_THAT(shared(graph, "dla0", "pva0"), ElementsAre("sram", "memory-controller", "dram"));
  EXPECT_THAT(shared(graph, "dla0", "gpu0"), ElementsAre("memory-controller", "dram"));
  EXPECT_THAT(shared(graph, "cpu0", "cpu1"), ElementsAre("l2-0", "l3-0", "memory-controller", "dram"));
  EXPECT_THAT(shared(graph, "cpu0", "cpu2"), ElementsAre("l3-0", "memory-controller", "dram"));
}

TEST(Hwloc, CountsMatchThoseRecorded) {
  REQUIRE_SHARED_DATA();
  std::ifstream table(test::shared_data() / "hwloc/expected.tsv");
  std::string line;
  std::getline(table, line);
  int checked = 0;
  while (std::getline(table, line)) {
    std::istringstream row(line);
    std::string file;
    std::string format;
    std::vector<std::size_t> expected(7);
    row >> file >> format;
    for (std::size_t& count : expected) row >> count;
    const auto graph = recorded(file);
    if (!graph && format == "3.0") {
      EXPECT_THAT(error_of(graph), HasSubstr("cannot read XML format 3"));
      continue;
    }
    ASSERT_TRUE(graph) << error_of(graph);
    EXPECT_EQ(counts(*graph), expected) << file;
    for (const ComponentId pu : graph->pus()) EXPECT_THAT(graph->compute_path(pu), Not(IsEmpty())) << file;
    ++checked;
  }
  EXPECT_GE(checked, 13);
}

TEST(Hwloc, CpusComeByOsIndexAndMayLackLocalMemory) {
  REQUIRE_SHARED_DATA();
  const HwGraph graph = recorded("16amd64-8n2c-cpusets.xml").value();
  EXPECT_THAT(names(graph, graph.pus()), ElementsAre("cpu0", "cpu1", "cpu2", "cpu3", "cpu5", "cpu6", "cpu12",
                                                     "cpu13", "cpu14", "cpu15"));
  EXPECT_EQ(path(graph, "cpu5").back(), "numa2");
  EXPECT_THAT(path(graph, "cpu5"), Not(testing::Contains("machine")));
  EXPECT_THAT(path(graph, "cpu0"), testing::Contains("machine"));
  EXPECT_FALSE(part(graph, "cpu0").os_cpu);

  const HwGraph interleaved = recorded("24em64t-2n6c2t-pci.xml").value();
  EXPECT_EQ(names(interleaved, interleaved.pus())[1], "cpu1");
  EXPECT_THAT(shared(interleaved, "cpu0", "cpu12"),
              ElementsAre("core0", "l1-0", "l2-0", "l3-0", "package0", "numa0"));
  EXPECT_THAT(shared(interleaved, "cpu0", "cpu1"), IsEmpty());
}

TEST(Hwloc, AGpuWithThreeDriversIsOnePuWithItsOwnMemory) {
  REQUIRE_SHARED_DATA();
  const HwGraph graph = recorded("power8gpudistances.xml").value();
  EXPECT_EQ(names(graph, graph.pus()).back(), "gpu3");
  EXPECT_EQ(part(graph, "gpu3").model, "Tesla P100-SXM2-16GB");
  EXPECT_THAT(path(graph, "gpu3"), ElementsAre("gpu3-memory"));
  EXPECT_THAT(path(graph, "gpu3", "numa1"), ElementsAre("gpu3-pcie", "package1", "numa1"));
  EXPECT_EQ(part(graph, "gpu3-memory").capacity, ByteCount{16671616} * 1024);
}

TEST(Hwloc, AGpuSeenOnlyOnPciIsShownWithTheReason) {
  REQUIRE_SHARED_DATA();
  const HwGraph graph = recorded("24em64t-2n6c2t-pci.xml").value();
  EXPECT_EQ(graph.pus().size(), 24U);
  EXPECT_THAT(hardware_tree(graph),
              HasSubstr("pci-0000:06:00.0 [gpu, nVidia Corporation [10de:06d2]] cannot be used"));
}

TEST(Hwloc, HybridCpusFallIntoTwoModels) {
  REQUIRE_SHARED_DATA();
  for (const char* file :
       {"nvidia-dgx-gb10.derived.xml", "nvidia-dgx-gb10.v3.xml", "20em64t-hybrid.derived.xml",
        "Intel-RaptorLake-Corei7-1370P.xml", "AMD-1Ah-Zen5StrixPoint-RyzenAI9HX370.v3.xml"}) {
    const auto graph = recorded(file);
    if (error_of(graph).find("XML format 3") != std::string::npos) continue;
    std::set<std::string> models;
    for (const ComponentId pu : graph->pus()) models.insert(graph->component(pu).model);
    EXPECT_EQ(models.size(), 2U) << file;
  }
}

// A generated machine: one CPU, and a CUDA device with no PCI address, as on a Jetson.
std::string soc_xml(std::string_view format = "2.0") {
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="{0}">
  <object type="Machine" os_index="0" {1} allowed_cpuset="0x1" allowed_nodeset="0x1" gp_index="1">
    <object type="NUMANode" os_index="0" {1} gp_index="2" local_memory="1048576"/>
    <object type="PU" os_index="0" {1} gp_index="3"/>
    <object type="OSDev" gp_index="4" name="cuda0" osdev_type="5"><info name="GPUModel" value="Orin"/></object>
  </object>
</topology>
)",
                     format, R"(cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1")");
}

TEST(Hwloc, AGpuWithNoPciAddressUsesSystemMemory) {
  const test::TempFolder folder;
  const HwGraph graph = load_hardware(folder.write("soc.xml", soc_xml())).value();
  EXPECT_EQ(part(graph, "gpu0").model, "Orin");
  EXPECT_THAT(shared(graph, "gpu0", "cpu0"), ElementsAre("machine", "numa0"));
}

TEST(Hwloc, SaysWhyAFileCannotBeRead) {
  const test::TempFolder folder;
  const auto error = [&](const std::string& xml) {
    return error_of(load_hardware(folder.write("m.xml", xml)));
  };
  EXPECT_THAT(error(soc_xml("4.0")),
              AllOf(HasSubstr("m.xml: hwloc "), HasSubstr("cannot read XML format 4")));
  EXPECT_THAT(error(soc_xml().substr(0, 300)), HasSubstr("m.xml: the hwloc XML is corrupt"));
  EXPECT_THAT(error("<html/>"), HasSubstr("m.xml: not an hwloc XML file"));
  EXPECT_THAT(error(""), HasSubstr("m.xml: not an hwloc XML file"));
}

TEST(Allowance, IsTheLowestLimitOnTheGroupOrAboveIt) {
  const test::TempFolder root;
  const auto write = [&](const std::filesystem::path& file, std::string_view content) {
    std::filesystem::create_directories(root.path() / file.parent_path());
    root.write(file, content);
  };
  write("proc/self/cgroup", "0::/site/node\n");
  write("sys/fs/cgroup/site/node/memory.max", "max\n");
  EXPECT_EQ(cgroup_memory_limit(root.path()), std::nullopt);
  write("sys/fs/cgroup/site/memory.max", "5000\n");
  EXPECT_EQ(cgroup_memory_limit(root.path()), 5000U);
  write("sys/fs/cgroup/site/node/memory.max", "7000\n");
  EXPECT_EQ(cgroup_memory_limit(root.path()), 5000U);

  write("proc/self/cgroup", "5:cpu,cpuacct:/site\n4:memory:/docker/unmounted\n0::/\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
  EXPECT_EQ(cgroup_memory_limit(root.path()), 9000U);
}

TEST(Render, UsersTextStaysText) {
  const HwGraph graph =
      declare(R"(components: [{name: 'a"b\N&lt;', kind: cpu, model: "x\e[2J\ny"}])").value();
  EXPECT_THAT(hardware_tree(graph), StartsWith("a\"b\\N&lt; [cpu, x\uFFFD[2J\uFFFDy] (no path to memory)\n"));
  EXPECT_THAT(hardware_dot(graph), HasSubstr(R"(label="a\"b\\N&amp;lt;\ncpu)"));
  const Yaml json = Yaml::parse(hardware_json(graph), "out.json").value();
  EXPECT_EQ(json.at("components").items().at(0).at("name").text(), R"(a"b\N&lt;)");
  EXPECT_EQ(json.at("components").items().at(0).at("model").text(), "x\x1b[2J\ny");
}

}  // namespace
}  // namespace canopy
