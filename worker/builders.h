// The hone-builder children, and the libraries that they made lately.
#pragma once

#include <deque>
#include <string>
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
  double limit_seconds = 120;  // For each one.
  double deadline = kNever;    // For all: a build that is still going then is Cancelled.
};

class Builders {
 public:
  explicit Builders(int cores);

  // Builds the bitcodes in parallel, in order, while `may_start(n)` allows the n-th, and returns
  // the results of those that it started. No builder is busy afterwards.
  std::vector<absl::StatusOr<std::string>> Build(absl::Span<const std::string> bitcodes,
                                                 const BuildOptions& options,
                                                 const Cancellation& cancellation,
                                                 absl::FunctionRef<bool(int)> may_start);

  // Spares a later Build under the default name this candidate, until many others have been kept.
  void Keep(const std::string& bitcode, const std::string& library);

 private:
  struct Builder {
    Child child{"hone-builder"};
    int builds = 0;
    int position = -1;  // Of the bitcode that it is building.
    double deadline = 0;
  };

  const std::string* FindKept(const std::string& bitcode) const;

  std::vector<Builder> builders_;
  std::deque<std::pair<std::string, std::string>> kept_;
};

}  // namespace hone::worker
