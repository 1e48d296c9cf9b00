#include "server/local_worker.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "clock/clock.h"
#include "log/log.h"

namespace hone::server {
namespace {

constexpr int kMostFalseStarts = 3;
constexpr double kRetrySeconds = 2;

std::string DescribeExit(int wait_status) {
  return WIFSIGNALED(wait_status) ? absl::StrCat("was killed by signal ", WTERMSIG(wait_status))
                                  : absl::StrCat("exited with status ", WEXITSTATUS(wait_status));
}

}  // namespace

LocalWorker::LocalWorker(std::string program, std::string address, std::string log,
                         Dispatcher& dispatcher)
    : program_(std::move(program)),
      address_(std::move(address)),
      log_(std::move(log)),
      dispatcher_(dispatcher) {}

LocalWorker::~LocalWorker() {
  if (pid_ != 0) End();
  dispatcher_.LoseLocalWorker();
}

void LocalWorker::Tend() {
  const double lease = dispatcher_.settings().lease_seconds;
  if (int status = 0; pid_ != 0 && waitpid(pid_, &status, WNOHANG) == pid_) {
    Mourn(DescribeExit(status), 1);
  } else if (pid_ != 0 && Now() - started_ > lease && !dispatcher_.HasLocalWorker()) {
    End();
    Mourn(absl::StrCat("was silent for ", lease, " s"), kMostFalseStarts);
  }
  if (pid_ == 0 && (false_starts_ < kMostFalseStarts || Now() - started_ > kRetrySeconds)) {
    Start();
  }
}

void LocalWorker::Start() {
  started_ = Now();
  log_start_ = lseek(STDERR_FILENO, 0, SEEK_END);
  const pid_t parent = getpid();
  const pid_t pid = ::access(program_.c_str(), X_OK) == 0 ? fork() : -1;
  if (pid < 0)
    return Mourn(absl::StrCat("cannot be run: ", std::strerror(errno)), kMostFalseStarts);
  if (pid == 0) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent) {
      execl(program_.c_str(), program_.c_str(), "--socket", address_.c_str(), "--name",
            kLocalWorker, nullptr);
    }
    _exit(127);
  }
  pid_ = pid;
}

void LocalWorker::End() {
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

// `failures` is how many false starts it counts as, if the worker was never heard from.
void LocalWorker::Mourn(const std::string& how, int failures) {
  pid_ = 0;
  false_starts_ = dispatcher_.LoseLocalWorker() ? 0 : false_starts_ + failures;
  if (false_starts_ >= kMostFalseStarts) {
    dispatcher_.DespairOfLocalWorker(absl::FailedPreconditionError(
        absl::StrCat("the worker cannot start: ", program_, " ", how, LastWords())));
  }
  Log("local_worker_ended", {{"reason", how}});
}

std::string LocalWorker::LastWords() const {
  std::ifstream log(log_);
  log.seekg(log_start_);
  std::string last;
  for (std::string line; std::getline(log, line);) {
    if (!line.empty()) last = ", after saying: " + line;
  }
  return last;
}

}  // namespace hone::server
