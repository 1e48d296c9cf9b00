// What a library is made of: kernels, each with its schedule. A model has many, and a graph that
// calls them. Any other workload is its own only kernel.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/graph/graph.h"
#include "server/code.h"
#include "server/model_schedule.h"

namespace hone::server {

struct Part {
  // `status`, which for a model's kernel now says where that came from.
  absl::Status About(const absl::Status& status) const;
  // Its calls and its first few nodes, on one line.
  std::string Origin() const;

  Subject subject;
  int calls = 1;
  std::vector<std::string> nodes;  // Of a model's kernel: its first call's, fit to show.
  std::optional<Choice> choice;
};

struct Design {
  // "schedule", "record" or "default" if that is every part's, and else "mixed".
  std::string Source() const;

  std::vector<Part> parts;  // A model's are in the order of its graph's kernels.
  std::optional<graph::Graph> graph;
  ModelSchedule given;  // A model's choices, and any steps that the request has for its kernels.
};

// With no schedules yet. A model's choices are those in `file` if that is not null, else those of
// its best record, else the default.
absl::StatusOr<Design> Outline(const Call& call, const Subject& subject,
                               const v1::ScheduleFile* file = nullptr);

// The choices in a model's record, as far as this compiler knows them.
graph::Choices ChoicesIn(const database::Record& record, const target::Target& target);

// Runs `body` on all free cores. The result is the failure of the first part that has one.
absl::Status ForEachPart(Design& design, absl::FunctionRef<absl::Status(Part&)> body);

// Gives each part the steps that were given for it, else its best record's, else its default.
absl::Status ChooseParts(const Call& call, const Subject& subject, Design& design);

// The outline, with every schedule. `timing` is the way of timing to prefer for a lone kernel.
absl::StatusOr<Design> Draw(const Call& call, const Subject& subject, const v1::ScheduleFile* file,
                            const std::string& timing = "");

// The rest need every schedule.

// What one instance of the library and its tensors take.
double MemoryNeeded(const Subject& subject, const Design& design);

emit::Module Emit(const Subject& subject, const Design& design);

// A model's library in which no tensor takes another's place.
emit::Module EmitWithoutReuse(const Subject& subject, const Design& design);

// As a ScheduleFile takes it. With `origins`, a comment says where each of a model's kernels is
// from.
std::string PrintSchedule(const Design& design, bool origins);

}  // namespace hone::server
