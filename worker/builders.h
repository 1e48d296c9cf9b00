// The hone-builder children, and the libraries that they made lately.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "clock/clock.h"
#include "worker/builder/protocol.h"
#include "worker/cancellation.h"
#include "worker/process/child.h"
#include "worker/runner/protocol.h"

namespace hone::worker {

struct BuildOptions {
  BuildForm form = BuildForm::kLibrary;
  std::string name = kCandidateName;
  std::optional<double> limit_seconds;  // For each one; by default, what its size calls for.
  double deadline = kNever;             // For all: a build that is still going then is Cancelled.
};

class Builders {
 public:
  using OnBuilt = absl::FunctionRef<absl::Status(int, absl::StatusOr<File>&)>;

  // With `prebuilt` no child is started: each "bitcode" is a serialized Built from another worker.
  Builders(int count, bool prebuilt) : builders_(count), prebuilt_(prebuilt) {}

  int count() const { return static_cast<int>(builders_.size()); }

  // Each starts when it is first needed. This starts one ahead of that.
  void StartOne() {
    if (!prebuilt_) builders_[0].child.Start();
  }
  void StopAll();

  // Builds the bitcodes in parallel, in order, while `may_start(n)` allows the n-th, and returns
  // the results of those that it started. No builder is busy afterwards.
  std::vector<absl::StatusOr<File>> Build(absl::Span<const File> bitcodes,
                                          const BuildOptions& options,
                                          const Cancellation& cancellation,
                                          absl::FunctionRef<bool(int)> may_start);

  // Like Build, but hands over each result, with its position, while the others go on. `on_built`
  // must not build. Its failure ends all.
  absl::Status Stream(absl::Span<const File> bitcodes, const BuildOptions& options,
                      const Cancellation& cancellation, absl::FunctionRef<bool(int)> may_start,
                      OnBuilt on_built);

  // Spares a later Build under the default name this candidate, until many others have been kept.
  // One as large as a model's weights make it is not kept.
  void Keep(const File& bitcode, const File& library);

 private:
  struct Builder {
    Child child{"hone-builder"};
    int builds = 0;
    int position = -1;  // Of the bitcode that it is building.
    double limit_seconds = 0;
    double deadline = 0;
  };

  using Built = std::pair<int, absl::StatusOr<File>>;

  // Gives the result if it needs no waiting for.
  std::optional<Built> Start(Builder& builder, int position, const File& bitcode,
                             const BuildOptions& options);
  // The next build to end, one way or another; without `wait`, only if one has. None if all idle.
  std::optional<Built> Collect(const BuildOptions& options, const Cancellation& cancellation,
                               bool wait);
  const std::string* FindKept(const File& bitcode) const;

  std::vector<Builder> builders_;
  const bool prebuilt_;
  std::deque<std::pair<std::string, std::string>> kept_;
};

}  // namespace hone::worker
