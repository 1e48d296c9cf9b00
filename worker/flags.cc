#include "worker/flags.h"

#include <unistd.h>

#include <CLI/CLI.hpp>

#include "access/flags.h"

namespace hone::worker {
namespace {

constexpr size_t kLongestHostPart = 48;

void AddName(CLI::App& app, const char* flag, std::string& value, const char* description) {
  const auto take = [flag, &value](const std::string& text) {
    access::Require(access::CheckName(flag, value = text));
  };
  app.add_option_function<std::string>(flag, take, description)->type_name("NAME");
}

// Workers that share a host differ in their cores.
std::string DefaultName(const std::string& cores) {
  char host[kLongestHostPart + 1] = {};
  gethostname(host, kLongestHostPart);
  const std::string name = host + (cores.empty() ? "" : "-" + cores.substr(0, cores.find(',')));
  return access::CheckName("", name).ok() ? name : "worker";
}

}  // namespace

std::expected<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags;
  std::string server;
  CLI::App app("Offer this machine's devices to a farm. SIGTERM ends it after its present work.",
               "hone worker");
  app.set_version_flag("--version", "hone " HONE_VERSION, "Print the version");
  // How a local server starts its own.
  CLI::Option* socket = app.add_option("--socket", flags.address)->group("");
  app.add_option("--server", server, "The farm's server")
      ->type_name("HOST:PORT")
      ->envname("HONE_SERVER")
      ->take_last();
  app.add_option("--token-file", flags.token_file, "A worker's token (default: $HONE_TOKEN)")
      ->type_name("FILE")
      ->take_last();
  AddName(app, "--name", flags.name, "What to call this worker (default: the host's name)");
  AddName(app, "--device-name", flags.device_name,
          "What to call its processor (default: the model)");
  app.add_option("--cores", flags.cores, "Use only these, as 0-3,8 (default: all that it may)")
      ->type_name("LIST");
  app.add_option("--devices", flags.devices,
                 "Offer only these, as cpu,cuda:0 (default: the processor and every GPU)")
      ->type_name("LIST")
      ->delimiter(',');
  app.add_flag("--run-only", flags.run_only, "Have other workers compile for it");
  app.callback([&] {
    flags.farm = socket->empty();
    if (!flags.farm) return;
    if (server.empty()) throw CLI::RequiredError("--server");
    access::Require(access::CheckAddress("--server", flags.address = server));
  });
  app.footer("Example:\n  hone worker --server farm.example:7070 --token-file worker.token");
  if (const std::optional<int> status = access::Parse(app, argc, argv)) {
    return std::unexpected(*status);
  }
  if (flags.name.empty()) flags.name = DefaultName(flags.cores);
  return flags;
}

}  // namespace hone::worker
