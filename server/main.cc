// hone-server: the local server of one data directory. proto/hone/v1/hone.proto is its manual.
#include <getopt.h>
#include <pthread.h>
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

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/status/macros.h"
#include "database/database.h"
#include "server/activity.h"
#include "server/data_directory.h"
#include "server/dispatcher.h"
#include "server/local_worker.h"
#include "server/log.h"
#include "server/services.h"

namespace hone::server {
namespace {

constexpr char kUsage[] =
    "Usage: hone-server --data DIR [--ready-fd N] [--idle-seconds N]\n"
    "Serves one data directory. The `hone` command starts it when it is needed.\n"
    "  --data DIR        The directory of the database, the socket and the log.\n"
    "  --ready-fd N      Closed once DIR is served; first given the reason if it cannot be.\n"
    "  --idle-seconds N  Leave after this long with no call (default 300).\n";

// The compiler's passes recurse over expressions, to the depth that the language allows.
constexpr size_t kStackBytes = 64 << 20;

constexpr timespec kTick = {.tv_nsec = 250'000'000};

// How long a leaving server waits for calls that are deep in the compiler.
constexpr std::chrono::milliseconds kLastWait(500);

struct Flags {
  std::string data;
  int ready_fd = -1;
  int idle_seconds = 300;
};

std::optional<Flags> ParseFlags(int argc, char** argv) {
  static constexpr option kOptions[] = {{"data", required_argument, nullptr, 'd'},
                                        {"ready-fd", required_argument, nullptr, 'r'},
                                        {"idle-seconds", required_argument, nullptr, 'i'},
                                        {"help", no_argument, nullptr, 'h'},
                                        {}};
  Flags flags;
  for (int flag; (flag = getopt_long(argc, argv, "", kOptions, nullptr)) != -1;) {
    if (flag == 'd') {
      flags.data = optarg;
    } else if ((flag != 'r' && flag != 'i') ||
               !absl::SimpleAtoi(optarg, flag == 'r' ? &flags.ready_fd : &flags.idle_seconds)) {
      return std::nullopt;
    }
  }
  if (flags.data.empty() || optind != argc) return std::nullopt;
  return flags;
}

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

// Fails only before it has closed the ready descriptor.
absl::Status Serve(const Flags& flags) {
  EnlargeStacks();
  const sigset_t signals = BlockSignals();
  const std::filesystem::path worker_program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename("hone-worker");
  HONE_ASSIGN_OR_RETURN(const std::optional<DataDirectory> directory,
                        DataDirectory::Claim(flags.data));
  if (!directory) return absl::OkStatus();

  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<database::Database> database,
                        database::Database::Open(directory->path() + "/" + kDatabaseFile));
  Dispatcher dispatcher(*database);
  Activity activity;
  const std::string address = absl::StrCat("unix:", kSocketFile);
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<Services> services,
                        Services::Start(address, {*database, dispatcher, activity, HONE_VERSION,
                                                  Build(), [] { kill(getpid(), SIGTERM); }}));
  Log(absl::StrCat("Hone ", HONE_VERSION, " is serving, as process ", getpid()));
  if (flags.ready_fd >= 0) close(flags.ready_fd);

  LocalWorker worker(worker_program, address, kLogFile, dispatcher);
  const char* reason = nullptr;
  while (reason == nullptr) {
    dispatcher.Expire();
    worker.Tend();
    const int signal = sigtimedwait(&signals, nullptr, &kTick);
    if (directory->WasDeleted() || database->WasDeleted()) {
      reason = "the data directory or the database is gone";
    } else if (signal > 0 && signal != SIGCHLD) {
      reason = "told to stop";
    } else if (activity.LeaveIfIdleFor(std::chrono::seconds(flags.idle_seconds))) {
      reason = "idle";
    }
  }
  directory->RemoveSocket();
  activity.Leave();
  Log(absl::StrCat("leaving: ", reason));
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
  const std::optional<hone::server::Flags> flags = hone::server::ParseFlags(argc, argv);
  if (!flags) {
    std::fputs(hone::server::kUsage, stderr);
    return 2;
  }
  const absl::Status status = hone::server::Serve(*flags);
  if (status.ok()) return 0;
  const std::string message(status.message());
  hone::server::Log(message);
  if (flags->ready_fd >= 0) dprintf(flags->ready_fd, "%s\n", message.c_str());
  return 1;
}
