// Times a job's candidates at its cases, against the best so far.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "hone/v1/worker.pb.h"
#include "worker/runner/protocol.h"

namespace hone::worker {

// How long a candidate is timed, over all its cases.
inline constexpr double kTrialTimingSeconds = 3e-3;

class Race {
 public:
  using Measure = absl::FunctionRef<absl::StatusOr<v1::Measurement>(int position, Plan plan)>;

  // Starts a batch. What it has learnt of the cases lasts while the context's id does.
  void Begin(const std::string& context, int cases, double best_seconds);

  // A geometric mean over the cases; 0 if there is none.
  double best() const { return best_; }

  // About how long a good candidate takes to check and time.
  double TrialSeconds() const;

  // Measures one program at each case in turn. A clear loser is spared the rest, where it is taken
  // to be as far behind. The yardstick races against nothing, and its time becomes the best.
  absl::StatusOr<v1::Measurement> Run(bool is_yardstick, Measure measure);

 private:
  std::string context_;
  int cases_ = 0;
  double best_ = 0;
  // The best program's time at each case, over its mean. Empty until one has been timed at all.
  std::vector<double> shares_;
};

}  // namespace hone::worker
