#include "worker/cgroup.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace hone::worker {
namespace {

// "max" and -1 both mean no limit.
void Tighten(const std::filesystem::path& group, Quota& quota) {
  double limit = 0;
  double period = 0;
  if (std::ifstream(group / "cpu.max") >> limit >> period ||
      (std::ifstream(group / "cpu.cfs_quota_us") >> limit &&
       std::ifstream(group / "cpu.cfs_period_us") >> period)) {
    if (limit > 0) quota.cores = std::min(quota.cores, limit / period);
  }
  if (std::ifstream(group / "memory.max") >> limit ||
      std::ifstream(group / "memory.limit_in_bytes") >> limit) {
    quota.memory_bytes = std::min(quota.memory_bytes, limit);
  }
}

}  // namespace

Quota ReadQuota(const std::filesystem::path& membership, const std::filesystem::path& root) {
  Quota quota;
  std::ifstream lines(membership);
  for (std::string line; std::getline(lines, line);) {
    // "4:cpu,cpuacct:/a/b"; the second version names no controllers.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    std::filesystem::path group = root / fields[1];
    Tighten(group, quota);
    for (const std::filesystem::path& name : std::filesystem::path(fields[2]).relative_path()) {
      Tighten(group /= name, quota);
    }
  }
  return quota;
}

}  // namespace hone::worker
