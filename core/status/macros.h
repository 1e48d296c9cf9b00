// Early returns for absl::Status and absl::StatusOr.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define HONE_RETURN_IF_ERROR(expression)                                                \
  do {                                                                                  \
    if (absl::Status hone_status = (expression); !hone_status.ok()) return hone_status; \
  } while (false)

#define HONE_PASTE_TOKENS(a, b) a##b
#define HONE_PASTE(a, b) HONE_PASTE_TOKENS(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define HONE_ASSIGN_OR_RETURN(target, ...)                                                        \
  auto HONE_PASTE(hone_result, __LINE__) = (__VA_ARGS__);                                         \
  if (!HONE_PASTE(hone_result, __LINE__).ok()) return HONE_PASTE(hone_result, __LINE__).status(); \
  target = *std::move(HONE_PASTE(hone_result, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)
