// The rules for a tensor's shape. Every call may throw SourceError.
#pragma once

#include <string_view>
#include <vector>

#include "core/language/language.h"
#include "core/language/syntax.h"

namespace hone::language {

// `extent`, which `syntax` gives to `tensor`, in normal form. It must be a size that is positive
// over the whole of the dimensions' ranges.
ir::Expr OwnExtent(const Syntax& syntax, std::string_view tensor, const ir::Expr& extent,
                   absl::Span<const ir::Dimension> dimensions);

// Fails unless `given` can be the shape `extents` of `input`, at the sizes that `kernel` knows.
void CheckGivenShape(const Parameter& input, absl::Span<const ir::Expr> extents,
                     const std::vector<int64_t>& given, const Kernel& kernel);

}  // namespace hone::language
