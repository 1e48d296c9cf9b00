#include "server/code.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/ir/work.h"
#include "core/lower/lower.h"
#include "core/rules/space.h"
#include "core/schedule/text.h"
#include "core/status/macros.h"
#include "log/log.h"

namespace hone::server {

absl::StatusOr<std::string> StoreSteps(const Kernel& kernel, const schedule::Schedule& schedule) {
  HONE_ASSIGN_OR_RETURN(const schedule::Schedule anonymous,
                        schedule::Replay(kernel.anonymous, schedule.steps()));
  return schedule::Print(anonymous);
}

absl::StatusOr<schedule::Schedule> LoadSteps(const Kernel& kernel, const std::string& steps) {
  HONE_ASSIGN_OR_RETURN(const schedule::Schedule anonymous,
                        schedule::Parse(kernel.anonymous, steps, kRecordFile));
  return schedule::Replay(kernel.program, anonymous.steps());
}

bool UsesWinograd(const schedule::Schedule& schedule) {
  return std::ranges::count(schedule.steps(), schedule::StepKind::kWinograd,
                            &schedule::Step::kind) > 0;
}

double MemoryNeeded(const Subject& subject, const lower::LoopProgram& loops) {
  return static_cast<double>(ir::ParameterBytes(subject.kernel.program)) + loops.constant_bytes +
         loops.scratch_bytes +
         static_cast<double>(loops.thread_scratch_bytes) * subject.options.threads;
}

absl::StatusOr<lower::LoopProgram> Lower(const Subject& subject,
                                         const schedule::Schedule& schedule) {
  if (subject.options.direct && UsesWinograd(schedule)) {
    return absl::InvalidArgumentError(
        "the schedule has the step `winograd`, which --direct leaves out");
  }
  HONE_ASSIGN_OR_RETURN(lower::LoopProgram loops, lower::Lower(schedule, subject.target));
  HONE_RETURN_IF_ERROR(CheckMemory(subject, MemoryNeeded(subject, loops)));
  return loops;
}

absl::StatusOr<emit::Module> Compile(const Subject& subject, const schedule::Schedule& schedule) {
  HONE_ASSIGN_OR_RETURN(const lower::LoopProgram loops, Lower(subject, schedule));
  return emit::EmitBitcode(loops, subject.target, subject.options.threads);
}

absl::StatusOr<std::optional<BestRecord>> FindBest(const Call& call, const Subject& subject,
                                                   const std::string& timing) {
  const database::Key key = subject.Key(timing);
  for (const Shelf& shelf : subject.shelves) {
    HONE_ASSIGN_OR_RETURN(std::optional<database::Record> best, shelf.database->Best(key));
    if (best) return BestRecord{*std::move(best), &shelf};
  }
  HONE_ASSIGN_OR_RETURN(std::optional<database::Record> best, call.database.Best(key));
  return std::move(best).transform(
      [](database::Record record) { return BestRecord{std::move(record)}; });
}

std::string NoRecord(const Subject& subject, const std::string& of_what) {
  std::string message =
      absl::StrCat(subject.kernel.Title(), " has no record", of_what, " for ",
                   subject.device ? subject.device->name() : subject.target.name,
                   subject.WithThreads(), " at these dimensions; run `hone tune` first");
  for (const Shelf& shelf : subject.shelves) {
    const auto name = [](std::string* text, const v1::Device& device) { *text += device.name(); };
    absl::StrAppend(
        &message, ". The devices in ", shelf.file, " are: ",
        absl::StrJoin(shelf.database->Devices().value_or(std::vector<v1::Device>()), ", ", name));
  }
  return message;
}

absl::StatusOr<Choice> Settle(const Call& call, const Subject& subject, std::string source,
                              absl::StatusOr<schedule::Schedule> schedule) {
  HONE_RETURN_IF_ERROR(schedule.status());
  HONE_RETURN_IF_ERROR(call.wanted());
  HONE_ASSIGN_OR_RETURN(lower::LoopProgram loops, Lower(subject, *schedule));
  HONE_RETURN_IF_ERROR(call.wanted());
  return Choice{std::move(source), *std::move(schedule), std::move(loops)};
}

absl::StatusOr<Choice> ChooseDefault(const Call& call, const Subject& subject) {
  const rules::Space space(subject.kernel.program, subject.target, subject.options);
  HONE_RETURN_IF_ERROR(call.wanted());
  return Settle(call, subject, "default", space.Build(space.Default()));
}

absl::StatusOr<Choice> Choose(const Call& call, const Subject& subject,
                              const v1::ScheduleFile* file, const std::string& timing) {
  const ir::Program& program = subject.kernel.program;
  if (file != nullptr) {
    return Settle(call, subject, "schedule", schedule::Parse(program, file->text(), file->file()));
  }
  if (subject.device) {
    HONE_ASSIGN_OR_RETURN(const std::optional<BestRecord> best, FindBest(call, subject, timing));
    if (best) {
      absl::StatusOr<Choice> choice =
          Settle(call, subject, "record", LoadSteps(subject.kernel, best->record.steps));
      if (choice.ok()) choice->on_trial = !best->record.confirmed;
      if (choice.ok() || !call.wanted().ok()) return choice;
      if (best->shelf != nullptr) {
        return absl::InvalidArgumentError(
            absl::StrCat(best->shelf->file, ": the best record for kernel ", program.name,
                         " is refused: ", choice.status().message()));
      }
      Log("record_passed_over",
          {{"record", best->record.id}, {"reason", choice.status().message()}});
    }
  }
  return ChooseDefault(call, subject);
}

}  // namespace hone::server
