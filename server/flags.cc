#include "server/flags.h"

#include <CLI/CLI.hpp>

#include "access/flags.h"

namespace hone::server {
namespace {

constexpr Settings kFarm = {.farm = true,
                            .patience_seconds = 600,
                            .most_budget_seconds = 3600,
                            .most_tensor_bytes = 1 << 30,
                            .most_model_bytes = 512 << 20,
                            .most_jobs = 16};

// A worker renews its lease ten times a second at most.
constexpr double kShortestLeaseSeconds = 1;

void AddTime(CLI::App& app, const char* flag, double& seconds, double least,
             const char* description) {
  app.add_option_function<std::string>(
         flag,
         [=, &seconds](const std::string& text) {
           const absl::StatusOr<double> parsed = access::ParseTime(flag, text);
           access::Require(parsed.status());
           if (*parsed < least) {
             throw CLI::ValidationError(flag, absl::StrCat("must be at least ", least, "s"));
           }
           seconds = *parsed;
         },
         description)
      ->type_name("TIME");
}

void AddSize(CLI::App& app, const char* flag, int64_t& bytes, int64_t most,
             const char* description) {
  app.add_option(flag, bytes, description)
      ->type_name("SIZE")
      ->check(CLI::Range(int64_t{1}, most).description(""))
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""));
}

}  // namespace

std::expected<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags{.settings = kFarm};
  Settings& farm = flags.settings;
  CLI::App app("Run a farm's server in the foreground. It starts no worker.", "hone serve");
  app.option_defaults()->take_last();
  CLI::Option* listen = access::AddAddress(app, "--listen", flags.listen,
                                           "Where clients and workers reach it, as 0.0.0.0:7070");
  app.add_option("--data", flags.data, "The data directory")->type_name("DIR")->required();
  CLI::Option* certificate =
      app.add_option("--certificate", flags.certificate,
                     "Your own chain, in PEM, with its root last (default: one that it makes)")
          ->type_name("FILE");
  app.add_option("--key", flags.key, "Its private key, in PEM")
      ->type_name("FILE")
      ->needs(certificate);
  certificate->needs("--key");
  access::AddAddress(app, "--metrics", flags.metrics, "Serve Prometheus metrics there");
  AddTime(app, "--max-budget", farm.most_budget_seconds, 0, "Of one job (default: 1h)");
  app.add_option("--max-jobs", farm.most_jobs, "That one user may have running (default: 16)")
      ->type_name("N")
      ->check(CLI::Range(1, 1 << 16).description(""));
  AddSize(app, "--max-tensors", farm.most_tensor_bytes, int64_t{1} << 50,
          "The bytes of tensors that one call may carry (default: 1GiB)");
  AddSize(app, "--max-model", farm.most_model_bytes, Settings().most_model_bytes,
          "The bytes of a model, with its weights; under 2GiB (default: 512MiB)");
  AddTime(app, "--lease", farm.lease_seconds, kShortestLeaseSeconds,
          "A worker that is silent for this long is lost (default: 15s)");
  AddTime(app, "--queue-timeout", farm.patience_seconds, 0,
          "How long work waits for a device that has lost its workers (default: 10m)");
  // With these, and no --listen, it is a data directory's local server.
  CLI::Option* ready = app.add_option("--ready-fd", flags.ready_fd)->group("");
  CLI::Option* idle = app.add_option("--idle-seconds", flags.idle_seconds)->group("");
  app.callback([&] {
    if (listen->empty() && ready->empty() && idle->empty()) throw CLI::RequiredError("--listen");
    if (listen->empty()) farm = {};
  });
  app.footer("Example:\n  hone serve --listen 0.0.0.0:7070");
  if (const std::optional<int> status = access::Parse(app, argc, argv)) {
    return std::unexpected(*status);
  }
  return flags;
}

}  // namespace hone::server
