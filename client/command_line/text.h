// Numbers, words and tables as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hone::command_line {

// Three significant digits and a unit: "24.1 µs".
std::string Time(double seconds);

// GFLOP/s where arithmetic bounds a kernel's speed, and GB/s where memory does.
std::string Rate(double operations, double bytes, double seconds);

// "1 trial", "2 trials".
std::string Count(int64_t count, const std::string& noun);

// Rows of cells in columns, two spaces apart.
std::string Table(const std::vector<std::vector<std::string>>& rows);

// One row of CSV. A cell that a spreadsheet would take for a formula gains an apostrophe.
std::string CsvLine(const std::vector<std::string>& cells);

// A line that a POSIX shell splits into exactly `words`.
std::string ShellCommand(const std::vector<std::string>& words);

// `bytes` itself if it is UTF-8, as the API's strings must be; else with C's escapes.
std::string Utf8(const std::string& bytes);

}  // namespace hone::command_line
