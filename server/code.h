// From a subject to a schedule, and from a schedule to code.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "core/emit/llvm.h"
#include "core/lower/loop_program.h"
#include "core/schedule/schedule.h"
#include "hone/v1/hone.pb.h"
#include "server/call.h"
#include "server/subject.h"

namespace hone::server {

// What an error in a record's steps calls their file.
inline constexpr char kRecordFile[] = "<record>";

// A schedule's steps as records keep them, and back.
absl::StatusOr<std::string> StoreSteps(const Kernel& kernel, const schedule::Schedule& schedule);
absl::StatusOr<schedule::Schedule> LoadSteps(const Kernel& kernel, const std::string& steps);

bool UsesWinograd(const schedule::Schedule& schedule);

// What one instance of the program and its tensors take.
double MemoryNeeded(const Subject& subject, const lower::LoopProgram& loops);

// InvalidArgument if the compiler or the subject's options refuse the schedule, or the program
// cannot fit in memory.
absl::StatusOr<lower::LoopProgram> Lower(const Subject& subject,
                                         const schedule::Schedule& schedule);
absl::StatusOr<emit::Module> Compile(const Subject& subject, const schedule::Schedule& schedule);

struct BestRecord {
  database::Record record;
  const Shelf* shelf = nullptr;  // Null for the database.
};

// The first of the subject's shelves that has one, or else the database's.
absl::StatusOr<std::optional<BestRecord>> FindBest(const Call& call, const Subject& subject,
                                                   const std::string& timing = "");
// What to tell the user if there is none.
std::string NoRecord(const Subject& subject, const std::string& of_what = "");

struct Choice {
  std::string source;  // "schedule", "record" or "default".
  schedule::Schedule schedule;
  lower::LoopProgram loops;
  // From a record that no final timing has confirmed, so checked only at the sizes that are timed.
  bool on_trial = false;
};

// Lowers the schedule, if there is one.
absl::StatusOr<Choice> Settle(const Call& call, const Subject& subject, std::string source,
                              absl::StatusOr<schedule::Schedule> schedule);

absl::StatusOr<Choice> ChooseDefault(const Call& call, const Subject& subject);

// The schedule in `file` if that is not null, else the best record's, else the default. A record
// of the database's that this compiler cannot carry out is passed over. `timing` is the way of
// timing to prefer.
absl::StatusOr<Choice> Choose(const Call& call, const Subject& subject,
                              const v1::ScheduleFile* file, const std::string& timing = "");

}  // namespace hone::server
