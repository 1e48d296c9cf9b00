// Checks the token of every call that comes over TCP.
#pragma once

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_context.h>

#include <list>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "server/certificate.h"
#include "server/tokens.h"

namespace hone::server {

// Thread-safe.
class Gate {
 public:
  explicit Gate(Tokens& tokens) : tokens_(tokens) {}

  // TLS. It refuses a call, to whichever service, before that sees any of it, unless the token has
  // the method's role.
  std::shared_ptr<grpc::ServerCredentials> Credentials(const Identity& identity);

  // Runs a call that was let in, or came over the Unix socket.
  absl::Status Enter(grpc::ServerContext& context,
                     absl::FunctionRef<absl::Status(const Caller&)> body);

  // Call now and then. It cuts the calls of revoked tokens that have not ended by themselves since
  // the last time, as one does not that waits for its client.
  void Sweep();

 private:
  struct Visit {
    const Caller& caller;
    grpc::ServerContext& context;
    bool warned = false;
  };

  Tokens& tokens_;
  absl::Mutex mutex_;
  std::list<Visit> visits_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace hone::server
