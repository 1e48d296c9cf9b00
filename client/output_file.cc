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
  if (exists ? ::access(path.c_str(), W_OK) != 0 : errno != ENOENT)
    return file.Failure(kUsersFault);
  if (exists && !S_ISREG(earlier.st_mode)) {
    file.descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (file.descriptor_ < 0) return file.Failure(kUsersFault);
    return file;
  }

  std::error_code error;
  file.destination_ = exists ? std::filesystem::canonical(path, error) : path;
  if (error) return file.Failure(kUsersFault);
  file.mode_ = exists ? earlier.st_mode & 0777 : mode;
  file.replaces_ = exists;
  if (!file.OpenTemporary()) return file.Failure(kUsersFault);
  file.Discard();
  return file;
}

OutputFile::OutputFile(OutputFile&& other) noexcept
    : path_(std::move(other.path_)),
      destination_(std::move(other.destination_)),
      temporary_(std::exchange(other.temporary_, "")),
      mode_(other.mode_),
      replaces_(other.replaces_),
      descriptor_(std::exchange(other.descriptor_, -1)) {}

OutputFile::~OutputFile() { Discard(); }

bool OutputFile::OpenTemporary() {
  const std::string name = destination_.parent_path() /
                           absl::StrCat(".hone-", getpid(), "-", absl::Hex(std::random_device()()));
  descriptor_ = open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_);
  if (descriptor_ < 0) return false;
  temporary_ = name;
  if (replaces_) fchmod(descriptor_, mode_);
  return true;
}

void OutputFile::Discard() {
  if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
  if (!temporary_.empty()) unlink(std::exchange(temporary_, "").c_str());
}

absl::Status OutputFile::Write(std::string_view bytes) {
  if (descriptor_ < 0 && !OpenTemporary()) return Failure(absl::StatusCode::kInternal);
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
