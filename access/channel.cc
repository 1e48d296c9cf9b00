#include "access/channel.h"

#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "clock/clock.h"

namespace hone::access {
namespace {

constexpr double kLongestPauseSeconds = 2;
constexpr std::chrono::milliseconds kLook(50);

std::string ToPem(const std::string& der) {
  const std::string text = absl::Base64Escape(der);
  return absl::StrCat("-----BEGIN CERTIFICATE-----\n",
                      absl::StrJoin(absl::StrSplit(text, absl::ByLength(64)), "\n"),
                      "\n-----END CERTIFICATE-----\n");
}

}  // namespace

grpc::ChannelArguments ChannelArguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 1 << 20);  // An error's text travels there.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000 * kLongestPauseSeconds);
  return arguments;
}

std::shared_ptr<grpc::Channel> Dial(const std::string& address, const Token& token) {
  gpr_set_log_function([](gpr_log_func_args*) {});  // A call's status says the same, once.
  grpc::ChannelArguments arguments = ChannelArguments();
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepAliveMilliseconds);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepAliveMilliseconds);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // In spite of its name, this is how long one attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kKeepAliveMilliseconds);
  if (!token.server_name.empty()) arguments.SetSslTargetNameOverride(token.server_name);
  const auto tls =
      grpc::SslCredentials({.pem_root_certs = token.root.empty() ? "" : ToPem(token.root)});
  return grpc::CreateCustomChannel(
      "dns:///" + address,
      grpc::CompositeChannelCredentials(tls, grpc::AccessTokenCredentials(token.secret)),
      arguments);
}

absl::Status Explain(const std::string& address, const grpc::Status& status) {
  const std::string& message = status.error_message();
  const grpc::StatusCode code = status.error_code();
  if (code != grpc::UNAVAILABLE && code != grpc::CANCELLED) {
    return {static_cast<absl::StatusCode>(code), message};
  }
  if (absl::StrContains(message, "certificate verify failed") ||
      absl::StrContains(message, "is not in peer certificate")) {
    return absl::UnauthenticatedError(
        absl::StrCat("the server at ", address,
                     " has a certificate that this token does not vouch for: the token is "
                     "another farm's, or the certificate has expired or names another host"));
  }
  const size_t last_clause = message.rfind(": ");
  return absl::UnavailableError(
      absl::StrCat("cannot reach the server at ", address, ": ",
                   last_clause == message.npos ? message : message.substr(last_clause + 2)));
}

bool BackOff::Wait(grpc::Channel& channel, absl::FunctionRef<bool()> go_on) {
  if (!since_) since_ = Now();
  if (Now() - *since_ > patience_seconds_) return false;
  std::random_device random;
  const double end = Now() + std::uniform_real_distribution(pause_ / 2, pause_)(random);
  pause_ = std::min(2 * pause_, kLongestPauseSeconds);
  const bool connected = channel.GetState(/*try_to_connect=*/true) == GRPC_CHANNEL_READY;
  while (Now() < end && go_on()) {
    if (connected) {
      std::this_thread::sleep_for(kLook);
    } else if (channel.WaitForConnected(std::chrono::system_clock::now() + kLook)) {
      break;
    }
  }
  return go_on();
}

}  // namespace hone::access
