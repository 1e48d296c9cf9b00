// hone-worker: takes work from a server until it can no longer reach it.
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>
#include <string>
#include <string_view>

#include "core/status/macros.h"
#include "worker/connection.h"
#include "worker/device.h"
#include "worker/supervisor.h"

namespace hone::worker {
namespace {

absl::Status Work(const std::string& address, const std::string& name) {
  HONE_ASSIGN_OR_RETURN(const v1::Device device, DiscoverDevice());
  Connection connection(address, name, device);
  Supervisor supervisor(connection, name, device);
  v1::Result result;
  while (true) {
    HONE_ASSIGN_OR_RETURN(const v1::Work work, connection.Exchange(result));
    result.Clear();
    if (work.lease().empty()) {
      supervisor.ForgetContext();
    } else {
      connection.Hold(work.lease(), [&] { result = supervisor.Do(work); });
    }
  }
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
  const std::string message(hone::worker::Work(argv[2], argv[4]).message());
  std::fprintf(stderr, "hone-worker: %s\n", message.c_str());
  return 1;
}
