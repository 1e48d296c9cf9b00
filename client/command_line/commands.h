// Carries out one command.
#pragma once

#include "client/command_line/arguments.h"

namespace hone::command_line {

// Exit statuses.
inline constexpr int kOtherFault = 1;
inline constexpr int kUsersFault = 2;

// Prints the result on standard output or the error on standard error, and ends the process. Call
// it before any thread is started, since it takes over SIGINT and SIGTERM.
[[noreturn]] void Execute(const Arguments& arguments);

}  // namespace hone::command_line
