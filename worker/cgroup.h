// What a process's control groups allow it.
#pragma once

#include <filesystem>
#include <limits>

namespace hone::worker {

// Infinite where there is no limit.
struct Quota {
  double cores = std::numeric_limits<double>::infinity();
  double memory_bytes = std::numeric_limits<double>::infinity();
};

// The tightest limits of the groups that the file `membership` lists and of those above them, in
// either version of the hierarchy.
Quota ReadQuota(const std::filesystem::path& membership = "/proc/self/cgroup",
                const std::filesystem::path& root = "/sys/fs/cgroup");

}  // namespace hone::worker
