#include "hwgraph/allowance.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <string>
#include <system_error>

namespace canopy {
namespace {

void lower_to_number_in(const std::filesystem::path& file, std::optional<ByteCount>& limit) {
  ByteCount number = 0;
  // A missing file, or the word "max", is no limit.
  if (std::ifstream(file) >> number) limit = std::min(number, limit.value_or(number));
}

}  // namespace

std::vector<int> allowed_cpus() {
  std::array<cpu_set_t, 8> mask{};  // the kernel supports up to 8,192 CPUs
  if (sched_getaffinity(getpid(), sizeof mask, mask.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot read the CPU affinity");
  }
  std::vector<int> cpus;
  for (std::size_t cpu = 0; cpu < sizeof mask * 8; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

ByteCount allowed_memory() {
  const ByteCount installed = static_cast<ByteCount>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return std::min(installed, cgroup_memory_limit().value_or(installed));
}

std::optional<ByteCount> cgroup_memory_limit(const std::filesystem::path& root) {
  std::optional<ByteCount> limit;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string group;
  while (std::getline(memberships, number, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, group)) {
    const bool version_2 = controllers.empty();
    if (!version_2 && controllers.find("memory") == std::string::npos) continue;
    const char* file = version_2 ? "memory.max" : "memory.limit_in_bytes";
    // In a container the mount point is often the group itself, and the folders below it do not exist.
    std::filesystem::path folder = root / "sys/fs/cgroup" / controllers;
    lower_to_number_in(folder / file, limit);
    for (const auto& step : std::filesystem::path(group).relative_path()) {
      folder /= step;
      lower_to_number_in(folder / file, limit);
    }
  }
  return limit;
}

}  // namespace canopy
