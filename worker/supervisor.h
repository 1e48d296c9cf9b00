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

// How long a candidate is timed.
inline constexpr double kTrialTimingSeconds = 3e-3;

// One device, and where it sits.
struct Post {
  v1::Device device;
  v1::Device host;     // The processor, which builds for it.
  int ordinal = 0;     // Among the GPUs of its kind.
  bool apart = false;  // Whether it can be timed while the processor is busy.
  bool run_only = false;

  bool is_gpu() const { return device.target().has_gpu(); }
};

// For one thread, which must outlive its children.
class Supervisor {
 public:
  Supervisor(Connection& connection, std::string worker_name, const Post& post);

  // Call within Connection::Hold.
  v1::Result Do(const v1::Work& work);

  // Lets go of the last job's tensors. A GPU's worker keeps no child either.
  void Rest();

 private:
  using Blobs = google::protobuf::Map<std::string, v1::Blob>;

  static bool EveryPosition(int /*position*/) { return true; }
  static Eviction EvictionOf(const v1::Context& context);

  absl::Status Perform(const v1::Work& work, v1::Result& result);
  absl::Status DoTrials(const v1::TrialsWork& work, v1::Measurements& result);
  absl::Status DoFinal(const v1::FinalWork& work, v1::Measurements& result);
  // The work's programs, and with them the plain one, if that is still to be built.
  absl::StatusOr<std::vector<absl::StatusOr<File>>> BuildFinalists(const v1::FinalWork& work);
  absl::Status DoChecks(const v1::FinalWork& work, v1::Measurements& result);
  absl::Status DoRun(const v1::RunWork& work, v1::RunResult& result);
  absl::Status DoBuild(const v1::BuildWork& work, v1::BuildResult& result);
  absl::Status DoCross(const v1::CrossWork& work, v1::CrossResult& result);

  absl::StatusOr<std::vector<File>> FetchAll(
      const google::protobuf::RepeatedPtrField<v1::Blob>& blobs);
  absl::StatusOr<File> Build(const v1::Blob& bitcode, const BuildOptions& options = {});

  absl::StatusOr<Message> AskRunner(const RunnerRequest& request, File file = {},
                                    std::string text = "");
  void ForgetContext();
  absl::Status LoadProgram(const v1::Blob& program, const Blobs& inputs, int threads);
  // Makes the runner ready to check against `context`, and notes the time that this took.
  absl::Status UseContext(const v1::Context& context, uint64_t seed, v1::Measurements& result);
  // Builds only on the first call for a context, so a runner can be replaced amid other builds.
  absl::StatusOr<File> PlainLibrary(const v1::Context& context);
  // Fails only if the work cannot go on.
  absl::StatusOr<v1::Measurement> Measure(const absl::StatusOr<File>& library, const Plan& plan);

  // Adds the phase and the worker to a time-out.
  absl::Status InPhase(const char* phase, const absl::Status& status) const;

  Connection& connection_;
  std::string worker_name_;
  const Post post_;
  Builders builders_;
  Child runner_{"hone-runner"};
  bool runner_used_ = false;
  std::optional<std::pair<std::string, uint64_t>> context_;  // The runner's: its id and seed.
  std::pair<std::string, File> plain_;                       // A context's id, and its library.
  double check_seconds_ = 0;  // What a GPU's candidates lately took to load, check and time.
};

}  // namespace hone::worker
