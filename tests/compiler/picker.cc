#include "tests/compiler/picker.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace hone {
namespace {

constexpr size_t kMostDimensions = 3;
// No other name in a drawn kernel starts with it.
constexpr char kDimensionStem[] = "Open";

}  // namespace

Extent::Extent(int64_t least, int64_t most, const std::string& text)
    : least(least), most(most), text(least < most ? text : std::to_string(least)) {}

Extent operator+(const Extent& extent, int64_t more) {
  if (more == 0) return extent;
  return {extent.least + more, extent.most + more,
          absl::StrCat("(", extent.text, " + ", more, ")")};
}

Extent operator*(const Extent& extent, int64_t factor) {
  if (factor == 1) return extent;
  return {extent.least * factor, extent.most * factor,
          absl::StrCat("(", extent.text, " * ", factor, ")")};
}

Extent operator/(const Extent& extent, int64_t divisor) {
  return {extent.least / divisor, extent.most / divisor,
          absl::StrCat("(", extent.text, " / ", divisor, ")")};
}

Extent Picker::UpTo(int64_t most) {
  if (ranges_ == nullptr || most == 1 || random_() % 2 == 0) return most;
  if (!ranges_->empty() && (ranges_->size() == kMostDimensions || random_() % 3 == 0)) {
    const auto& [name, range] = *std::next(ranges_->begin(), random_() % ranges_->size());
    return range.max <= most ? Extent(range.min, range.max, name) : most;
  }
  const int64_t least = std::min(Pick<int64_t>({1, 1, 1, 2, most / 4 + 1, most / 2 + 1}), most - 1);
  const std::string name = absl::StrCat(kDimensionStem, ranges_->size());
  (*ranges_)[name] = {least, most};
  return {least, most, name};
}

std::string Picker::Finish(std::string source) const {
  if (ranges_ == nullptr) return source;
  const std::string mark = "const ";
  for (size_t at = source.find(mark); at != std::string::npos; at = source.find(mark, at + 1)) {
    if (source.find(kDimensionStem, at) < source.find(']', at)) source.erase(at, mark.size());
  }
  const std::string signature = source.substr(0, source.find('{'));
  for (const auto& [name, range] : *ranges_) {
    const auto is_between = [&](const char* before, const char* after) {
      return absl::StrContains(signature, absl::StrCat(before, name, after));
    };
    if (is_between("[", "]") || is_between("[", ",") || is_between(", ", "]") ||
        is_between(", ", ","))
      continue;
    const size_t first = source.find('(') + 1;
    source.insert(
        first, absl::StrCat("Gives", name, ": u8[", name, "]", source[first] == ')' ? "" : ", "));
  }
  return source;
}

}  // namespace hone
