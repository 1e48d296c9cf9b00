// Applies steps to a schedule and keeps the first refusal, so that a rule reads as its steps.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "core/schedule/schedule.h"

namespace hone::rules {

using schedule::StepKind;

// Stands for a loop that a stage does not have; steps on it are left out.
inline constexpr int kNoLoop = -1;

using Loops = std::vector<int>;
Loops Sequence(int count);  // 0, 1, 2 and so on: the loops that a stage starts with.
Loops operator+(Loops a, const Loops& b);

class Recorder {
 public:
  explicit Recorder(schedule::Schedule schedule) : schedule_(std::move(schedule)) {}

  void Apply(StepKind kind, int stage, std::vector<int64_t> args);
  // Applies a rewrite, and returns the stage that it added.
  int Rewrite(StepKind kind, int stage, std::vector<int64_t> args);

  // Splits `loop`, which runs `extent` times, and returns the outer and the inner loop. One of
  // them is kNoLoop, and there is no step, if it would run only once.
  std::pair<int, int> Split(int stage, int loop, int64_t extent, int64_t size);
  int Fuse(int stage, std::vector<int> loops);
  void Reorder(int stage, std::vector<int> loops);
  void Mark(StepKind kind, int stage, int loop);
  void ComputeAt(int stage, std::optional<schedule::Place> place);

  bool ok() const { return status_.ok(); }
  const ir::Program& program() const { return schedule_.program(); }
  const schedule::Nest& nest(int stage) const { return schedule_.nest(stage); }
  absl::StatusOr<schedule::Schedule> Finish() &&;

 private:
  schedule::Schedule schedule_;
  absl::Status status_;
};

// With more pieces than this for each thread, a parallel loop is balanced no better.
inline constexpr int64_t kPiecesPerThread = 16;

// Makes `loop`, which runs `count` times, parallel, in few enough pieces to keep their cost small.
// Returns the loop that still runs once for each of its iterations.
int ShareOut(Recorder& recorder, int stage, int loop, int64_t count, int threads);

}  // namespace hone::rules
