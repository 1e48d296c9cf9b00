// Hirschberg's method, which finds the longest common subsequence in linear memory.
#include "client/command_line/diff.h"

#include <algorithm>
#include <ranges>

namespace hone::command_line {
namespace {

// For each n, how many lines `from` has in common with the first n of `to`.
std::vector<int> InCommon(const auto& from, const auto& to) {
  std::vector<int> row(to.size() + 1);
  for (const std::string& line : from) {
    int diagonal = 0;
    for (size_t n = 1; n < row.size(); ++n)
      diagonal =
          std::exchange(row[n], line == to[n - 1] ? diagonal + 1 : std::max(row[n], row[n - 1]));
  }
  return row;
}

}  // namespace

std::vector<std::string> Diff(std::span<const std::string> from, std::span<const std::string> to) {
  std::vector<std::string> lines;
  if (from.size() <= 1) {
    const auto same = from.empty() ? to.end() : std::ranges::find(to, from[0]);
    if (!from.empty() && same == to.end()) lines.push_back("-" + from[0]);
    for (auto line = to.begin(); line != to.end(); ++line)
      lines.push_back((line == same ? " " : "+") + *line);
    return lines;
  }
  const size_t half = from.size() / 2;
  const std::vector<int> before = InCommon(from.first(half), to);
  const std::vector<int> after =
      InCommon(from.subspan(half) | std::views::reverse, to | std::views::reverse);
  const size_t cut = std::ranges::max(std::views::iota(0UZ, to.size() + 1), {},
                                      [&](size_t n) { return before[n] + after[to.size() - n]; });
  lines = Diff(from.first(half), to.first(cut));
  lines.append_range(Diff(from.subspan(half), to.subspan(cut)) | std::views::as_rvalue);
  return lines;
}

}  // namespace hone::command_line
