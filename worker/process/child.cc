#include "worker/process/child.h"

#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "clock/clock.h"
#include "core/status/macros.h"

namespace hone::worker {
namespace {

// The child leads a process group, has `socket` as its standard input, and inherits no other file
// and no setting of signals. It is deaf to SIGTERM, which a cluster may send to all of a draining
// worker's processes.
absl::StatusOr<pid_t> Spawn(const std::string& program, const File& socket) {
  std::error_code unused;
  std::string path =
      std::filesystem::read_symlink("/proc/self/exe", unused).replace_filename(program);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, socket.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  char* arguments[] = {path.data(), nullptr};
  pid_t process = 0;
  const int error = posix_spawn(&process, path.c_str(), &files, &attributes, arguments, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error == 0) return process;
  errno = error;
  return SystemError("starting " + path);
}

}  // namespace

void Child::Start() {
  if (process_ != 0 && waitpid(process_, nullptr, WNOHANG) == 0) return;
  process_ = 0;
  socket_ = File();
  start_status_ = [&]() -> absl::Status {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
      return SystemError("starting " + program_);
    }
    File ours(ends[0]);
    HONE_ASSIGN_OR_RETURN(process_, Spawn(program_, File(ends[1])));
    socket_ = std::move(ours);
    return absl::OkStatus();
  }();
}

void Child::Stop() {
  if (process_ == 0) return;
  kill(-process_, SIGKILL);
  waitpid(process_, &wait_status_, 0);
  // Its orphans are ours, since the worker is a subreaper.
  while (waitpid(-process_, nullptr, 0) > 0) continue;
  process_ = 0;
  socket_ = File();
}

void Child::Request(Message request) {
  if (process_ == 0) Start();
  Send(socket_.descriptor(), std::move(request));
}

absl::StatusOr<Message> Child::Reply() {
  HONE_RETURN_IF_ERROR(start_status_);
  absl::StatusOr<Message> reply = Receive(socket_.descriptor());
  if (!absl::IsUnavailable(reply.status())) return reply;
  Stop();
  return DeathStatus(program_, wait_status_);
}

int AwaitReadable(absl::Span<const int> descriptors, double deadline) {
  std::vector<pollfd> watched;
  for (const int descriptor : descriptors) {
    if (descriptor < 0) return static_cast<int>(watched.size());
    watched.push_back({descriptor, POLLIN, 0});
  }
  do {
    const double milliseconds = std::clamp(std::ceil(1e3 * (deadline - Now())), 0.0, 1e9);
    poll(watched.data(), watched.size(), static_cast<int>(milliseconds));
    for (int i = 0; i < watched.size(); ++i) {
      if (watched[i].revents != 0) return i;
    }
  } while (Now() < deadline);
  return -1;
}

absl::Status DeathStatus(const std::string& who, int wait_status) {
  if (WIFEXITED(wait_status)) {
    return absl::AbortedError(absl::StrCat(who, " exited with status ", WEXITSTATUS(wait_status)));
  }
  const int signal = WTERMSIG(wait_status);
  if (signal == SIGKILL) {
    return absl::ResourceExhaustedError(who + " was killed, probably for want of memory");
  }
  if (signal == SIGSYS) return absl::AbortedError(who + " made a forbidden system call");
  return absl::AbortedError(
      absl::StrCat(who, " died of SIG", absl::NullSafeStringView(sigabbrev_np(signal))));
}

void ServeRequests(absl::FunctionRef<absl::StatusOr<Message>(Message&)> answer) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_files = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  // When memory runs out, the system should kill a child before anything else.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  while (true) {
    absl::StatusOr<Message> request = Receive(STDIN_FILENO);
    if (!request.ok()) return;
    try {
      Send(STDIN_FILENO, answer(*request));
    } catch (const std::bad_alloc&) {
      Send(STDIN_FILENO, absl::ResourceExhaustedError("out of memory"));
    }
  }
}

}  // namespace hone::worker
