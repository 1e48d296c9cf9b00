// Keeps generated code from files, the network and other processes.
#pragma once

#include <linux/filter.h>

#include <vector>

#include "absl/status/statusor.h"

namespace hone::worker {

// What even a GPU's driver, or a library that is being loaded, can bear. From now on this process
// and its children can open no socket but a Unix or a netlink one, and cannot read another
// process's memory with a system call, if the system has seccomp.
absl::Status ForbidNetwork();

class Sandbox {
 public:
  // From now on this process and its children can open no file on any disk, if the kernel has
  // Landlock.
  static absl::StatusOr<Sandbox> Create();

  // From now on this process dies of SIGSYS at any system call but those for its own memory and
  // threads, and for the time, if the system has seccomp.
  absl::Status Enter() const;

 private:
  std::vector<sock_filter> filter_;  // Empty if it has not.
};

}  // namespace hone::worker
