// The C++ client of a data directory's server, or of a farm's. proto/hone/v1/hone.proto describes
// each call and its errors.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "access/token.h"
#include "client/local_server.h"
#include "hone/v1/hone.pb.h"

namespace hone::client {

// A kernel's parameter, and the .npy file that holds it or is to.
struct TensorFile {
  std::string name;
  std::string path;
};

struct FarmServer {
  std::string address;  // HOST:PORT.
  access::Token token;
  // If set, it is told why whenever the server is lost and is being tried again.
  std::function<void(const absl::Status&)> on_retry;
};

using Server = std::variant<LocalServer, FarmServer>;

class Connection;

// Each call starts a local server if none runs, and replaces an idle one of another build. A call
// that loses a farm is made again, unless it has used a pipe. Files are checked before all that,
// and streamed. One call at a time; only Cancel is for other threads.
class Client {
 public:
  using ShowProgress = std::function<void(const v1::TuneProgress&)>;

  explicit Client(Server server);
  ~Client();

  // The client fills in the `inputs`, `outputs`, `detach` and `request_id` of each `start`. Cancel
  // ends Tune's job, but not one that is only watched.
  absl::StatusOr<v1::TuneSummary> Tune(v1::TuneRequest::Start start,
                                       absl::Span<const TensorFile> inputs,
                                       const ShowProgress& progress);
  absl::StatusOr<v1::TuneAccepted> Submit(v1::TuneRequest::Start start,
                                          absl::Span<const TensorFile> inputs);
  absl::StatusOr<v1::TuneSummary> WatchJob(const std::string& id, const ShowProgress& progress);
  absl::StatusOr<v1::ListJobsResponse> ListJobs(const v1::ListJobsRequest& request);
  absl::StatusOr<v1::Job> CancelJob(const std::string& id);

  absl::StatusOr<v1::BenchResponse> Bench(v1::BenchRequest::Start start,
                                          absl::Span<const TensorFile> inputs);
  // A run that fails leaves the outputs' files as they were.
  absl::StatusOr<v1::RunSummary> Run(v1::RunRequest::Start start,
                                     absl::Span<const TensorFile> inputs,
                                     absl::Span<const TensorFile> outputs);

  // Writes the library and its header into `directory`, which it creates if need be. The summary
  // gives their paths.
  absl::StatusOr<v1::ExportSummary> Export(const v1::ExportRequest& request,
                                           const std::filesystem::path& directory);

  absl::StatusOr<v1::ShowResponse> Show(const v1::ShowRequest& request);
  absl::StatusOr<v1::ListRecordsResponse> ListRecords(const v1::ListRecordsRequest& request);
  absl::StatusOr<v1::Record> GetBestRecord(const v1::GetBestRecordRequest& request);
  absl::StatusOr<v1::Record> GetRecord(const v1::GetRecordRequest& request);
  // Writes the file whole or not at all, and returns how many records it has.
  absl::StatusOr<int> ExportRecords(const v1::ExportRecordsRequest& request,
                                    const std::string& path);
  // `name` is what error messages call the file, in UTF-8.
  absl::StatusOr<v1::ImportRecordsResponse> ImportRecords(const std::string& path,
                                                          const std::string& name);
  absl::StatusOr<v1::PruneRecordsResponse> PruneRecords(const v1::PruneRecordsRequest& request);
  absl::StatusOr<v1::GetReportResponse> GetReport(const v1::GetReportRequest& request);
  absl::StatusOr<v1::ListDevicesResponse> ListDevices();

  absl::StatusOr<v1::Token> CreateToken(const v1::CreateTokenRequest& request);
  absl::StatusOr<v1::ListTokensResponse> ListTokens();
  absl::StatusOr<v1::Token> RevokeToken(const std::string& id);

  // Writes a copy of the database, whole or not at all. A new file is private to the user.
  absl::StatusOr<v1::BackupSummary> Backup(const std::string& path);

  // For a data directory's server. Returns once it has gone. Starts none: with no server, `stopped`
  // is false.
  absl::StatusOr<v1::StopResponse> Stop(bool only_if_idle = false);

  // Ends the data directory's server if it is soon idle, so that a farm's can take its place. No
  // other client starts one, or makes a call, until the result is closed.
  absl::StatusOr<Descriptor> Vacate();

  // Ends the call in progress, and every later one, with Cancelled.
  void Cancel();

 private:
  std::unique_ptr<Connection> connection_;
};

}  // namespace hone::client
