// Calls and times a CPU's library, in the child that has loaded it.
#pragma once

#include <vector>

#include "worker/runner/exercise.h"
#include "worker/runner/isolation.h"
#include "worker/runner/library.h"

namespace hone::worker {

class CpuCallee final : public Callee {
 public:
  CpuCallee(const Library& library, const std::vector<Argument>& outputs, Eviction eviction,
            const Limits& limits, Report& report);

  absl::Status Reset(bool first, uint8_t poison) override;
  absl::Status Call() override { return Time(1).status(); }
  absl::StatusOr<double> Time(int64_t calls) override;
  absl::Status Evict() override;
  absl::Status Collect() override { return absl::OkStatus(); }

 private:
  const Library& library_;
  const std::vector<Argument>& outputs_;
  Eviction eviction_;
  Limits limits_;
  Report& report_;
};

}  // namespace hone::worker
