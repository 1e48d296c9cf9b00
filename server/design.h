// What a library is made of: parts, each a kernel with one schedule. A model has many kernels, and
// a graph that calls them. A kernel with open dimensions has a part for each box of its sizes, and
// a graph to choose among them even if it is alone. Any other workload is its own only part.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/graph/graph.h"
#include "server/code.h"
#include "server/design_schedule.h"
#include "server/sizes.h"

namespace hone::server {

struct Part {
  // `status`, which for one part of several now says which.
  absl::Status About(const absl::Status& status) const;
  // "k3", or with its box "k3 when n0=5..16".
  std::string Name() const;
  // Its kernel's calls and first few nodes, on one line.
  std::string Origin() const;
  // Its name, and in a model its origin.
  std::string Title() const;

  database::Key Key() const { return subject.Key(timing); }

  Subject subject;     // Its kernel, restricted to `box`.
  std::string timing;  // The way of timing that its records are sought and kept under.
  int kernel = 0;      // In the graph.
  ir::Box box;
  std::string when;            // The box as text.
  std::optional<int> passage;  // In the request's schedule, if that has its steps.
  bool in_model = false;
  int calls = 1;                   // Of its kernel, at whatever size.
  std::vector<std::string> nodes;  // Of a model's kernel: its first call's, fit to show.
  std::optional<Choice> choice;
};

struct Design {
  // "schedule", "record" or "default" if that is every part's, and else "mixed".
  std::string Source() const;

  // How many times a run at these sizes calls each part.
  std::vector<int> CallsAt(const ir::Sizes& sizes) const;

  // Without the versions that no run at these sizes calls, so that its library is quicker to build
  // and right at them alone. With no cases it is the same.
  Design CalledAt(const Cases& cases) const;

  std::vector<Part> parts;  // In the order of the graph's kernels.
  std::optional<graph::Graph> graph;
  DesignSchedule given;  // A model's choices, and any steps that the request has for its kernels.
};

// With no schedules yet. The choices and the boxes are those in `file` if that is not null, else
// those of the best record, else the default. `timing` is the way of timing to prefer, which the
// kernels of a model take no notice of.
absl::StatusOr<Design> Outline(const Call& call, const Subject& subject,
                               const v1::ScheduleFile* file = nullptr,
                               const std::string& timing = "");

// Runs `body` on all free cores. The result is the failure of the first part that has one.
absl::Status ForEachPart(Design& design, absl::FunctionRef<absl::Status(Part&)> body);

// Gives each part the steps that were given for it, else its best record's, else its default.
// A part that has those steps already is not lowered again.
absl::Status ChooseParts(const Call& call, const Subject& subject, Design& design);

// The outline, with every schedule; or with those that runs at `only_at` call.
absl::StatusOr<Design> Draw(const Call& call, const Subject& subject, const v1::ScheduleFile* file,
                            const std::string& timing = "", const Cases& only_at = {});

// The rest need every schedule.

// What one instance of the library and its tensors take.
double MemoryNeeded(const Subject& subject, const Design& design);

emit::Module Emit(const Subject& subject, const Design& design);

// A model's library in which no tensor takes another's place.
emit::Module EmitWithoutReuse(const Subject& subject, const Design& design);

// As a ScheduleFile takes it. A comment says where each of a model's kernels is from.
std::string PrintSchedule(const Design& design);

// As the record of a design with a graph keeps it.
absl::StatusOr<std::string> StoreSchedule(const Subject& subject, const Design& design);

// The text of each part; if it has a graph, under a comment that starts with `mark`.
std::string PrintParts(const Design& design, const char* mark,
                       absl::FunctionRef<std::string(const Part&)> print);
std::string PrintLoops(const Design& design);

}  // namespace hone::server
