#include "server/gate.h"

#include <grpcpp/security/auth_metadata_processor.h>

#include <map>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/status/macros.h"
#include "server/streams.h"

namespace hone::server {
namespace {

using Metadata = std::multimap<grpc::string_ref, grpc::string_ref>;

// A method that is not here is an admin's.
constexpr std::pair<const char*, Role> kRoles[] = {
    {"/hone.v1.Hone/Show", Role::kReader},
    {"/hone.v1.Hone/ListRecords", Role::kReader},
    {"/hone.v1.Hone/GetBestRecord", Role::kReader},
    {"/hone.v1.Hone/GetRecord", Role::kReader},
    {"/hone.v1.Hone/ExportRecords", Role::kReader},
    {"/hone.v1.Hone/GetReport", Role::kReader},
    {"/hone.v1.Hone/ListDevices", Role::kReader},
    {"/hone.v1.Hone/GetServer", Role::kReader},
    {"/hone.v1.Hone/ListJobs", Role::kReader},
    {"/hone.v1.Hone/WatchJob", Role::kReader},
    {"/hone.v1.Hone/Tune", Role::kUser},
    {"/hone.v1.Hone/Run", Role::kUser},
    {"/hone.v1.Hone/Bench", Role::kUser},
    {"/hone.v1.Hone/Export", Role::kUser},
    {"/hone.v1.Hone/CancelJob", Role::kUser},
    {"/hone.v1.Workers/Sync", Role::kWorker},
    {"/hone.v1.Workers/Survey", Role::kWorker},
    {"/hone.v1.Workers/Build", Role::kWorker},
    {"/hone.v1.Workers/Download", Role::kWorker},
    {"/hone.v1.Workers/Upload", Role::kWorker},
};

// Health and reflection, which any token may call.
bool IsOpenToAll(absl::string_view method) {
  return absl::StartsWith(method, "/grpc.health.") || absl::StartsWith(method, "/grpc.reflection.");
}

absl::string_view Header(const Metadata& metadata, const char* key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return "";
  return {found->second.data(), found->second.size()};
}

absl::StatusOr<const Caller*> Identify(Tokens& tokens, const Metadata& metadata) {
  return tokens.Authenticate(Header(metadata, "authorization"));
}

absl::Status Authorize(Tokens& tokens, const Metadata& metadata) {
  HONE_ASSIGN_OR_RETURN(const Caller* caller, Identify(tokens, metadata));
  const absl::string_view method = Header(metadata, ":path");
  Role needed = Role::kAdmin;
  for (const auto& [path, role] : kRoles) {
    if (method == path) needed = role;
  }
  if (IsOpenToAll(method) || caller->Has(needed)) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("that takes a token with the role ",
                                                  RoleName(needed), ", and this one's is ",
                                                  RoleName(caller->role)));
}

class Processor final : public grpc::AuthMetadataProcessor {
 public:
  explicit Processor(Tokens& tokens) : tokens_(tokens) {}

  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& metadata, grpc::AuthContext* /*context*/,
                       OutputMetadata* /*consumed*/, OutputMetadata* /*response*/) override {
    return ToGrpc(Authorize(tokens_, metadata));
  }

 private:
  Tokens& tokens_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> Gate::Credentials(const Identity& identity) {
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({identity.key, identity.chain});
  std::shared_ptr<grpc::ServerCredentials> credentials = grpc::SslServerCredentials(options);
  credentials->SetAuthMetadataProcessor(std::make_shared<Processor>(tokens_));
  return credentials;
}

absl::Status Gate::Enter(grpc::ServerContext& context,
                         absl::FunctionRef<absl::Status(const Caller&)> body) {
  if (context.peer().starts_with("unix:")) return body(Caller::Local());
  HONE_ASSIGN_OR_RETURN(const Caller* caller, Identify(tokens_, context.client_metadata()));
  mutex_.Lock();
  const auto visit = visits_.insert(visits_.end(), {*caller, context});
  mutex_.Unlock();
  absl::Status status = body(*caller);
  const absl::MutexLock lock(&mutex_);
  visits_.erase(visit);
  return status;
}

void Gate::Sweep() {
  const absl::MutexLock lock(&mutex_);
  for (Visit& visit : visits_) {
    if (visit.caller.revoked && std::exchange(visit.warned, true)) visit.context.TryCancel();
  }
}

}  // namespace hone::server
