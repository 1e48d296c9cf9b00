#include "server/backup.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "core/status/macros.h"
#include "worker/process/file.h"

namespace hone::server {
namespace {

// One name, so that what a killed server leaves is replaced by the next backup.
constexpr char kCopyFile[] = "backup.tmp";
constexpr int64_t kReadBytes = 1 << 20;

}  // namespace

absl::Status Backup(const Call& call, absl::FunctionRef<absl::Status(std::string_view)> send) {
  static Turns turns(1);
  worker::File copy;
  HONE_RETURN_IF_ERROR(turns.Take(call.wanted, [&] {
    unlink(kCopyFile);
    absl::Status status = call.database.CopyTo(kCopyFile);
    copy = worker::File(open(kCopyFile, O_RDONLY | O_CLOEXEC));
    if (copy.descriptor() < 0) status.Update(worker::SystemError("reading the copy"));
    unlink(kCopyFile);
    return status;
  }));
  std::string piece;
  for (int64_t at = 0, size = copy.size(); at < size; at += kReadBytes) {
    piece.resize(std::min(kReadBytes, size - at));
    HONE_RETURN_IF_ERROR(copy.ReadInto(piece.data(), at, std::ssize(piece)));
    HONE_RETURN_IF_ERROR(send(piece));
  }
  return absl::OkStatus();
}

}  // namespace hone::server
