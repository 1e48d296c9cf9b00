// hone-worker: takes work from a server until it can no longer reach it. Each device has a thread,
// which the server sees as a worker of its own.
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <thread>

#include "core/status/macros.h"
#include "worker/connection.h"
#include "worker/device.h"
#include "worker/gpus.h"
#include "worker/supervisor.h"

namespace hone::worker {
namespace {

struct Flags {
  std::string address;
  std::string name;
};

// Ends every thread, and with them the children.
[[noreturn]] void Fail(const absl::Status& reason) {
  std::fprintf(stderr, "hone-worker: %s\n", std::string(reason.message()).c_str());
  std::_Exit(EXIT_FAILURE);
}

[[noreturn]] void Serve(const Flags& flags, const std::string& local_name, const Post& post) {
  Connection connection(flags.address, flags.name, local_name, post.device);
  Supervisor supervisor(connection, flags.name, post);
  v1::Result result;
  while (true) {
    const absl::StatusOr<v1::Work> work = connection.Exchange(result);
    if (!work.ok()) Fail(work.status());
    result.Clear();
    if (work->lease().empty()) {
      supervisor.Rest();
    } else {
      connection.Hold(work->lease(), [&] { result = supervisor.Do(*work); });
    }
  }
}

absl::Status OfferGpus(const Flags& flags, const v1::Device& host) {
  HONE_RETURN_IF_ERROR(AwaitDemandForGpus(flags.address, flags.name));
  const FoundGpus found = FindGpus();
  v1::Inventory inventory;
  inventory.mutable_absences()->insert(found.absences.begin(), found.absences.end());
  for (const FoundGpu& gpu : found.gpus) {
    inventory.add_local_names(gpu.local_name);
    const Post post = {gpu.device, host, gpu.ordinal, /*apart=*/!gpu.is_host_processor};
    std::thread(Serve, flags, gpu.local_name, post).detach();
  }
  return ReportGpus(flags.address, flags.name, inventory);
}

[[noreturn]] void Work(const Flags& flags) {
  const absl::StatusOr<v1::Device> host = DiscoverDevice();
  if (!host.ok()) Fail(host.status());
  std::thread([&] {
    if (const absl::Status status = OfferGpus(flags, *host); !status.ok()) Fail(status);
  }).detach();
  Serve(flags, "cpu", {*host, *host});
}

}  // namespace
}  // namespace hone::worker

int main(int argc, char** argv) {
  if (argc != 5 || std::string_view(argv[1]) != "--server" ||
      std::string_view(argv[3]) != "--name") {
    std::fputs(
        "usage: hone-worker --server unix:PATH --name NAME\n"
        "The server runs this program itself.\n",
        stderr);
    return 2;
  }
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);
  hone::worker::Work({argv[2], argv[4]});
}
