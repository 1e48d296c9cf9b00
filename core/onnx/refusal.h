// How the importer gives up on a model. A Refusal never leaves Import.
#pragma once

#include <string>
#include <string_view>

#include "absl/strings/str_format.h"

namespace hone::onnx {

struct Refusal {
  std::string message;
};

[[noreturn]] void RefuseWith(std::string message);

template <typename... Args>
[[noreturn]] void Refuse(const absl::FormatSpec<Args...>& format, const Args&... args) {
  RefuseWith(absl::StrFormat(format, args...));
}

template <typename... Args>
void Require(bool holds, const absl::FormatSpec<Args...>& format, const Args&... args) {
  if (!holds) Refuse(format, args...);
}

// Whether `text` is UTF-8 with no control characters.
bool IsPrintable(std::string_view text);

// Text from a file, made fit for a message: printable, and not very long.
std::string Printable(std::string_view text);

}  // namespace hone::onnx
