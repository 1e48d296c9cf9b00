#include "worker/runner/isolation.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <memory>

#include "absl/strings/str_format.h"
#include "clock/clock.h"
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

  bool late = false;
  while (!late && AwaitReadable({watched.descriptor()}, Now() + kLookSeconds) < 0) {
    late = Now() > report.deadline;
  }
  if (late) kill(child, SIGKILL);
  int wait_status = 0;
  waitpid(child, &wait_status, 0);
  if (late) {
    return absl::DeadlineExceededError(
        absl::StrFormat("the limit is %.3g s", report.limit_seconds.load()));
  }
  if (wait_status != 0) return DeathStatus("the program", wait_status);
  return absl::Status(report.code,
                      {report.message, strnlen(report.message, sizeof(report.message))});
}

}  // namespace hone::worker
