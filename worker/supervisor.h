// Does a server's work by directing the builders and the runners.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "hone/v1/worker.pb.h"
#include "worker/builders.h"
#include "worker/connection.h"
#include "worker/post.h"
#include "worker/race.h"
#include "worker/runners.h"

namespace hone::worker {

// For one thread, which must outlive its children.
class Supervisor {
 public:
  Supervisor(Connection& connection, std::string worker_name, const Post& post);

  // Call within Connection::Hold.
  v1::Result Do(const v1::Work& work);

  // Lets go of the last job's tensors. A GPU's worker keeps no child either.
  void Rest();

 private:
  static bool EveryPosition(int /*position*/) { return true; }
  double TrialBuildSeconds() const;

  absl::Status Perform(const v1::Work& work, v1::Result& result);
  absl::Status DoTrials(const v1::TrialsWork& work, v1::Measurements& result);
  absl::Status DoFinal(const v1::FinalWork& work, v1::Measurements& result);
  // The work's programs, and with them the plain ones that are still to be built.
  absl::StatusOr<std::vector<absl::StatusOr<File>>> BuildFinalists(const v1::FinalWork& work);
  absl::Status DoChecks(const v1::FinalWork& work, v1::Measurements& result);
  // Goes on with the work's contexts from the first that has no measurement.
  absl::Status CheckSome(const v1::FinalWork& work, v1::Measurements& result);
  absl::Status DoBuild(const v1::BuildWork& work, v1::BuildResult& result);
  absl::Status DoCross(const v1::CrossWork& work, v1::CrossResult& result);

  absl::StatusOr<std::vector<File>> FetchAll(
      const google::protobuf::RepeatedPtrField<v1::Blob>& blobs);
  absl::StatusOr<File> Build(const v1::Blob& bitcode, const BuildOptions& options = {});

  Connection& connection_;
  std::string worker_name_;
  const Post post_;
  Builders builders_;
  Runners runners_;
  Race race_;
  double check_seconds_ = 0;  // What a GPU's candidates lately took to load, check and time.
};

}  // namespace hone::worker
