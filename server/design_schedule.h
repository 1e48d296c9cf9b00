// The schedule of a library that has parts, as text. A model's has a line for each choice about the
// graph, then each kernel's steps under a line that names it. A kernel with open dimensions has
// steps for each box of sizes, under a line that gives the box.
//
//   features_last true
//   chains true
//
//   kernel k0
//
//   when n0=1..4
//   split ...
//
//   when n0=5..64
//   split ...
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/graph/graph.h"
#include "core/ir/sizes.h"
#include "core/schedule/schedule.h"
#include "server/subject.h"

namespace hone::server {

// Every error here is InvalidArgument, and gives the file and the line.
struct DesignSchedule {
  // The steps of one part.
  struct Passage {
    int line = 0;  // Of its heading.
    std::vector<std::string> when;
    std::string steps;
  };

  struct Section {
    int line = 0;
    std::vector<Passage> passages;  // Just one, with no `when`, if the text has no such line.
  };

  // A choice that the text leaves out is as in `choices`.
  static absl::StatusOr<DesignSchedule> OfModel(const std::string& text, std::string file,
                                                graph::Choices choices);
  // All the text is the section of `kernel`.
  static absl::StatusOr<DesignSchedule> OfKernel(const std::string& text, std::string file,
                                                 const ir::Program& kernel);

  // Fails if a section is for none of the graph's kernels.
  absl::Status CheckKernels(const graph::Graph& graph) const;

  // One for each passage of `kernel`, which must have a section. They hold each of its sizes once.
  absl::StatusOr<std::vector<ir::Box>> BoxesOf(const ir::Program& kernel) const;

  // `version` is the kernel, restricted to the box of its passage number `passage`.
  absl::StatusOr<schedule::Schedule> StepsOf(const ir::Program& version, int passage) const;

  std::string file;
  graph::Choices choices;
  std::map<std::string, Section> sections;  // By the kernel's name.
};

std::string PrintChoices(const graph::Choices& choices);

// `comment` is one line, or empty.
std::string PrintHeading(const ir::Program& kernel, const std::string& comment);

// Adds the steps for one box of `kernel` to `text`.
void AppendPassage(const ir::Program& kernel, const ir::Box& box, const std::string& steps,
                   std::string& text);

// The steps in a record of `kernel`, in its own names. A model's are as they are stored.
absl::StatusOr<std::string> NameSteps(const Kernel& kernel, const std::string& steps);

}  // namespace hone::server
