// Faults in source text, and how they are shown.
#pragma once

#include <string>
#include <string_view>

#include "absl/strings/str_format.h"

namespace hone::language {

// Thrown within this folder, and caught by Compile.
struct SourceError {
  const char* place;  // In the source, or null.
  std::string cause;
};

// Fails at the start of `place`, a part of the source.
template <typename... Args>
[[noreturn]] void Fail(std::string_view place, const absl::FormatSpec<Args...>& format,
                       const Args&... args) {
  throw SourceError{place.begin(), absl::StrFormat(format, args...)};
}

// The message for `error`: always valid UTF-8, and short even if the line is not.
std::string Describe(const SourceError& error, std::string_view source, std::string_view file_name);

// Some source on one short line, without its comments.
std::string Excerpt(std::string_view text);

}  // namespace hone::language
