#include "hwgraph/gpu_device.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/json.h"
#include "base/yaml.h"
#include "base/yaml_values.h"

namespace canopy {
namespace {

constexpr std::array<std::string_view, 3> kShareNames = {"nothing", "green contexts", "MPS"};

std::string_view name_of(GpuDevice::Shares shares) {
  return kShareNames.at(static_cast<std::size_t>(shares));
}

GpuDevice read_device(const Yaml& map) {
  const auto whole = [&](const char* key) { return map.at(key).integer(0, 1LL << 50); };
  GpuDevice gpu{
      .number = static_cast<int>(whole("number")),
      .selector = map.at("selector").text(),
      .model = map.at("model").text(),
      .pci = map.at("pci").text(),
      .obstacle = map.at("obstacle").text(),
      .capability = static_cast<int>(whole("capability")),
      .multiprocessors = static_cast<int>(whole("multiprocessors")),
      .copy_engines = static_cast<int>(whole("copy_engines")),
      .memory = static_cast<ByteCount>(whole("memory_bytes")),
      .room = static_cast<ByteCount>(whole("room_bytes")),
      .memory_bandwidth = map.at("memory_bytes_per_s").number(),
      .pcie_bandwidth = map.at("pcie_bytes_per_s").number(),
      .power_limit = map.at("power_limit_w").number(),
      .shares = static_cast<GpuDevice::Shares>(read_choice(map.at("shares"), "way of sharing", kShareNames))};
  for (const Yaml& link : map.at("nvlinks").items())
    gpu.nvlinks.push_back({link.at("peer").text(), link.at("bytes_per_s").number()});
  return gpu;
}

}  // namespace

std::string pci_address(unsigned domain, unsigned bus, unsigned device, unsigned function) {
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, device, function);
}

std::string describe(const GpuDevice& gpu) {
  std::string text = fmt::format("CUDA {}.{}, {} SMs, {} copy engines", gpu.capability / 10,
                                 gpu.capability % 10, gpu.multiprocessors, gpu.copy_engines);
  if (gpu.power_limit > 0) text += fmt::format(", up to {:g}W", gpu.power_limit);
  return fmt::format("{}, shares held by {}", text, name_of(gpu.shares));
}

std::string gpu_json(const GpuDevice& gpu) {
  std::vector<std::string> links(gpu.nvlinks.size());
  std::ranges::transform(gpu.nvlinks, links.begin(), [](const GpuDevice::NvLink& link) {
    return fmt::format(R"({{"peer": {}, "bytes_per_s": {}}})", json_string(link.peer), link.bandwidth);
  });
  return fmt::format(
      R"({{"number": {}, "selector": {}, "model": {}, "pci": {}, "obstacle": {}, "capability": {}, )"
      R"("multiprocessors": {}, "copy_engines": {}, "memory_bytes": {}, "room_bytes": {}, )"
      R"("memory_bytes_per_s": {}, "pcie_bytes_per_s": {}, "power_limit_w": {}, "shares": "{}", )"
      R"("nvlinks": [{}]}})",
      gpu.number, json_string(gpu.selector), json_string(gpu.model), json_string(gpu.pci),
      json_string(gpu.obstacle), gpu.capability, gpu.multiprocessors, gpu.copy_engines, gpu.memory, gpu.room,
      gpu.memory_bandwidth, gpu.pcie_bandwidth, gpu.power_limit, name_of(gpu.shares), fmt::join(links, ", "));
}

std::string survey_json(const GpuSurvey& survey) {
  std::vector<std::string> devices(survey.devices.size());
  std::ranges::transform(survey.devices, devices.begin(), gpu_json);
  return fmt::format(R"({{"failure": {}, "devices": [{}]}})", json_string(survey.failure),
                     fmt::join(devices, ", "));
}

Result<GpuSurvey> read_survey(const std::string& json) {
  return attempt([&] {
    const Yaml map = Yaml::parse(json, "canopy-gpu's answer").value();
    GpuSurvey survey{.failure = map.at("failure").text()};
    for (const Yaml& device : map.at("devices").items()) survey.devices.push_back(read_device(device));
    return survey;
  });
}

}  // namespace canopy
