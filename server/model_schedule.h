// A model's schedule as text: a line for each choice about the graph, then each kernel's steps
// under a line that names it.
//
//   features_last true
//   chains true
//
//   kernel k0
//   split ...
#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "core/graph/graph.h"
#include "core/schedule/schedule.h"

namespace hone::server {

struct ModelSchedule {
  struct Section {
    int line;  // Of its heading.
    std::string steps;
  };

  // A choice that the text leaves out is as in `choices`. Every error here is InvalidArgument, and
  // gives the file and the line.
  static absl::StatusOr<ModelSchedule> Parse(const std::string& text, std::string file,
                                             graph::Choices choices);

  // Fails if a section is for none of the graph's kernels.
  absl::Status CheckKernels(const graph::Graph& graph) const;

  // `kernel` must have a section.
  absl::StatusOr<schedule::Schedule> StepsOf(const ir::Program& kernel) const;

  std::string file;
  graph::Choices choices;
  std::map<std::string, Section> sections;  // By the kernel's name.
};

std::string PrintChoices(const graph::Choices& choices);

// `comment` is one line, or empty.
std::string PrintSection(const schedule::Schedule& schedule, const std::string& comment);

}  // namespace hone::server
