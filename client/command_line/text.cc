#include "client/command_line/text.h"

#include <algorithm>
#include <locale>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace hone::command_line {
namespace {

// Operations for each byte, below which a processor waits for memory.
constexpr double kArithmeticBound = 2;

std::string ThreeDigits(double value) {
  return absl::StrFormat("%.*f", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value);
}

size_t Width(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string ShellWord(const std::string& word) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("%+,-./:=@_", c);
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", R"('\'')"}}), "'");
}

}  // namespace

std::string Time(double seconds) {
  double value = seconds * 1e9;
  for (const char* unit : {" ns", " µs", " ms"}) {
    if (value < 999.5) return ThreeDigits(value) + unit;
    value /= 1000;
  }
  return ThreeDigits(value) + " s";
}

std::string Rate(double operations, double bytes, double seconds) {
  if (operations >= kArithmeticBound * bytes) {
    return ThreeDigits(operations / seconds / 1e9) + " GFLOP/s";
  }
  return ThreeDigits(bytes / seconds / 1e9) + " GB/s";
}

std::string Count(int64_t count, const std::string& noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string Table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Width(row[i]));
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line.append(row[i]).append(widths[i] - Width(row[i]) + 2, ' ');
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string CsvLine(const std::vector<std::string>& cells) {
  const auto write = [](std::string* line, std::string cell) {
    if (cell.find_first_of("=+-@\t\r") == 0) cell.insert(0, "'");
    const bool is_plain = cell.find_first_of(",;\"\t\r\n") == cell.npos;
    *line +=
        is_plain ? cell : absl::StrCat("\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"");
  };
  return absl::StrJoin(cells, ",", write) + "\r\n";
}

std::string ShellCommand(const std::vector<std::string>& words) {
  return absl::StrJoin(
      words, " ", [](std::string* line, const std::string& word) { *line += ShellWord(word); });
}

std::string Utf8(const std::string& bytes) {
  using Decoder = std::codecvt<char32_t, char8_t, std::mbstate_t>;
  const std::u8string units(bytes.begin(), bytes.end());
  std::mbstate_t state{};
  const size_t valid = std::use_facet<Decoder>(std::locale::classic())
                           .length(state, units.data(), units.data() + units.size(), units.size());
  return valid == units.size() ? bytes : absl::CHexEscape(bytes);
}

}  // namespace hone::command_line
