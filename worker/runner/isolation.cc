#include "worker/runner/isolation.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <memory>

#include "absl/strings/str_format.h"
#include "clock/clock.h"
#include "core/status/macros.h"
#include "worker/process/child.h"

namespace hone::worker {
namespace {

// The child moves its deadline without waking the runner.
constexpr double kLookSeconds = 0.1;

Report* child_report = nullptr;

// The handler is used once, so the access faults again and kills the child.
void NoteFault(int /*signal*/, siginfo_t* info, void* /*context*/) {
  child_report->fault_address = reinterpret_cast<uintptr_t>(info->si_addr);
}

[[noreturn]] void BeChild(Report& report, absl::FunctionRef<absl::Status()> body) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  close(STDIN_FILENO);
  child_report = &report;
  struct sigaction action = {};
  action.sa_sigaction = NoteFault;
  action.sa_flags = SA_SIGINFO | SA_RESETHAND;
  sigaction(SIGSEGV, &action, nullptr);
  const absl::Status status = body();
  report.code = status.code();
  status.message().copy(report.message, sizeof(report.message));
  _exit(0);
}

// Until `file` is readable, or the child's deadline has passed.
absl::Status AwaitChild(const File& file, const Report& report) {
  while (AwaitReadable({file.descriptor()}, Now() + kLookSeconds) < 0) {
    if (Now() <= report.deadline) continue;
    return absl::DeadlineExceededError(
        absl::StrFormat("the limit is %.3g s", report.limit_seconds.load()));
  }
  return absl::OkStatus();
}

}  // namespace

void Report::Allow(double seconds) {
  limit_seconds.store(seconds, std::memory_order_relaxed);
  deadline.store(Now() + seconds, std::memory_order_relaxed);
}

absl::Status Isolate(Report& report, double seconds, absl::FunctionRef<absl::Status()> body) {
  std::construct_at(&report)->Allow(seconds);
  // The pipe becomes readable when the child ends.
  int ends[2];
  if (pipe(ends) != 0) return SystemError("starting a trial");
  const File watched(ends[0]);
  const pid_t child = fork();
  if (child == 0) BeChild(report, body);
  close(ends[1]);
  if (child < 0) return SystemError("starting a trial");

  const absl::Status in_time = AwaitChild(watched, report);
  if (!in_time.ok()) kill(child, SIGKILL);
  int wait_status = 0;
  waitpid(child, &wait_status, 0);
  HONE_RETURN_IF_ERROR(in_time);
  if (wait_status != 0) return DeathStatus("the program", wait_status);
  return absl::Status(report.code,
                      {report.message, strnlen(report.message, sizeof(report.message))});
}

absl::Status LastingChild::Start(absl::FunctionRef<absl::StatusOr<Message>(Message&)> answer) {
  Stop();
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    return SystemError("starting a trial");
  }
  File ours(ends[0]);
  const File theirs(ends[1]);
  const pid_t child = fork();
  if (child < 0) return SystemError("starting a trial");
  if (child == 0) {
    close(ours.descriptor());
    dup2(theirs.descriptor(), STDIN_FILENO);
    ServeRequests(answer);
    _exit(0);
  }
  process_ = child;
  socket_ = std::move(ours);
  return absl::OkStatus();
}

void LastingChild::Stop() {
  if (process_ == 0) return;
  kill(process_, SIGKILL);
  waitpid(process_, &wait_status_, 0);
  process_ = 0;
  socket_ = File();
}

// It has nothing to say unasked, so one that is readable has died.
bool LastingChild::IsRunning() const { return AwaitReadable({socket_.descriptor()}, 0) < 0; }

absl::StatusOr<Message> LastingChild::Ask(Message request, Report& report, double seconds) {
  report.Allow(seconds);
  Send(socket_.descriptor(), std::move(request));
  const absl::Status in_time = AwaitChild(socket_, report);
  absl::StatusOr<Message> reply = in_time.ok() ? Receive(socket_.descriptor()) : in_time;
  if (!reply.ok()) Stop();
  if (absl::IsUnavailable(reply.status())) return DeathStatus("the program", wait_status_);
  return reply;
}

}  // namespace hone::worker
