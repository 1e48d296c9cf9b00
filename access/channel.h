// How clients and workers reach a farm, and keep trying.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/support/channel_arguments.h>

#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "access/token.h"

namespace hone::access {

// Each end pings a silent connection this often, and drops it if there is no answer as long again.
inline constexpr int kKeepAliveMilliseconds = 5000;

// For any channel to a server, a local one too.
grpc::ChannelArguments ChannelArguments();

// TLS, with the token on every call. It connects again by itself, and notices a dead connection.
std::shared_ptr<grpc::Channel> Dial(const std::string& address, const Token& token);

// A farm's answer, in words for the user. It is Unavailable if and only if trying again may help.
absl::Status Explain(const std::string& address, const grpc::Status& status);

// Pauses that double, with jitter, so that a rack of workers does not come back all at once.
class BackOff {
 public:
  explicit BackOff(double patience_seconds) : patience_seconds_(patience_seconds) {}

  // After a failure: pauses, or less if `channel` connects meanwhile. False once failures have gone
  // on for the patience, or `go_on` says no.
  bool Wait(grpc::Channel& channel, absl::FunctionRef<bool()> go_on);

 private:
  double patience_seconds_;
  std::optional<double> since_;
  double pause_ = 0.05;
};

}  // namespace hone::access
