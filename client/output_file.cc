#include "client/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"

namespace hone::client {

absl::StatusOr<OutputFile> OutputFile::Create(const std::filesystem::path& path, mode_t mode) {
  constexpr absl::StatusCode kUsersFault = absl::StatusCode::kInvalidArgument;
  OutputFile file;
  file.path_ = path;
  struct stat earlier{};
  const bool exists = stat(path.c_str(), &earlier) == 0;
  if (exists ? access(path.c_str(), W_OK) != 0 : errno != ENOENT) return file.Failure(kUsersFault);
  if (exists && !S_ISREG(earlier.st_mode)) {
    file.descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (file.descriptor_ < 0) return file.Failure(kUsersFault);
    return file;
  }

  std::error_code error;
  file.destination_ = exists ? std::filesystem::canonical(path, error) : path;
  if (error) return file.Failure(kUsersFault);
  const std::string temporary =
      file.destination_.parent_path() /
      absl::StrCat(".hone-", getpid(), "-", absl::Hex(std::random_device()()));
  file.descriptor_ = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                          exists ? earlier.st_mode & 0777 : mode);
  if (file.descriptor_ < 0) return file.Failure(kUsersFault);
  file.temporary_ = temporary;
  return file;
}

OutputFile::OutputFile(OutputFile&& other) noexcept
    : path_(std::move(other.path_)),
      destination_(std::move(other.destination_)),
      temporary_(std::exchange(other.temporary_, "")),
      descriptor_(std::exchange(other.descriptor_, -1)) {}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status OutputFile::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0) return Failure(absl::StatusCode::kInternal);
    bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status OutputFile::Commit() {
  if (close(std::exchange(descriptor_, -1)) != 0 ||
      (!temporary_.empty() && rename(temporary_.c_str(), destination_.c_str()) != 0)) {
    return Failure(absl::StatusCode::kInternal);
  }
  temporary_.clear();
  return absl::OkStatus();
}

absl::Status OutputFile::Failure(absl::StatusCode code) const {
  const char* reason = std::strerror(errno);
  return {code, absl::StrCat("cannot write ", path_.string(), ": ", reason)};
}

}  // namespace hone::client
