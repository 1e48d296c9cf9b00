#include "client/command_line/farm.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "absl/strings/str_cat.h"
#include "access/values.h"
#include "client/command_line/progress.h"
#include "core/status/macros.h"

namespace hone::command_line {
namespace {

std::filesystem::path SiblingProgram(const char* program) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(program);
}

absl::StatusOr<client::LocalServer> OwnServer(const Arguments& arguments) {
  HONE_ASSIGN_OR_RETURN(std::filesystem::path directory, DataDirectory(arguments));
  return client::LocalServer{std::move(directory), SiblingProgram("hone-server")};
}

// What the program is not given itself: the flags before the subcommand.
absl::StatusOr<std::vector<std::string>> CommonFlags(const Arguments& arguments) {
  std::vector<std::string> flags;
  if (arguments.command == Command::kWorker) {
    if (arguments.server) flags.push_back("--server=" + *arguments.server);
    if (!arguments.token_file.empty()) flags.push_back("--token-file=" + arguments.token_file);
    return flags;
  }
  HONE_ASSIGN_OR_RETURN(const client::LocalServer own, OwnServer(arguments));
  // A command that came before, such as `token create`, may have left a local server there.
  const bool serves = std::ranges::any_of(
      arguments.passed_on, [](const std::string& word) { return word.starts_with("--listen"); });
  if (serves) {
    HONE_ASSIGN_OR_RETURN(const client::Descriptor turn, client::Client(own).Vacate());
    // The server inherits this copy, and closes it once it serves.
    flags.push_back(absl::StrCat("--ready-fd=", dup(turn.get())));
  }
  flags.push_back("--data=" + own.directory.string());
  return flags;
}

}  // namespace

absl::StatusOr<client::Server> ChooseServer(const Arguments& arguments) {
  // So that a variable never makes `hone stop`, or a command with --data, mean a whole farm.
  const bool is_local = arguments.command == Command::kStop || arguments.data;
  const char* variable = is_local ? nullptr : std::getenv("HONE_SERVER");
  const std::string address = arguments.server.value_or(variable == nullptr ? "" : variable);
  if (address.empty()) {
    if (arguments.token_file.empty() || arguments.command == Command::kStop)
      return OwnServer(arguments);
    return absl::InvalidArgumentError(
        "--token-file is for a farm: give --server, or HONE_SERVER and no --data");
  }
  HONE_RETURN_IF_ERROR(
      access::CheckAddress(arguments.server ? "--server" : "HONE_SERVER", address));
  HONE_ASSIGN_OR_RETURN(access::Token token, access::ReadToken(arguments.token_file));
  return client::FarmServer{address, std::move(token), ShowRetry};
}

absl::Status Become(const Arguments& arguments) {
  const std::string program =
      SiblingProgram(arguments.command == Command::kServe ? "hone-server" : "hone-worker");
  HONE_ASSIGN_OR_RETURN(std::vector<std::string> words, CommonFlags(arguments));
  words.insert(words.begin(), program);
  words.append_range(arguments.passed_on);
  std::vector<char*> pointers(words.size() + 1);
  for (size_t n = 0; n < words.size(); ++n) pointers[n] = words[n].data();
  execv(program.c_str(), pointers.data());
  const char* reason = std::strerror(errno);
  return absl::InternalError(absl::StrCat("cannot start ", program, ": ", reason));
}

}  // namespace hone::command_line
