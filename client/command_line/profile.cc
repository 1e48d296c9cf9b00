#include "client/command_line/profile.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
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

}  // namespace

std::vector<std::vector<std::string>> ProfileRows(
    const google::protobuf::RepeatedPtrField<v1::KernelProfile>& kernels, int most_nodes) {
  double total = 0;
  for (const v1::KernelProfile& kernel : kernels) total += kernel.calls() * kernel.seconds();
  std::vector<std::vector<std::string>> rows;
  for (const v1::KernelProfile& kernel : kernels) {
    const double seconds = kernel.seconds();
    rows.push_back(
        {kernel.kernel(), absl::StrCat(kernel.calls()), seconds > 0 ? Time(seconds) : "-",
         seconds > 0 ? absl::StrFormat("%.1f%%", 100 * kernel.calls() * seconds / total) : "-",
         kernel.has_peak_share() ? absl::StrFormat("%.0f%%", 100 * kernel.peak_share()) : "-",
         NodesText(kernel, most_nodes)});
  }
  return rows;
}

}  // namespace hone::command_line
