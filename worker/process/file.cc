#include "worker/process/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"

namespace hone::worker {

absl::Status SystemError(std::string_view action) {
  const int error = errno;
  const bool exhausted = error == ENOMEM || error == ENOSPC || error == EMFILE || error == EAGAIN;
  return absl::Status(
      exhausted ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
      absl::StrCat(std::string(action), ": ", std::strerror(error)));
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::StatusOr<File> File::InMemory(std::string_view contents) {
  File file(memfd_create("hone", MFD_CLOEXEC));
  if (file.descriptor() < 0) return SystemError("making a file in memory");
  HONE_RETURN_IF_ERROR(file.Append(contents));
  return file;
}

absl::StatusOr<File> File::Share() const {
  File file(fcntl(descriptor_, F_DUPFD_CLOEXEC, 0));
  if (file.descriptor() < 0) return SystemError("sharing a file in memory");
  return file;
}

std::string File::path() const { return absl::StrCat("/proc/self/fd/", descriptor_); }

int64_t File::size() const {
  struct stat status = {};
  fstat(descriptor_, &status);
  return status.st_size;
}

absl::Status File::Append(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0) return SystemError("writing a file in memory");
    bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status File::ReadInto(void* destination, int64_t offset, int64_t size) const {
  for (int64_t done = 0; done < size;) {
    const ssize_t count =
        pread(descriptor_, static_cast<char*>(destination) + done, size - done, offset + done);
    if (count < 0) return SystemError("reading a file in memory");
    if (count == 0) return absl::DataLossError("a file in memory is too short");
    done += count;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> File::Read() const {
  std::string contents(size(), '\0');
  HONE_RETURN_IF_ERROR(ReadInto(contents.data(), 0, static_cast<int64_t>(contents.size())));
  return contents;
}

}  // namespace hone::worker
