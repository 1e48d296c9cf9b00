// How far the reads of a draft reduction reach.
#pragma once

#include <cstdint>
#include <optional>

#include "core/language/scope.h"
#include "core/language/translator.h"

namespace hone::language {

// Whether evaluating `draft` anywhere in `scope` stays in range and can fail no check.
bool IsSafe(const ir::Expr& draft, const Scope& scope, const DraftNotes& notes);

struct Limit {
  ir::Expr extent;  // A size.
  int site;         // The read that any larger extent takes out of range.
};

// The least such limit found for one axis of `reduction`. The earlier axes are in `scope`.
std::optional<Limit> FindLimit(const ir::Expr& reduction, int axis, const Scope& scope,
                               const DraftNotes& notes);

}  // namespace hone::language
