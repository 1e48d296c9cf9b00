#include "server/final_timing.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"
#include "server/code.h"

namespace hone::server {

using database::Record;

std::vector<Trial> CompileFinalists(const Subject& subject, const database::Key& key,
                                    absl::Span<const Record> records) {
  std::set<std::string> steps;
  std::vector<const Record*> distinct;
  std::vector<schedule::Schedule> schedules;
  for (const Record& record : records) {
    if (!steps.insert(record.steps).second) continue;
    absl::StatusOr<schedule::Schedule> schedule = LoadSteps(subject.kernel, record.steps);
    if (!schedule.ok()) continue;
    distinct.push_back(&record);
    schedules.push_back(*std::move(schedule));
  }
  std::vector<absl::StatusOr<Trial>> compiled = CompileTrials(subject, schedules);
  std::set<std::string> code;
  std::vector<Trial> finalists;
  for (size_t n = 0; n < compiled.size(); ++n) {
    if (!compiled[n].ok() || !code.insert(compiled[n]->record.code_hash).second) continue;
    Record& record = finalists.emplace_back(*std::move(compiled[n])).record;
    const Record& stored = *distinct[n];
    record.key = key;
    record.point = stored.point;
    if (stored.key == key && stored.code_hash == record.code_hash &&
        stored.compiler_version == record.compiler_version) {
      record = stored;
    }
  }
  return finalists;
}

absl::StatusOr<Standings> TimeFinalists(const Call& call, const Subject& subject,
                                        const v1::Context& context,
                                        absl::Span<const Trial> finalists,
                                        double allowance_seconds) {
  BlobSet blobs(call.dispatcher.blobs());
  v1::Work work;
  v1::FinalWork& final = *work.mutable_final();
  *final.mutable_context() = context;
  final.set_allowance_seconds(allowance_seconds);
  std::vector<Record> records;
  for (const Trial& finalist : finalists) {
    *final.add_bitcodes() = blobs.Add(finalist.bitcode);
    records.push_back(finalist.record);
  }
  std::optional<size_t> winner;
  double waited_seconds = 0;
  HONE_RETURN_IF_ERROR(call.dispatcher.Perform(
      subject.OrderAt(subject.place(), call), std::move(work), call.wanted, [&](const Done& done) {
        for (size_t n = 0; n < records.size(); ++n) {
          Record& record = records[n];
          SetMeasurement(record, done.result.final().measurements(n), done.worker);
          if (record.seconds && (!winner || record.seconds < records[*winner].seconds)) winner = n;
        }
        waited_seconds = done.waited_seconds;
        return call.database.AddFinal(absl::MakeSpan(records), winner);
      }));
  if (winner) return Standings{std::move(records), *winner, waited_seconds};
  return absl::InternalError(absl::StrCat(
      "every finalist for kernel ", subject.kernel.program.name, " failed its second check (",
      database::OutcomeName(records[0].outcome), "): ", records[0].message));
}

}  // namespace hone::server
