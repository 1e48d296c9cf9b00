#include "server/design_schedule.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/schedule/text.h"
#include "core/status/macros.h"
#include "server/boxes.h"
#include "server/code.h"
#include "server/sizes.h"

namespace hone::server {
namespace {

using Passage = DesignSchedule::Passage;
using Section = DesignSchedule::Section;

// Of one kernel. Each is compiled, checked, and given its own copy of the packed constants.
constexpr size_t kMostPassages = 32;

constexpr std::pair<const char*, bool graph::Choices::*> kChoiceLines[] = {
    {"features_last", &graph::Choices::features_last},
    {"chains", &graph::Choices::chains},
};

template <typename... Parts>
absl::Status FaultAt(const std::string& file, int line, const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(file, ":", line, ": ", parts...));
}

// Gives what is wrong with the line, if anything is.
std::string ReadChoice(const std::vector<std::string>& words, graph::Choices& choices) {
  std::string known;
  for (const auto& [name, field] : kChoiceLines) {
    absl::StrAppend(&known, "`", name, "`, ");
    if (words[0] != name) continue;
    if (words.size() != 2 || (words[1] != "true" && words[1] != "false"))
      return absl::StrCat("`", name, "` takes `true` or `false`");
    choices.*field = words[1] == "true";
    return "";
  }
  return absl::StrCat("a model's schedule has no choice `", Label(words[0]), "`; it has ", known,
                      "and then steps under lines such as `kernel k0`");
}

struct Line {
  int number;
  std::string text;
  std::vector<std::string> words;  // Without any comment.
};

absl::Status ForEachLine(const std::string& text, absl::FunctionRef<absl::Status(Line)> visit) {
  const std::string lines =
      absl::StrReplaceAll(absl::StripPrefix(text, "\xEF\xBB\xBF"), {{"\r\n", "\n"}, {"\r", "\n"}});
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(lines, '\n')) {
    HONE_RETURN_IF_ERROR(visit({++number, std::string(line),
                                absl::StrSplit(line.substr(0, line.find('#')),
                                               absl::ByAnyChar(" \t"), absl::SkipEmpty())}));
  }
  return absl::OkStatus();
}

// Gathers a kernel's lines into its passages.
class SectionReader {
 public:
  SectionReader(const std::string& file, Section& section) : file_(file), section_(section) {
    section.passages.push_back({section.line});
  }

  absl::Status Add(const Line& line) {
    std::vector<Passage>& passages = section_.passages;
    if (line.words.empty() || line.words[0] != "when") {
      if (!line.words.empty() && passages.back().when.empty() && loose_step_ == 0)
        loose_step_ = line.number;
      absl::StrAppend(&passages.back().steps, line.text, "\n");
      return absl::OkStatus();
    }
    if (line.words.size() == 1)
      return FaultAt(file_, line.number, "`when` is written like `when M=5..16 N=1`");
    if (loose_step_ != 0) {
      return FaultAt(file_, line.number, "the steps from line ", loose_step_,
                     " serve every size, so no `when` may follow them; give them one too");
    }
    if (passages.back().when.empty()) passages.pop_back();
    if (passages.size() == kMostPassages)
      return FaultAt(file_, line.number, "a kernel has at most ", kMostPassages, " `when` lines");
    passages.push_back({line.number, {line.words.begin() + 1, line.words.end()}});
    return absl::OkStatus();
  }

 private:
  const std::string& file_;
  Section& section_;
  int loose_step_ = 0;  // The line of the first that is under no `when`.
};

// From `M=5..16` or `M=5`.
std::optional<ir::Dimension> ReadCondition(const std::string& word) {
  const std::pair<std::string, std::string> sides = absl::StrSplit(word, absl::MaxSplits('=', 1));
  const std::vector<std::string> ends = absl::StrSplit(sides.second, absl::MaxSplits("..", 1));
  ir::Interval range{};
  const bool read = absl::SimpleAtoi(ends.front(), &range.min) &&
                    absl::SimpleAtoi(ends.back(), &range.max) && range.min <= range.max;
  return read ? std::optional(ir::Dimension{sides.first, range}) : std::nullopt;
}

// A dimension that the passage leaves out has its whole range.
absl::StatusOr<ir::Box> ReadBox(const std::string& file, const Passage& passage,
                                const ir::Program& kernel) {
  const auto fault = [&](const auto&... parts) { return FaultAt(file, passage.line, parts...); };
  const ir::Box whole = ir::BoxOf(kernel);
  ir::Box box = whole;
  std::set<std::string> named;
  for (const std::string& word : passage.when) {
    const std::optional<ir::Dimension> condition = ReadCondition(word);
    if (!condition)
      return fault("`", Label(word), "` is no range; one is written like `M=5..16` or `M=1`");
    const auto& [name, range] = *condition;
    const auto open = std::ranges::find(kernel.dimensions, name, &ir::Dimension::name);
    if (open == kernel.dimensions.end()) {
      return fault("the kernel has no open dimension `", Label(name), "`",
                   whole.empty() ? "" : "; it has ", BoxText(kernel, whole));
    }
    if (!named.insert(name).second) return fault("`when` gives ", name, " twice");
    if (!range.within(open->range.min, open->range.max)) {
      return fault("`", Label(word), "` is outside the range of ", name, ", which is ",
                   ir::RangeText(open->range));
    }
    box[open - kernel.dimensions.begin()] = range;
  }
  return box;
}

