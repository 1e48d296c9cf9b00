#include "server/history.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

#include "core/emit/llvm.h"
#include "core/status/macros.h"
#include "server/trial.h"

namespace hone::server {
namespace {

using database::Record;

constexpr int kOwnSuggestions = 4;
constexpr size_t kSimilarSuggestions = 4;

// Similar kernels are sought among this many of the latest winners. One is similar if it shares
// this much of the search's parameters, as the same kernel does at most other sizes.
constexpr int kWinnersRead = 256;
constexpr double kLeastOverlap = 0.75;

// Other calls use the database between pages.
constexpr int kPageRecords = 256;

absl::Status RememberComparable(database::Database& database, const database::Key& key, int64_t job,
                                search::Search& search) {
  std::map<std::pair<int64_t, double>, int64_t> batches;  // By job and time.
  database::Filter filter{.workload = key.workload,
                          .device = key.device,
                          .threads = key.threads,
                          .limit = kPageRecords};
  while (true) {
    HONE_ASSIGN_OR_RETURN(const std::vector<Record> page, database.Records(filter));
    for (const Record& record : page) {
      if (record.key != key || record.compiler_version != emit::kCompilerVersion) continue;
      if (record.job != job && (record.outcome == v1::OUTCOME_TIMED_OUT ||
                                record.outcome == v1::OUTCOME_OUT_OF_MEMORY)) {
        continue;  // It may do better this time.
      }
      // A job's final timing is a batch too.
      const std::pair moment(record.job,
                             record.confirmed ? -1 : record.elapsed_seconds.value_or(0));
      const int64_t batch = batches.emplace(moment, -1 - std::ssize(batches)).first->second;
      search.Remember(search.terrain().Nearest(record.point), record.code_hash,
                      {record.id, FastestSample(record), batch});
    }
    if (page.size() < kPageRecords) return absl::OkStatus();
    filter.before = page.back().id;
  }
}

}  // namespace

absl::Status Recall(database::Database& database, const database::Key& key, int64_t job,
                    search::Search& search) {
  HONE_RETURN_IF_ERROR(RememberComparable(database, key, job, search));
  const search::Terrain& terrain = search.terrain();
  HONE_ASSIGN_OR_RETURN(
      const std::vector<Record> own,
      database.Records({.workload = key.workload, .winners_only = true, .limit = kOwnSuggestions}));
  for (const Record& winner : own) search.Suggest(terrain.Nearest(winner.point));

  HONE_ASSIGN_OR_RETURN(std::vector<Record> similar,
                        database.Records({.winners_only = true, .limit = kWinnersRead}));
  std::erase_if(similar, [&](const Record& winner) {
    return winner.key.workload == key.workload || terrain.Overlap(winner.point) < kLeastOverlap;
  });
  // A like time means like sizes.
  const double expected = terrain.estimate(terrain.starts.front());
  std::ranges::sort(similar, {}, [&](const Record& winner) {
    return std::abs(std::log(*winner.seconds / expected));
  });
  similar.resize(std::min(similar.size(), kSimilarSuggestions));
  for (const Record& winner : similar) search.Suggest(terrain.Nearest(winner.point));
  return absl::OkStatus();
}

}  // namespace hone::server
