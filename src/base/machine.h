// What this process may use of the machine.
#pragma once

#include <cstdint>
#include <filesystem>

namespace onset {

// Physical cores in the affinity mask, or the cgroup's CPU quota if that is less.
// `root` is where /proc and /sys are found.
int usable_cores(const std::filesystem::path& root = "/");

// Memory that can be taken without swapping, within the cgroup's limit.
int64_t available_memory_bytes(const std::filesystem::path& root = "/");

}  // namespace onset
