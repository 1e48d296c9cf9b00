#include "server/final_timing.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"
#include "server/code.h"
#include "server/tensors.h"

namespace hone::server {
namespace {

using database::Record;

// Gives the record the outcome of the check, if it fails.
absl::Status CheckEdges(const Call& call, const Subject& subject, const v1::Context& timed,
                        const std::string& bitcode, Record& record) {
  HONE_ASSIGN_OR_RETURN(const schedule::Schedule schedule, LoadSteps(subject.kernel, record.steps));
  const Cases cases = EdgeCases(schedule);
  if (cases.empty()) return absl::OkStatus();
  BlobSet blobs(call.dispatcher.blobs());
  v1::Work work;
  v1::FinalWork& final = *work.mutable_final();
  HONE_ASSIGN_OR_RETURN(*final.mutable_context(),
                        MakeContext(call, subject, cases, timed.seed(), {}, blobs));
  *final.mutable_context()->mutable_inputs() = timed.inputs();
  *final.add_bitcodes() = blobs.Add(bitcode);
  final.set_check_only(true);
  return call.dispatcher.Perform(
      subject.OrderAt(subject.place(), call), std::move(work), call.wanted, [&](const Done& done) {
        const v1::Measurement& checked = done.result.final().measurements(0);
        if (checked.outcome() != v1::OUTCOME_OK) SetMeasurement(record, checked, done.worker);
        return absl::OkStatus();
      });
}

std::optional<size_t> Fastest(absl::Span<const Record> records) {
  std::optional<size_t> fastest;
  for (size_t n = 0; n < records.size(); ++n) {
    if (records[n].seconds && (!fastest || records[n].seconds < records[*fastest].seconds))
      fastest = n;
  }
  return fastest;
}

// Checks the fastest at its edges, until one passes. A confirmed record vouches for its code, so
// the only times that are stored are those of code that has passed there, now or before.
absl::Status StoreOpenFinal(const Call& call, const Subject& subject, const v1::Context& context,
                            absl::Span<const Trial> finalists, absl::Span<Record> records) {
  std::vector<bool> checked;
  for (const Record& record : records) {
    HONE_ASSIGN_OR_RETURN(const bool before,
                          call.database.WasChecked(record.key, record.code_hash));
    checked.push_back(before);
  }
  std::optional<size_t> next;
  while ((next = Fastest(records)) && !checked[*next]) {
    HONE_RETURN_IF_ERROR(
        CheckEdges(call, subject, context, finalists[*next].bitcode, records[*next]));
    checked[*next] = true;
  }
  std::vector<Record*> judged;
  std::vector<Record> stored;
  for (size_t n = 0; n < records.size(); ++n) {
    if (checked[n] || !records[n].seconds) {
      stored.push_back(*judged.emplace_back(&records[n]));
    } else {
      records[n].outcome = finalists[n].record.outcome;
    }
  }
  HONE_RETURN_IF_ERROR(call.database.AddFinal(absl::MakeSpan(stored), Fastest(stored)));
  for (const auto [record, copy] : std::views::zip(judged, stored)) *record = std::move(copy);
  return absl::OkStatus();
}

}  // namespace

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
  const bool open = !context.cases().empty();
  double waited_seconds = 0;
  HONE_RETURN_IF_ERROR(call.dispatcher.Perform(
      subject.OrderAt(subject.place(), call), std::move(work), call.wanted, [&](const Done& done) {
        for (size_t n = 0; n < records.size(); ++n)
          SetMeasurement(records[n], done.result.final().measurements(n), done.worker);
        waited_seconds = done.waited_seconds;
        return open ? absl::OkStatus()
                    : call.database.AddFinal(absl::MakeSpan(records), Fastest(records));
      }));
  if (open)
    HONE_RETURN_IF_ERROR(
        StoreOpenFinal(call, subject, context, finalists, absl::MakeSpan(records)));
  const std::optional<size_t> winner = Fastest(records);
  if (winner) return Standings{std::move(records), *winner, waited_seconds};
  return absl::InternalError(absl::StrCat(
      "every finalist for kernel ", subject.kernel.program.name, " failed its second check (",
      database::OutcomeName(records[0].outcome), "): ", records[0].message));
}

}  // namespace hone::server
