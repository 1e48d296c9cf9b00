#include "client/command_line/arguments.h"

#include <cstdlib>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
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

absl::StatusOr<Dims> ParseDims(absl::Span<const std::string> values) {
  Dims dims;
  std::map<std::string, int64_t> seen;
  for (const std::string& value : values) {
    for (const absl::string_view item : absl::StrSplit(value, ',', absl::SkipWhitespace())) {
      const auto refuse = [&](const auto&... reason) {
        return absl::InvalidArgumentError(absl::StrCat("--dim ", item, ": ", reason...));
      };
      std::pair<std::string, std::string> sides = absl::StrSplit(item, absl::MaxSplits('=', 1));
      auto& [name, text] = sides;
      absl::StripAsciiWhitespace(&name);
      if (name.empty() || text.empty()) return refuse("expected NAME=SIZE, as in --dim M=128,N=64");
      if (absl::StrContains(text, "..")) {
        return refuse("a range is not supported yet; give ", name, " one size");
      }
      int64_t size = 0;
      if (!absl::SimpleAtoi(text, &size)) {
        return refuse("the size of ", name, " must be a whole number that fits in 64 bits");
      }
      const auto [earlier, is_new] = seen.emplace(name, size);
      if (earlier->second != size) return refuse(name, " is already ", earlier->second);
      if (is_new) dims.emplace_back(name, size);
    }
  }
  return dims;
}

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
