#include "client/command_line/arguments.h"

#include <cstdlib>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace hone::command_line {
namespace {

// An empty variable counts as unset.
std::filesystem::path Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

absl::StatusOr<std::vector<std::pair<std::string, std::string>>> ParseBindings(
    const std::string& flag, absl::Span<const std::string> values) {
  std::vector<std::pair<std::string, std::string>> bindings;
  std::set<std::string> names;
  for (const std::string& value : values) {
    const auto& [name, path] = bindings.emplace_back(
        std::pair<std::string, std::string>(absl::StrSplit(value, absl::MaxSplits('=', 1))));
    if (name.empty() || path.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(
          flag, " ", value, ": expected the tensor's name and a file, as in ", flag, " X=x.npy"));
    }
    if (!names.insert(name).second) {
      return absl::InvalidArgumentError(absl::StrCat(flag, " names ", name, " twice"));
    }
  }
  return bindings;
}

absl::StatusOr<std::filesystem::path> DataDirectory(const Arguments& arguments) {
  std::filesystem::path directory;
  if (arguments.data) {
    directory = *arguments.data;
  } else if (!Variable("HONE_DATA").empty()) {
    directory = Variable("HONE_DATA");
  } else if (Variable("XDG_DATA_HOME").is_absolute()) {
    directory = Variable("XDG_DATA_HOME") / "hone";
  } else if (!Variable("HOME").empty()) {
    directory = Variable("HOME") / ".local/share/hone";
  }
  std::error_code error;
  directory = std::filesystem::absolute(directory, error);
  if (error) return absl::InvalidArgumentError("name a data directory with --data or HONE_DATA");
  return directory;
}

}  // namespace hone::command_line
