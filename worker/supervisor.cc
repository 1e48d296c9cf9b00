#include "worker/supervisor.h"

#include <algorithm>

#include "core/runtime/header.h"
#include "core/status/macros.h"
#include "worker/failures.h"

namespace hone::worker {
namespace {

// A candidate that takes longer to build costs the search a hundred others.
constexpr double kTrialBuildSeconds = 3;
constexpr double kGpuTrialBuildSeconds = 10;

// For a processor, each takes 75 MB, and with more the timing, which is serial, would dominate.
constexpr int kMostBuilders = 3;
// With NVRTC loaded.
constexpr int64_t kGpuBuilderBytes = int64_t{1} << 30;

// A GPU leaves one core to the runner.
int BuilderCount(const Post& post) {
  const int cores = post.host.target().cores();
  if (!post.apart) return std::min(cores, kMostBuilders);
  return std::max<int>(1,
                       std::min<int64_t>(cores - 1, post.host.memory_bytes() / kGpuBuilderBytes));
}

}  // namespace

Supervisor::Supervisor(Connection& connection, std::string worker_name, const Post& post)
    : connection_(connection),
      worker_name_(std::move(worker_name)),
      post_(post),
      builders_(BuilderCount(post), post.run_only),
      runners_(connection, worker_name_, post_,
               [this](const v1::Blob& bitcode) { return Build(bitcode); }) {
  if (!post_.is_gpu()) builders_.StartOne();
}

v1::Result Supervisor::Do(const v1::Work& work) {
  v1::Result result;
  absl::Status status = [&]() -> absl::Status {
    if (!post_.run_only) return Perform(work, result);
    HONE_ASSIGN_OR_RETURN(const v1::Work built, connection_.HaveBuilt());
    return Perform(built, result);
  }();
  runners_.Tidy();
  if (!connection_.cancellation().status().ok()) return {};

  result.set_lease(work.lease());
  if (status.ok()) return result;
  if (!work.has_build() && !work.has_cross()) status = BlameSize(status);
  result.clear_kind();
  *result.mutable_failure() = ToFailure(status);
  return result;
}

absl::Status Supervisor::Perform(const v1::Work& work, v1::Result& result) {
  if (work.has_trials()) return DoTrials(work.trials(), *result.mutable_trials());
  if (!work.final().contexts().empty()) return DoChecks(work.final(), *result.mutable_final());
  if (work.has_final()) return DoFinal(work.final(), *result.mutable_final());
  if (work.has_run()) return runners_.Run(work.run(), *result.mutable_run());
  if (work.has_build()) return DoBuild(work.build(), *result.mutable_build());
  if (work.has_cross()) return DoCross(work.cross(), *result.mutable_cross());
  return absl::UnimplementedError("this worker does not know that kind of work");
}

void Supervisor::Rest() {
  runners_.Rest();
  if (post_.is_gpu()) builders_.StopAll();
}

double Supervisor::TrialBuildSeconds() const {
  return post_.is_gpu() ? kGpuTrialBuildSeconds : kTrialBuildSeconds;
}

absl::Status Supervisor::DoBuild(const v1::BuildWork& work, v1::BuildResult& result) {
  if (!work.assembly()) HONE_RETURN_IF_ERROR(runtime::CheckLibraryName(work.library_name()));
  const BuildOptions options = {work.assembly() ? BuildForm::kAssembly : BuildForm::kLibrary,
                                work.library_name()};
  HONE_ASSIGN_OR_RETURN(const File artifact, Build(work.bitcode(), options));
  HONE_ASSIGN_OR_RETURN(*result.mutable_artifact(), connection_.Store(artifact));
  return absl::OkStatus();
}

absl::Status Supervisor::DoCross(const v1::CrossWork& work, v1::CrossResult& result) {
  HONE_ASSIGN_OR_RETURN(const std::vector<File> bitcodes, FetchAll(work.bitcodes()));
  const absl::Span<const File> all = bitcodes;
  const Cancellation& cancellation = connection_.cancellation();
  auto libraries =
      builders_.Build(all.subspan(0, work.brief()), {.limit_seconds = TrialBuildSeconds()},
                      cancellation, EveryPosition);
  std::ranges::move(builders_.Build(all.subspan(work.brief()), {}, cancellation, EveryPosition),
                    std::back_inserter(libraries));
  HONE_RETURN_IF_ERROR(cancellation.status());
  for (int n = 0; n < libraries.size(); ++n) {
    v1::Built built;
    if (libraries[n].ok()) {
      HONE_ASSIGN_OR_RETURN(*built.mutable_library(), libraries[n]->Read());
      // The yardstick and the plain schedule come again with the next batch.
      if (n >= work.brief()) builders_.Keep(bitcodes[n], *libraries[n]);
    } else {
      *built.mutable_failure() = ToFailure(InPhase("build", worker_name_, libraries[n].status()));
    }
    HONE_ASSIGN_OR_RETURN(const File file, File::InMemory(built.SerializeAsString()));
    HONE_ASSIGN_OR_RETURN(*result.add_built(), connection_.Store(file));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<File>> Supervisor::FetchAll(
    const google::protobuf::RepeatedPtrField<v1::Blob>& blobs) {
  std::vector<File> files;
  for (const v1::Blob& blob : blobs) {
    HONE_ASSIGN_OR_RETURN(files.emplace_back(), connection_.Fetch(blob));
  }
  return files;
}

absl::StatusOr<File> Supervisor::Build(const v1::Blob& bitcode, const BuildOptions& options) {
  HONE_ASSIGN_OR_RETURN(const File file, connection_.Fetch(bitcode));
  auto built = builders_.Build({&file, 1}, options, connection_.cancellation(), EveryPosition);
  HONE_RETURN_IF_ERROR(connection_.cancellation().status());
  HONE_RETURN_IF_ERROR(InPhase("build", worker_name_, built[0].status()));
  if (options.name == kCandidateName) builders_.Keep(file, *built[0]);
  return std::move(built[0]);
}

}  // namespace hone::worker
