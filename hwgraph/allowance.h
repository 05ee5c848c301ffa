#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/units.h"

// What the operating system lets this process use.
namespace canopy {

// OS indices, ascending. The kernel has already cut the affinity mask to the cpuset.
std::vector<int> allowed_cpus();

// The machine's memory, or the control group's limit if that is lower.
ByteCount allowed_memory();

// The lowest limit on this process's control group or one above it, in either version of cgroups.
// /proc and /sys are looked for under `root`.
std::optional<ByteCount> cgroup_memory_limit(const std::filesystem::path& root = "/");

}  // namespace canopy
