#include "client/local_server.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace hone::client {
namespace {

constexpr int kReadyDescriptor = 3;
constexpr std::chrono::seconds kExitLimit(10);

std::string Cannot(const char* action, const std::filesystem::path& path, int error = errno) {
  return absl::StrCat("cannot ", action, " ", path.string(), ": ", std::strerror(error));
}

// Returns an errno value, as posix_spawn does.
int SpawnDetached(const LocalServer& server, const Descriptor& ready, pid_t& pid) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ready.get(), kReadyDescriptor);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&actions, standard, "/dev/null", O_RDWR, 0);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, kReadyDescriptor + 1);
  posix_spawn_file_actions_addchdir_np(&actions, "/");

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const std::string ready_number = std::to_string(kReadyDescriptor);
  const char* arguments[] = {server.program.c_str(),   "--data",
                             server.directory.c_str(), "--ready-fd",
                             ready_number.c_str(),     nullptr};
  const int error = posix_spawn(&pid, server.program.c_str(), &actions, &attributes,
                                const_cast<char* const*>(arguments), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

Descriptor::~Descriptor() {
  if (valid()) close(number_);
}

absl::StatusOr<Descriptor> LocalServer::TakeTurn() const {
  std::error_code error;
  if (std::filesystem::create_directories(directory, error)) chmod(directory.c_str(), 0700);
  if (error) {
    return absl::InvalidArgumentError(
        Cannot("create the data directory", directory, error.value()));
  }
  Descriptor folder(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid())
    return absl::InvalidArgumentError(Cannot("open the data directory", directory));
  flock(folder.get(), LOCK_EX);
  return folder;
}

absl::StatusOr<Descriptor> LocalServer::Connect() const {
  // Through a descriptor, since a socket's path holds only 107 bytes.
  const Descriptor folder(open(directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid()) return absl::UnavailableError(Cannot("open", directory));
  sockaddr_un address{.sun_family = AF_UNIX};
  absl::StrCat("/proc/self/fd/", folder.get(), "/server.sock")
      .copy(address.sun_path, sizeof(address.sun_path) - 1);

  Descriptor connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0) {
    return connection;
  }
  const int error = errno;
  return absl::Status(error == ENOENT || error == ECONNREFUSED ? absl::StatusCode::kUnavailable
                                                               : absl::StatusCode::kInternal,
                      Cannot("connect to the server of", directory, error));
}

absl::Status LocalServer::Start() const {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return absl::InternalError(Cannot("start", program));
  const Descriptor reading(ends[0]);
  pid_t pid = 0;
  if (const int error = SpawnDetached(*this, Descriptor(ends[1]), pid); error != 0) {
    return absl::InternalError(Cannot("start", program, error));
  }
  // A program that outlives the server must not keep it as a zombie.
  std::thread([pid] { waitpid(pid, nullptr, 0); }).detach();

  std::string reason;
  char buffer[512];
  for (ssize_t count;
       (count = TEMP_FAILURE_RETRY(read(reading.get(), buffer, sizeof(buffer)))) > 0;) {
    reason.append(buffer, count);
  }
  if (reason.empty()) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat("the server could not start: ", absl::StripAsciiWhitespace(reason)));
}

absl::Status LocalServer::AwaitExit() const {
  const Descriptor lock(open((directory / "server.lock").c_str(), O_RDONLY | O_CLOEXEC));
  const auto deadline = std::chrono::steady_clock::now() + kExitLimit;
  while (lock.valid() && flock(lock.get(), LOCK_SH | LOCK_NB) != 0) {
    if (std::chrono::steady_clock::now() > deadline) {
      return absl::DeadlineExceededError(absl::StrCat(
          "the server has not left after ", kExitLimit.count(), " s; its log is ", log().string()));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> LocalServer::Build() const {
  struct stat status{};
  if (stat(program.c_str(), &status) != 0) return absl::InternalError(Cannot("find", program));
  return absl::StrCat(status.st_size, "-",
                      status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec);
}

}  // namespace hone::client