absl::StatusOr<std::string> NamePassage(const Kernel& kernel, const std::string& steps) {
  HONE_ASSIGN_OR_RETURN(const schedule::Schedule schedule, LoadSteps(kernel, steps));
  return schedule::Print(schedule);
}

}  // namespace

absl::StatusOr<DesignSchedule> DesignSchedule::OfModel(const std::string& text, std::string file,
                                                       graph::Choices choices) {
  DesignSchedule parsed{std::move(file), choices};
  std::optional<SectionReader> reader;
  HONE_RETURN_IF_ERROR(ForEachLine(text, [&](const Line& line) -> absl::Status {
    const auto& [number, unused, words] = line;
    if (words.empty() || words[0] != "kernel") {
      if (reader) return reader->Add(line);
      const std::string fault = words.empty() ? "" : ReadChoice(words, parsed.choices);
      return fault.empty() ? absl::OkStatus() : FaultAt(parsed.file, number, fault);
    }
    if (words.size() != 2)
      return FaultAt(parsed.file, number, "`kernel` is written like `kernel k0`");
    const auto [added, is_new] = parsed.sections.emplace(words[1], Section{number});
    if (!is_new) {
      return FaultAt(parsed.file, number, "kernel ", Label(words[1]),
                     " has its steps already, from line ", added->second.line);
    }
    reader.emplace(parsed.file, added->second);
    return absl::OkStatus();
  }));
  return parsed;
}

absl::StatusOr<DesignSchedule> DesignSchedule::OfKernel(const std::string& text, std::string file,
                                                        const ir::Program& kernel) {
  DesignSchedule parsed{std::move(file)};
  SectionReader reader(parsed.file, parsed.sections[kernel.name]);
  HONE_RETURN_IF_ERROR(ForEachLine(text, [&](const Line& line) { return reader.Add(line); }));
  return parsed;
}

absl::Status DesignSchedule::CheckKernels(const graph::Graph& graph) const {
  std::set<std::string_view> names;
  for (const ir::Program& kernel : graph.kernels) names.insert(kernel.name);
  for (const auto& [name, section] : sections) {
    if (names.contains(name)) continue;
    return FaultAt(file, section.line, "the model has no kernel `", Label(name), "`; it has ",
                   names.size(), ", from k0 on");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ir::Box>> DesignSchedule::BoxesOf(const ir::Program& kernel) const {
  const std::vector<Passage>& passages = sections.at(kernel.name).passages;
  std::vector<ir::Box> boxes;
  for (const Passage& passage : passages) {
    HONE_ASSIGN_OR_RETURN(ir::Box box, ReadBox(file, passage, kernel));
    for (const auto [other, earlier] : std::views::zip(boxes, passages)) {
      const std::optional<ir::Sizes> shared = SharedSizes(box, other);
      if (!shared) continue;
      return FaultAt(file, passage.line, SizesText(kernel, *shared),
                     " has its steps already, from line ", earlier.line);
    }
    boxes.push_back(std::move(box));
  }
  const std::optional<ir::Sizes> missed = MissedSizes(ir::BoxOf(kernel), boxes);
  if (!missed) return boxes;
  return FaultAt(file, passages.back().line, "no `when` line holds ", SizesText(kernel, *missed),
                 "; together they must hold all of ", BoxText(kernel, ir::BoxOf(kernel)));
}

absl::StatusOr<schedule::Schedule> DesignSchedule::StepsOf(const ir::Program& version,
                                                           int passage) const {
  const Passage& own = sections.at(version.name).passages[passage];
  absl::StatusOr<schedule::Schedule> steps = schedule::Parse(version, own.steps, file);
  if (steps.ok()) return steps;
  // Counting the earlier lines for every passage would take quadratic time.
  return schedule::Parse(version, std::string(own.line, '\n') + own.steps, file);
}

std::string PrintChoices(const graph::Choices& choices) {
  std::string text;
  for (const auto& [name, field] : kChoiceLines)
    absl::StrAppend(&text, name, choices.*field ? " true\n" : " false\n");
  return text;
}

std::string PrintHeading(const ir::Program& kernel, const std::string& comment) {
  return absl::StrCat("\nkernel ", kernel.name, comment.empty() ? "" : "  # ", comment, "\n");
}

void AppendPassage(const ir::Program& kernel, const ir::Box& box, const std::string& steps,
                   std::string& text) {
  if (!box.empty())
    absl::StrAppend(&text, text.empty() ? "" : "\n", "when ", BoxText(kernel, box), "\n");
  text += steps;
}

absl::StatusOr<std::string> NameSteps(const Kernel& kernel, const std::string& steps) {
  if (!kernel.has_parts()) return NamePassage(kernel, steps);
  if (kernel.is_model) {
    HONE_RETURN_IF_ERROR(DesignSchedule::OfModel(steps, kRecordFile, {}).status());
    return steps;
  }
  HONE_ASSIGN_OR_RETURN(const DesignSchedule stored,
                        DesignSchedule::OfKernel(steps, kRecordFile, kernel.anonymous));
  HONE_ASSIGN_OR_RETURN(const std::vector<ir::Box> boxes, stored.BoxesOf(kernel.anonymous));
  std::string text;
  for (const auto [box, passage] :
       std::views::zip(boxes, stored.sections.at(kernel.anonymous.name).passages)) {
    HONE_ASSIGN_OR_RETURN(const std::string named,
                          NamePassage(KernelOf(ir::Restrict(kernel.program, box)), passage.steps));
    AppendPassage(kernel.program, box, named, text);
  }
  return text;
}

}  // namespace hone::server
