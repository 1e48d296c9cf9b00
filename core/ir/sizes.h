// Open dimensions: those whose size each call chooses from a range.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/ir/program.h"

namespace hone::ir {

inline constexpr int kMostOpenDimensions = 8;
// So that the product of two sizes is a modest index.
inline constexpr int64_t kLargestOpenSize = int64_t{1} << 30;

// A size for each of a program's dimensions, and a range of sizes for each.
using Sizes = std::vector<int64_t>;
using Box = std::vector<Interval>;

Box BoxOf(const Program& program);
bool Holds(const Box& box, absl::Span<const int64_t> sizes);

// "1..512", or "7" for a range of one size.
std::string RangeText(Interval range);

// The value of an IsSize expression.
int64_t Evaluate(const Expr& size, absl::Span<const int64_t> sizes);

// Whether `expr` is a size that is never less than 1.
bool IsPositiveSize(const Expr& expr);

// The most that a size can be, and how many pieces of `piece` it takes to cover it.
int64_t Largest(const Expr& size);
Expr PiecesOf(const Expr& size, int64_t piece);

// The same stages under the same ids, for a part of the program's box. A dimension that is left
// with one size becomes a constant, and keeps its place in the list unless all of them do.
Program Restrict(Program program, const Box& box);

// The program at these sizes, with no open dimension.
Program Bind(Program program, absl::Span<const int64_t> sizes);

// A stage's own extents.
std::vector<Expr> Extents(const Stage& stage);

// Whether an extent or a value of `stage` has an open dimension.
bool IsOpen(const Stage& stage);

// Where a call finds a size: the extent of `axis` in shape number `tensor` is
// `scale` * the size + `rest`, in which each dimension is one that an earlier Source finds.
struct Source {
  int dimension;
  int tensor;
  int axis;
  int64_t scale;
  Expr rest;
};

// In the order in which to read them. A bare dimension comes before an expression, and an earlier
// shape before a later one. A dimension that the shapes do not give in that way has none.
std::vector<Source> FindSources(absl::Span<const std::vector<Expr>> shapes);

// The open dimensions that the program's inputs and outputs do not give.
std::vector<int> Unreadable(const Program& program);

}  // namespace hone::ir
