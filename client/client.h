// The C++ client of a data directory's server. proto/hone/v1/hone.proto describes each call and its
// errors.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/local_server.h"
#include "hone/v1/hone.pb.h"

namespace hone::client {

// A kernel's parameter, and the .npy file that holds it or is to.
struct TensorFile {
  std::string name;
  std::string path;
};

// Each call starts the server if none runs, and replaces an idle one of another build. Files are
// checked before that, and streamed. One call at a time; only Cancel is for other threads.
class Client {
 public:
  explicit Client(LocalServer server);
  ~Client();

  // The client fills in the `inputs` and `outputs` of each `start`.
  absl::StatusOr<v1::TuneSummary> Tune(
      v1::TuneRequest::Start start, absl::Span<const TensorFile> inputs,
      const std::function<void(const v1::TuneProgress&)>& progress);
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
  absl::StatusOr<v1::ListDevicesResponse> ListDevices();

  // Returns once the server has gone. Starts none: with no server, `stopped` is false.
  absl::StatusOr<v1::StopResponse> Stop();

  // Ends the call in progress, and every later one, with Cancelled.
  void Cancel();

 private:
  class Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace hone::client
