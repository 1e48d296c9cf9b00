#include "client/command_line/profile.h"

#include <algorithm>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/command_line/dims.h"
#include "client/command_line/text.h"

namespace hone::command_line {
namespace {

// A node's name is anyone's, and a terminal obeys control characters.
std::string NodesText(const v1::KernelProfile& kernel, int most_nodes) {
  const int shown = std::min(kernel.nodes_size(), most_nodes);
  const auto first = kernel.nodes().begin();
  std::string text = absl::Utf8SafeCEscape(absl::StrJoin(first, first + shown, ", "));
  if (const int rest = kernel.nodes_size() - shown; rest > 0) {
    absl::StrAppend(&text, " and ", rest, " more");
  }
  return text;
}

// The time of one call, and its rate.
std::vector<std::string> SpeedOf(const v1::KernelProfile& kernel) {
  if (kernel.seconds() <= 0) return {"-", "-"};
  return {Time(kernel.seconds()), Rate(kernel.operations(), kernel.bytes(), kernel.seconds())};
}

std::string RangesText(const v1::KernelProfile& kernel) {
  return kernel.ranges().empty() ? "-" : absl::Utf8SafeCEscape(Joined(Sorted({}, kernel.ranges())));
}

std::vector<std::vector<std::string>> ModelRows(const Profiles& kernels, int most_nodes) {
  double total = 0;
  std::set<std::string> names;
  bool is_open = false;
  for (const v1::KernelProfile& kernel : kernels) {
    total += kernel.calls() * kernel.seconds();
    names.insert(kernel.kernel());
    is_open |= !kernel.ranges().empty();
  }
  // A run uses only one of a kernel's schedules, so their times do not add up to a model's.
  const bool adds_up = names.size() == kernels.size();
  std::vector<std::vector<std::string>> rows = {
      {"Kernel", "Sizes", "Calls", "Each", "Of model", "Of peak", "Nodes"}};
  for (const v1::KernelProfile& kernel : kernels) {
    const double share = 100 * kernel.calls() * kernel.seconds() / total;
    rows.push_back(
        {kernel.kernel(), RangesText(kernel), absl::StrCat(kernel.calls()), SpeedOf(kernel)[0],
         share > 0 ? absl::StrFormat("%.1f%%", share) : "-",
         kernel.has_peak_share() ? absl::StrFormat("%.0f%%", 100 * kernel.peak_share()) : "-",
         NodesText(kernel, most_nodes)});
  }
  for (std::vector<std::string>& row : rows) {
    if (!adds_up) row.erase(row.begin() + 4);
    if (!is_open) row.erase(row.begin() + 1);
  }
  return rows;
}

}  // namespace

bool AreOfAModel(const Profiles& kernels) {
  return std::ranges::any_of(kernels, [](const v1::KernelProfile& kernel) {
    return !kernel.nodes().empty() || kernel.ranges().empty();
  });
}

std::vector<std::vector<std::string>> ProfileRows(const Profiles& kernels, int most_nodes) {
  if (AreOfAModel(kernels)) return ModelRows(kernels, most_nodes);
  std::vector<std::vector<std::string>> rows = {{"Sizes", "Each", "Rate"}};
  for (const v1::KernelProfile& kernel : kernels) {
    rows.push_back({RangesText(kernel)});
    rows.back().append_range(SpeedOf(kernel));
  }
  return rows;
}

}  // namespace hone::command_line
