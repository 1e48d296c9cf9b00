#include "server/covering.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "core/ir/sizes.h"
#include "core/status/macros.h"
#include "server/code.h"
#include "server/definition.h"

namespace hone::server {
namespace {

// The ranges of `stored`, if it has just the kernel's dimensions and holds each of their sizes.
std::optional<language::Ranges> RangesThatHold(const database::Workload& stored,
                                               const Kernel& kernel) {
  if (IsPart(stored) || IsModel(stored) != kernel.is_model ||
      stored.dims.size() + stored.ranges.size() != kernel.dims.size()) {
    return std::nullopt;
  }
  language::Ranges ranges;
  for (const auto& [name, size] : kernel.dims) {
    const std::string label = kernel.is_model ? Label(name) : name;
    if (stored.dims.contains(label) && stored.dims.at(label) == size) continue;
    const auto open = stored.ranges.find(label);
    if (open == stored.ranges.end()) return std::nullopt;
    const ir::Interval range = ranges[name] = {open->second.min, open->second.max};
    if (!ir::Holds({range}, {size})) return std::nullopt;
  }
  return ranges;
}

double CountSizes(const language::Ranges& ranges) {
  double count = 1;
  for (const auto [min, max] : ranges | std::views::values) count *= max - min + 1.0;
  return count;
}

// Of any source. Each is listed once, the narrowest first.
absl::StatusOr<std::vector<language::Ranges>> TunedRanges(const Call& call,
                                                          const Subject& subject) {
  const auto of_shelf = [](const Shelf& shelf) { return shelf.database.get(); };
  std::vector databases(std::from_range, subject.shelves | std::views::transform(of_shelf));
  databases.push_back(&call.database);
  std::vector<language::Ranges> all;
  for (database::Database* database : databases) {
    HONE_ASSIGN_OR_RETURN(const std::vector<database::Workload> open,
                          database->OpenWorkloads(subject.fingerprint(), subject.threads()));
    for (const database::Workload& stored : open) {
      std::optional<language::Ranges> ranges = RangesThatHold(stored, subject.kernel);
      if (ranges && !std::ranges::contains(all, *ranges)) all.push_back(*std::move(ranges));
    }
  }
  std::ranges::stable_sort(all, {}, CountSizes);
  return all;
}

}  // namespace

absl::StatusOr<Subject> WidenToRecord(const Call& call, Subject subject,
                                      const v1::Workload& workload, const TensorHeaders& headers,
                                      const Inputs& inputs) {
  HONE_ASSIGN_OR_RETURN(const std::optional<BestRecord> exact, FindBest(call, subject));
  if (exact || !subject.kernel.ranges.empty()) return subject;
  HONE_ASSIGN_OR_RETURN(const std::vector<language::Ranges> tuned, TunedRanges(call, subject));
  for (const language::Ranges& ranges : tuned) {
    HONE_RETURN_IF_ERROR(call.wanted());
    // They may be another kernel's, and make no sense for this one. Only the hash can tell.
    absl::StatusOr<Kernel> kernel = CompileKernel(workload, headers, inputs, ranges);
    if (!kernel.ok()) continue;
    Subject wide = subject.With(*std::move(kernel));
    HONE_ASSIGN_OR_RETURN(const std::optional<BestRecord> best, FindBest(call, wide));
    if (!best) continue;
    for (const std::string& name : ranges | std::views::keys)
      wide.kernel.sizes[name] = subject.kernel.dims.at(name);
    return wide;
  }
  return subject;
}

}  // namespace hone::server
