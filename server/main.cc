// hone-server: the server of one data directory, local or a farm's.
// proto/hone/v1/hone.proto is its manual.
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "core/status/macros.h"
#include "database/database.h"
#include "log/log.h"
#include "server/activity.h"
#include "server/data_directory.h"
#include "server/dispatcher.h"
#include "server/flags.h"
#include "server/local_worker.h"
#include "server/metrics.h"
#include "server/services.h"

namespace hone::server {
namespace {

// The compiler's passes recurse over expressions, to the depth that the language allows.
constexpr size_t kStackBytes = 64 << 20;

constexpr timespec kTick = {.tv_nsec = 250'000'000};

// How long a leaving server waits for calls that are deep in the compiler.
constexpr std::chrono::milliseconds kLastWait(500);

// These two must come before any other thread, gRPC's included.
void EnlargeStacks() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

sigset_t BlockSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

std::string Build() {
  struct stat status{};
  stat("/proc/self/exe", &status);
  return absl::StrCat(status.st_size, "-",
                      status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec);
}

// A farm has a descriptor for each worker and each client.
void AllowAllDescriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::string WithPort(const std::string& address, int port) {
  return absl::StrCat(address.substr(0, address.rfind(':') + 1), port);
}

// Looks after the server until it is to leave, and gives the reason.
const char* Supervise(const Flags& flags, const sigset_t& signals, const DataDirectory& directory,
                      const Parts& parts, absl::FunctionRef<void()> tend) {
  while (true) {
    parts.dispatcher.Expire();
    parts.jobs.Tend();
    tend();
    const int signal = sigtimedwait(&signals, nullptr, &kTick);
    if (directory.WasDeleted() || parts.database.WasDeleted()) {
      return "the data directory or the database is gone";
    }
    if (signal > 0 && signal != SIGCHLD) return "told to stop";
    if (parts.activity.LeaveIfIdleFor(flags.idle_seconds)) return "idle";
  }
}

// Fails only before it has closed the ready descriptor.
absl::Status Serve(const Flags& flags) {
  EnlargeStacks();
  const sigset_t signals = BlockSignals();
  // Debian's Abseil would otherwise take a global lock for every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const bool farm = flags.settings.farm;
  std::optional<Identity> identity;
  if (farm && !flags.certificate.empty()) {
    HONE_ASSIGN_OR_RETURN(identity, ReadIdentity(flags.certificate, flags.key));
  }
  HONE_ASSIGN_OR_RETURN(const std::optional<DataDirectory> directory,
                        DataDirectory::Claim(flags.data));
  if (!directory) {
    if (!farm) return absl::OkStatus();
    return absl::FailedPreconditionError(flags.data + " has a server already; `hone stop` ends it");
  }
  if (farm) {
    AllowAllDescriptors();
    HONE_ASSIGN_OR_RETURN(identity, AdoptIdentity(std::move(identity)));
  } else {
    HONE_RETURN_IF_ERROR(directory->OpenLog());
  }

  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<database::Database> database,
                        database::Database::Open(directory->path() + "/" + kDatabaseFile));
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Tokens> tokens, Tokens::Load(*database));
  Dispatcher dispatcher(*database, flags.settings);
  Activity activity(farm);
  Jobs jobs(*database, dispatcher, activity);
  const absl::Cleanup end_jobs = [&] { activity.Leave(); };
  const Parts parts{*database, dispatcher, activity, *tokens, jobs};
  HONE_RETURN_IF_ERROR(jobs.Resume(*tokens));

  std::optional<Metrics> metrics;
  if (farm && !flags.metrics.empty()) {
    HONE_ASSIGN_OR_RETURN(metrics, Metrics::Start(flags.metrics, *identity, parts));
    Log("serving_metrics", {{"address", WithPort(flags.metrics, metrics->port())}});
  }
  const std::string socket = absl::StrCat("unix:", kSocketFile);
  HONE_ASSIGN_OR_RETURN(
      const std::unique_ptr<Services> services,
      Services::Start({parts, HONE_VERSION, Build(), [] { kill(getpid(), SIGTERM); }, socket,
                       flags.listen, identity}));
  Log("serving", {{"version", HONE_VERSION},
                  {"pid", getpid()},
                  {"address", farm ? WithPort(flags.listen, services->port()) : socket}});
  if (flags.ready_fd >= 0) close(flags.ready_fd);

  std::optional<LocalWorker> worker;
  if (!farm) {
    worker.emplace(std::filesystem::read_symlink("/proc/self/exe").replace_filename("hone-worker"),
                   socket, kLogFile, dispatcher);
  }
  const char* reason = Supervise(flags, signals, *directory, parts, [&] {
    services->Tend();
    if (worker) worker->Tend();
  });
  directory->RemoveSocket();
  activity.Leave();
  Log("leaving", {{"reason", reason}});
  std::thread([] {
    std::this_thread::sleep_for(kLastWait);
    std::_Exit(EXIT_SUCCESS);
  }).detach();
  // A log that was left behind would be replayed into whatever file now has the database's name.
  database->Checkpoint().IgnoreError();
  return absl::OkStatus();
}

}  // namespace
}  // namespace hone::server

int main(int argc, char** argv) {
  const auto flags = hone::server::ParseFlags(argc, argv);
  if (!flags) return flags.error();
  const absl::Status status = hone::server::Serve(*flags);
  if (status.ok()) return 0;
  const std::string message(status.message());
  std::fprintf(stderr, "hone: %s\n", message.c_str());
  if (flags->ready_fd >= 0) dprintf(flags->ready_fd, "%s\n", message.c_str());
  return absl::IsInvalidArgument(status) ? 2 : 1;
}
