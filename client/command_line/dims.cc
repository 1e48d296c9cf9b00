#include "client/command_line/dims.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace hone::command_line {
namespace {

constexpr int64_t kLargestEnd = 1 << 30;

// A range of one size reads as that size.
std::string SizesText(const Dim& dim) {
  return dim.max > dim.size ? absl::StrCat(dim.size, "..", *dim.max) : absl::StrCat(dim.size);
}

absl::StatusOr<Dim> ParseDim(absl::string_view item, bool may_be_open) {
  const auto refuse = [](const auto&... reason) {
    return absl::InvalidArgumentError(absl::StrCat(reason...));
  };
  std::pair<std::string, std::string> sides = absl::StrSplit(item, absl::MaxSplits('=', 1));
  auto& [name, text] = sides;
  absl::StripAsciiWhitespace(&name);
  if (name.empty() || text.empty()) {
    return refuse(may_be_open ? "expected NAME=SIZE or NAME=MIN..MAX, as in --dim M=1..512,N=64"
                              : "expected NAME=SIZE, as in --at M=37");
  }
  int64_t size = 0;
  if (!absl::StrContains(text, "..")) {
    if (absl::SimpleAtoi(text, &size)) return Dim{name, size};
    return refuse("the size of ", name, " must be a whole number that fits in 64 bits");
  }
  if (!may_be_open) return refuse("give ", name, " one size; its range goes in --dim");
  const std::pair<std::string, std::string> ends = absl::StrSplit(text, absl::MaxSplits("..", 1));
  int64_t max = 0;
  if (!absl::SimpleAtoi(ends.first, &size) || !absl::SimpleAtoi(ends.second, &max))
    return refuse("a range needs a whole number at each end, as in ", name, "=1..512");
  if (size > max) return refuse("the range of ", name, " is empty; the smallest size comes first");
  if (size < 0 || max > kLargestEnd)
    return refuse("the range of ", name, " must lie within 0..", kLargestEnd);
  return Dim{name, size, max};
}

absl::StatusOr<Dims> ParseFlag(const char* flag, absl::Span<const std::string> values,
                               bool may_be_open) {
  Dims dims;
  for (const std::string& value : values) {
    for (const absl::string_view item : absl::StrSplit(value, ',', absl::SkipWhitespace())) {
      const auto refuse = [&](const auto&... reason) {
        return absl::InvalidArgumentError(absl::StrCat(flag, " ", item, ": ", reason...));
      };
      const absl::StatusOr<Dim> dim = ParseDim(item, may_be_open);
      if (!dim.ok()) return refuse(dim.status().message());
      const auto earlier = std::ranges::find(dims, dim->name, &Dim::name);
      if (earlier == dims.end()) {
        dims.push_back(*dim);
      } else if (SizesText(*earlier) != SizesText(*dim)) {
        return refuse(dim->name, " is already ", SizesText(*earlier));
      }
    }
  }
  return dims;
}

}  // namespace

absl::StatusOr<Dims> ParseDims(absl::Span<const std::string> values) {
  return ParseFlag("--dim", values, /*may_be_open=*/true);
}

absl::StatusOr<Dims> ParseAt(absl::Span<const std::string> values) {
  return ParseFlag("--at", values, /*may_be_open=*/false);
}

Dims Sorted(const google::protobuf::Map<std::string, double>& sizes,
            const google::protobuf::Map<std::string, v1::Range>& ranges) {
  Dims dims;
  for (const auto& [name, size] : sizes) dims.push_back({name, std::llround(size)});
  for (const auto& [name, range] : ranges) dims.push_back({name, range.min(), range.max()});
  std::ranges::sort(dims, {}, &Dim::name);
  return dims;
}

std::string Joined(const Dims& dims) {
  return absl::StrJoin(dims, ",", [](std::string* text, const Dim& dim) {
    absl::StrAppend(text, dim.name, "=", SizesText(dim));
  });
}

}  // namespace hone::command_line
