#include "server/model_schedule.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/schedule/text.h"
#include "server/subject.h"

namespace hone::server {
namespace {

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

}  // namespace

absl::StatusOr<ModelSchedule> ModelSchedule::Parse(const std::string& text, std::string file,
                                                   graph::Choices choices) {
  ModelSchedule parsed{std::move(file), choices};
  const std::string lines =
      absl::StrReplaceAll(absl::StripPrefix(text, "\xEF\xBB\xBF"), {{"\r\n", "\n"}, {"\r", "\n"}});
  Section* section = nullptr;
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(lines, '\n')) {
    ++number;
    const std::vector<std::string> words =
        absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t"), absl::SkipEmpty());
    if (!words.empty() && words[0] == "kernel") {
      if (words.size() != 2)
        return FaultAt(parsed.file, number, "`kernel` is written like `kernel k0`");
      const auto [added, is_new] = parsed.sections.emplace(words[1], Section{number});
      if (!is_new) {
        return FaultAt(parsed.file, number, "kernel ", Label(words[1]),
                       " has its steps already, from line ", added->second.line);
      }
      section = &added->second;
    } else if (section != nullptr) {
      absl::StrAppend(&section->steps, line, "\n");
    } else if (!words.empty()) {
      const std::string fault = ReadChoice(words, parsed.choices);
      if (!fault.empty()) return FaultAt(parsed.file, number, fault);
    }
  }
  return parsed;
}

absl::Status ModelSchedule::CheckKernels(const graph::Graph& graph) const {
  std::set<std::string_view> names;
  for (const ir::Program& kernel : graph.kernels) names.insert(kernel.name);
  for (const auto& [name, section] : sections) {
    if (names.contains(name)) continue;
    return FaultAt(file, section.line, "the model has no kernel `", Label(name), "`; it has ",
                   names.size(), ", from k0 on");
  }
  return absl::OkStatus();
}

absl::StatusOr<schedule::Schedule> ModelSchedule::StepsOf(const ir::Program& kernel) const {
  const Section& section = sections.at(kernel.name);
  absl::StatusOr<schedule::Schedule> steps = schedule::Parse(kernel, section.steps, file);
  if (steps.ok()) return steps;
  // Counting the earlier lines for every section would take quadratic time.
  return schedule::Parse(kernel, std::string(section.line, '\n') + section.steps, file);
}

std::string PrintChoices(const graph::Choices& choices) {
  std::string text;
  for (const auto& [name, field] : kChoiceLines)
    absl::StrAppend(&text, name, choices.*field ? " true\n" : " false\n");
  return text;
}

std::string PrintSection(const schedule::Schedule& schedule, const std::string& comment) {
  return absl::StrCat("\nkernel ", schedule.original().name, comment.empty() ? "" : "  # ", comment,
                      "\n", schedule::Print(schedule));
}

}  // namespace hone::server
