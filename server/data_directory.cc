#include "server/data_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <thread>

#include "absl/strings/str_cat.h"

namespace hone::server {
namespace {

constexpr char kLockFile[] = "server.lock";
constexpr std::chrono::seconds kLockPatience(20);
constexpr off_t kLongestLog = 1 << 20;

absl::Status Cannot(const char* action, const std::string& path) {
  return absl::InternalError(
      absl::StrCat("cannot ", action, " ", path, ": ", std::strerror(errno)));
}

bool IsServed() {
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  sockaddr_un address{.sun_family = AF_UNIX};
  std::memcpy(address.sun_path, kSocketFile, sizeof(kSocketFile));
  const bool served = connect(probe, reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0;
  close(probe);
  return served;
}

}  // namespace

absl::StatusOr<std::optional<DataDirectory>> DataDirectory::Claim(const std::string& path) {
  umask(077);
  std::error_code reported_by_chdir;
  const std::string absolute = std::filesystem::absolute(path, reported_by_chdir);
  std::filesystem::create_directories(absolute, reported_by_chdir);
  if (chdir(absolute.c_str()) != 0) return Cannot("enter the data directory", path);

  const int lock = open(kLockFile, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (lock < 0) return Cannot("write in the data directory", absolute);
  const auto deadline = std::chrono::steady_clock::now() + kLockPatience;
  while (flock(lock, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return Cannot("lock the data directory", absolute);
    if (IsServed()) return std::nullopt;
    if (std::chrono::steady_clock::now() > deadline) {
      return absl::DeadlineExceededError(absl::StrCat("another process has held ", absolute, "/",
                                                      kLockFile, " for ", kLockPatience.count(),
                                                      " s without serving"));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  DataDirectory directory(absolute, lock);
  directory.RemoveSocket();
  return directory;
}

absl::Status DataDirectory::OpenLog() const {
  const int log = open(kLogFile, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (log < 0 || (lseek(log, 0, SEEK_END) > kLongestLog && ftruncate(log, 0) != 0)) {
    return Cannot("write the log in", path_);
  }
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  close(log);
  return absl::OkStatus();
}

bool DataDirectory::WasDeleted() const {
  struct stat held{};
  struct stat named{};
  return fstat(lock_, &held) != 0 || stat((path_ + "/" + kLockFile).c_str(), &named) != 0 ||
         held.st_ino != named.st_ino || held.st_dev != named.st_dev;
}

void DataDirectory::RemoveSocket() const { unlink(kSocketFile); }

}  // namespace hone::server
