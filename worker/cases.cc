#include "worker/cases.h"

#include <set>

#include "absl/strings/str_cat.h"

namespace hone::worker {

Eviction Case::eviction() const {
  if (context->cold()) return Eviction::kAll;
  return context->cold_constants() ? Eviction::kConstants : Eviction::kNone;
}

absl::Status Case::Labelled(const absl::Status& status) const {
  if (status.ok() || label.empty()) return status;
  return {status.code(), absl::StrCat(label, ": ", status.message())};
}

std::vector<Case> CasesOf(const v1::Context& context) {
  const v1::Blob* shared = context.has_plain_bitcode() ? &context.plain_bitcode() : nullptr;
  if (context.cases().empty()) return {{&context, &context.program(), shared, "only"}};
  std::vector<Case> cases;
  for (const v1::Case& each : context.cases()) {
    const bool own = each.plain_bitcode().has_id() || !each.plain_bitcode().data().empty();
    const std::string key = absl::StrCat(cases.size(), " ", each.label());
    cases.push_back({&context, &each.program(), own ? &each.plain_bitcode() : shared, key,
                     own ? key : "", each.label(), each.timed()});
  }
  return cases;
}

std::vector<Case> TimedCases(const v1::Context& context) {
  std::vector<Case> cases = CasesOf(context);
  std::erase_if(cases, [](const Case& each) { return !each.timed; });
  return cases;
}

std::vector<Case> CasesWithPlain(const v1::Context& context) {
  std::vector<Case> cases;
  std::set<std::string> seen;
  for (const Case& each : CasesOf(context)) {
    if (each.plain_bitcode != nullptr && seen.insert(each.plain_key).second) cases.push_back(each);
  }
  return cases;
}

}  // namespace hone::worker
