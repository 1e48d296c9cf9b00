// The difference between two lists of lines.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace hone::command_line {

// The lines of both, in order, each after "-" if only `from` has it, "+" if only `to`, or else " ".
std::vector<std::string> Diff(std::span<const std::string> from, std::span<const std::string> to);

}  // namespace hone::command_line
