// The interval analysis behind every region: where an index can lie while some loops run.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/ir/facts.h"

namespace hone::lower {

// [begin, begin + size). Only the place varies, so storage for a span has a fixed size.
struct Span {
  ir::Expr begin;
  int64_t size;
};

// A span that holds each of `indices` that is in [0, extent), for every value of the variables
// that are not `fixed`. Its `begin` uses only the fixed ones, and it may stick out at either end.
Span Cover(const ir::Facts& facts, absl::Span<const ir::Expr> indices, int64_t extent,
           absl::Span<const int> fixed);

}  // namespace hone::lower
