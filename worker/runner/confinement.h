// What this system lets the runner keep generated code from. An emulator offers nothing.
#pragma once

#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <string>
#include <vector>

namespace hone::worker {

inline bool HasSeccomp() {
  const uint32_t action = SECCOMP_RET_KILL_PROCESS;
  return syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0;
}

inline bool HasLandlock() {
  return syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION) > 0;
}

// As WorkerStatus.confinement. A driver opens files and starts programs as it likes. On a processor
// the filter forbids files too, and Landlock adds the moment of loading, when no generated code
// runs.
inline std::vector<std::string> Confinement(bool gpu) {
  if (HasSeccomp()) {
    if (gpu) return {"network"};
    return {"network", "programs", "files"};
  }
  if (!gpu && HasLandlock()) return {"files"};
  return {};
}

}  // namespace hone::worker
