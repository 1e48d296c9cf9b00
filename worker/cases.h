// The static programs that code is checked and timed as.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "hone/v1/worker.pb.h"
#include "worker/runner/protocol.h"

namespace hone::worker {

// It points into its context.
struct Case {
  const v1::Context* context = nullptr;
  const v1::Blob* program = nullptr;
  const v1::Blob* plain_bitcode = nullptr;  // Null if there is none.
  std::string key;                          // Tells it from the context's others.
  std::string plain_key;                    // The same for those that share a plain library.
  std::string label;
  bool timed = true;

  Eviction eviction() const;

  // Starts a failure's message with the label.
  absl::Status Labelled(const absl::Status& status) const;
};

// A context with no open dimension is one timed case, which has no label.
std::vector<Case> CasesOf(const v1::Context& context);
std::vector<Case> TimedCases(const v1::Context& context);

// One case for each plain library that the context has.
std::vector<Case> CasesWithPlain(const v1::Context& context);

}  // namespace hone::worker
