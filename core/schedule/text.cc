#include "core/schedule/text.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/schedule/syntax.h"
#include "core/status/macros.h"

namespace hone::schedule {
namespace {

using Word = absl::string_view;

// Keeps a message short whatever the file holds.
std::string Quoted(Word word) { return absl::StrCat("`", word.substr(0, 80), "`"); }

class Reader {
 public:
  explicit Reader(const ir::Program& program) : schedule_(program) {}

  absl::Status ReadStep(const std::vector<Word>& words) {
    const auto* syntax =
        std::ranges::find_if(kSyntax, [&](const Syntax& one) { return words[0] == one.name; });
    if (words[0] == "when")
      return Refusal("`when` is for open dimensions; give their ranges, as in --dim M=1..512");
    if (syntax == kSyntax.end()) {
      const auto name = [](std::string* out, const Syntax& one) { out->append(one.name); };
      return Refusal("there is no step ", Quoted(words[0]), "; the steps are ",
                     absl::StrJoin(kSyntax, ", ", name));
    }
    const auto misspelt = [&] {
      return Refusal("`", syntax->name, "` is written like `", syntax->example, "`");
    };
    if (words.size() < 2) return misspelt();
    Step step{.kind = static_cast<StepKind>(syntax - kSyntax.begin())};
    HONE_ASSIGN_OR_RETURN(step.stage, FindStage(words[1]));
    for (const Word word : absl::MakeSpan(words).subspan(2)) {
      const char kind = syntax->KindOf(step.args.size());
      int64_t value = 0;
      if (kind == 'p') {
        HONE_RETURN_IF_ERROR(ReadDigit(word, step.args));
        continue;
      }
      if (kind == 't' || kind == 's') {
        HONE_ASSIGN_OR_RETURN(value, FindStage(word));
      } else if (kind == 'l' || kind == 'a' || kind == 'h') {
        HONE_ASSIGN_OR_RETURN(
            value, FindLoop(kind == 'h' ? step.args.back() : step.stage, word, kind == 'a'));
      } else if (kind == 'v') {
        value = std::find(kLevelNames.begin(), kLevelNames.end(), word) - kLevelNames.begin();
      } else if (kind != 'n' || !absl::SimpleAtoi(word, &value)) {
        return misspelt();
      }
      step.args.push_back(value);
    }
    return schedule_.Apply(step);
  }

  Schedule Finish() && { return std::move(schedule_); }

 private:
  absl::StatusOr<int> FindStage(Word name) {
    const std::vector<ir::Stage>& stages = schedule_.program().stages;
    for (; named_ < stages.size(); ++named_) ids_.emplace(stages[named_].name, named_);
    const auto found = ids_.find(name);
    if (found == ids_.end()) return Refusal("there is no tensor ", Quoted(name));
    return found->second;
  }

  absl::StatusOr<int> FindLoop(int stage, Word name, bool is_axis) const {
    const ir::Stage& owner = schedule_.program().stages[stage];
    const Nest& nest = schedule_.nest(stage);
    if (!owner.computed()) return Refusal("`", owner.name, "` is not computed, so it has no loops");
    std::vector<Word> names;
    for (int loop = 0; loop < nest.loops.size(); ++loop) {
      const int id = is_axis ? loop : loop < nest.order.size() ? nest.order[loop] : -1;
      if (id < 0 || (is_axis && id >= owner.variable_count())) break;
      if (nest.loops[id].name == name) return id;
      names.emplace_back(nest.loops[id].name);
    }
    return Refusal("`", owner.name, "` has no ", is_axis ? "index " : "loop ", Quoted(name),
                   "; it has ", names.empty() ? "none" : absl::StrJoin(names, " "));
  }

  // dN, dN/A, dN%B or dN/A%B.
  static absl::Status ReadDigit(Word word, std::vector<int64_t>& args) {
    const std::vector<Word> remainder = absl::StrSplit(word, absl::MaxSplits('%', 1));
    std::vector<Word> quotient = absl::StrSplit(remainder[0], absl::MaxSplits('/', 1));
    int64_t dimension = 0;
    int64_t divisor = 1;
    int64_t modulus = 0;
    if (!absl::ConsumePrefix(quotient.data(), "d") || !absl::SimpleAtoi(quotient[0], &dimension) ||
        (quotient.size() > 1 && !absl::SimpleAtoi(quotient[1], &divisor)) ||
        (remainder.size() > 1 && (!absl::SimpleAtoi(remainder[1], &modulus) || modulus == 0))) {
      return Refusal(Quoted(word), " is not part of a layout, as `d0`, `d1/16` and `d1%16` are");
    }
    args.insert(args.end(), {dimension, divisor, modulus});
    return absl::OkStatus();
  }

  Schedule schedule_;
  absl::flat_hash_map<std::string, int> ids_;
  int named_ = 0;
};

// `step` in the names that hold just before it is applied.
std::string PrintStep(const Schedule& schedule, const Step& step) {
  const Syntax& syntax = SyntaxOf(step.kind);
  const std::vector<ir::Stage>& stages = schedule.program().stages;
  std::string line = absl::StrCat(syntax.name, " ", stages[step.stage].name);
  for (size_t n = 0; n < step.args.size(); ++n) {
    const int64_t value = step.args[n];
    const char kind = syntax.KindOf(n);
    if (kind == 't' || kind == 's') {
      absl::StrAppend(&line, " ", stages[value].name);
    } else if (kind == 'n') {
      absl::StrAppend(&line, " ", value);
    } else if (kind == 'v') {
      absl::StrAppend(&line, " ", kLevelNames[value]);
    } else if (kind == 'p') {
      absl::StrAppend(&line, " d", value);
      if (step.args[n + 1] != 1) absl::StrAppend(&line, "/", step.args[n + 1]);
      if (step.args[n + 2] != 0) absl::StrAppend(&line, "%", step.args[n + 2]);
      n += 2;
    } else {
      absl::StrAppend(&line, " ",
                      schedule.nest(kind == 'h' ? step.args[n - 1] : step.stage).loops[value].name);
    }
  }
  return line;
}

}  // namespace

absl::StatusOr<Schedule> Parse(const ir::Program& program, std::string_view text,
                               std::string_view file) {
  Reader reader(program);
  int number = 0;
  const std::string lines =
      absl::StrReplaceAll(absl::StripPrefix(Word(text.data(), text.size()), "\xEF\xBB\xBF"),
                          {{"\r\n", "\n"}, {"\r", "\n"}});
  for (const Word line : absl::StrSplit(lines, '\n')) {
    ++number;
    const std::vector<Word> words =
        absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t"), absl::SkipEmpty());
    if (words.empty()) continue;
    if (const absl::Status status = reader.ReadStep(words); !status.ok()) {
      return Refusal(std::string(file), ":", number, ": ", status.message());
    }
  }
  return std::move(reader).Finish();
}

absl::StatusOr<Schedule> Replay(const ir::Program& program, absl::Span<const Step> steps) {
  Schedule schedule(program);
  for (const Step& step : steps) HONE_RETURN_IF_ERROR(schedule.Apply(step));
  return schedule;
}

std::string Print(const Schedule& schedule) {
  Schedule before(schedule.original());
  std::string text;
  for (const Step& step : schedule.steps()) {
    absl::StrAppend(&text, PrintStep(before, step), "\n");
    before.Apply(step).IgnoreError();  // It was accepted once.
  }
  return text;
}

}  // namespace hone::schedule
