// Lets one thread stop the work of another.
#pragma once

#include <sys/eventfd.h>

#include "worker/process/child.h"
#include "worker/process/file.h"

namespace hone::worker {

class Cancellation {
 public:
  void Cancel() const { eventfd_write(event_.descriptor(), 1); }

  void Reset() const {
    eventfd_t unused = 0;
    eventfd_read(event_.descriptor(), &unused);
  }

  // Readable once cancelled.
  int descriptor() const { return event_.descriptor(); }

  absl::Status status() const {
    return AwaitReadable({descriptor()}, 0) < 0 ? absl::OkStatus() : absl::CancelledError();
  }

 private:
  File event_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

}  // namespace hone::worker
