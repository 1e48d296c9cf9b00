// hone-worker: offers this machine's devices to a server, until it is told to stop or is refused.
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "access/token.h"
#include "core/status/macros.h"
#include "log/log.h"
#include "worker/crew.h"
#include "worker/device.h"
#include "worker/flags.h"

namespace hone::worker {
namespace {

// Ends every thread, and with them the children.
[[noreturn]] void Fail(const absl::Status& reason) {
  std::fprintf(stderr, "hone-worker: %s\n", std::string(reason.message()).c_str());
  std::_Exit(absl::IsInvalidArgument(reason) ? 2 : EXIT_FAILURE);
}

// So that no child inherits it, or finds it in this process's /proc/PID/environ.
void ForgetTokenVariable() {
  if (char* value = std::getenv("HONE_TOKEN")) explicit_bzero(value, std::strlen(value));
  unsetenv("HONE_TOKEN");
}

absl::Status CheckBeside(const char* program, const char* advice) {
  const auto path = std::filesystem::read_symlink("/proc/self/exe").replace_filename(program);
  if (::access(path.c_str(), X_OK) == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(path.string(), " is missing", advice));
}

// Returns only if it cannot start.
absl::Status Work(const Flags& flags) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, nullptr);

  std::optional<access::Token> token;
  if (flags.farm) {
    HONE_ASSIGN_OR_RETURN(token, access::ReadToken(flags.token_file));
    HONE_RETURN_IF_ERROR(CheckBeside("hone-runner", ""));
    if (!flags.run_only) HONE_RETURN_IF_ERROR(CheckBeside("hone-builder", "; add --run-only"));
  }
  ForgetTokenVariable();
  if (!flags.cores.empty()) HONE_RETURN_IF_ERROR(KeepToCores(flags.cores));
  HONE_ASSIGN_OR_RETURN(v1::Device host, DiscoverDevice());
  if (!flags.device_name.empty()) host.set_name(flags.device_name);

  Crew crew(flags, Dial(flags.address, token), host, Fail);
  crew.OfferProcessor();
  std::thread([&] {
    if (const absl::Status status = crew.OfferGpus(); !status.ok()) Fail(status);
  }).detach();

  int signal = 0;
  sigwait(&signals, &signal);
  Log("draining");
  std::thread([&] {
    crew.Drain();
    std::_Exit(EXIT_SUCCESS);
  }).detach();
  sigwait(&signals, &signal);
  Fail(absl::CancelledError("stopped by a second signal, with its work unfinished"));
}

}  // namespace
}  // namespace hone::worker

int main(int argc, char** argv) {
  const auto flags = hone::worker::ParseFlags(argc, argv);
  if (!flags) return flags.error();
  hone::worker::Fail(hone::worker::Work(*flags));
}
