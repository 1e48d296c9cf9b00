// Does a server's work by directing the builders and the runner.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "hone/v1/worker.pb.h"
#include "worker/builders.h"
#include "worker/connection.h"
#include "worker/process/child.h"
#include "worker/runner/protocol.h"

namespace hone::worker {

class Supervisor {
 public:
  Supervisor(Connection& connection, std::string worker_name, const v1::Device& device);

  // Call within Connection::Hold.
  v1::Result Do(const v1::Work& work);

  // Lets go of the tensors that are kept for the last job.
  void ForgetContext();

 private:
  using Blobs = google::protobuf::Map<std::string, v1::Blob>;

  absl::Status DoTrials(const v1::TrialsWork& work, v1::Measurements& result);
  absl::Status DoFinal(const v1::FinalWork& work, v1::Measurements& result);
  absl::Status DoRun(const v1::RunWork& work, v1::RunResult& result);
  absl::Status DoBuild(const v1::BuildWork& work, v1::BuildResult& result);

  absl::StatusOr<std::string> FetchBytes(const v1::Blob& blob);
  absl::StatusOr<std::vector<std::string>> FetchAll(
      const google::protobuf::RepeatedPtrField<v1::Blob>& blobs);
  absl::StatusOr<File> Build(const v1::Blob& bitcode, const BuildOptions& options = {});

  absl::StatusOr<Message> AskRunner(const RunnerRequest& request, File file = {},
                                    std::string text = "");
  absl::Status LoadProgram(const v1::Blob& program, const Blobs& inputs, int threads);
  // Makes the runner ready to check against `context`, and notes the time that this took.
  absl::Status UseContext(const v1::Context& context, uint64_t seed, v1::Measurements& result);
  // Fails only if the work cannot go on.
  absl::StatusOr<v1::Measurement> Measure(const absl::StatusOr<std::string>& library,
                                          const Plan& plan);

  // Adds the phase and the worker to a time-out.
  absl::Status InPhase(const char* phase, const absl::Status& status) const;

  Connection& connection_;
  std::string worker_name_;
  int64_t memory_bytes_;
  Builders builders_;
  Child runner_{"hone-runner"};
  bool runner_used_ = false;
  std::optional<std::pair<std::string, uint64_t>> context_;  // The runner's: its id and seed.
};

}  // namespace hone::worker
