// Gives a kernel open dimensions of its own, in place of the model's.
#pragma once

#include <vector>

#include "absl/types/span.h"
#include "core/graph/flow.h"

namespace hone::graph {

// An expression for each of the program's dimensions.
std::vector<ir::Expr> OpenSizes(const ir::Program& program);

// `expr` with each open dimension n replaced by sizes[n].
ir::Expr WithSizes(const ir::Expr& expr, absl::Span<const ir::Expr> sizes);

// Makes a dimension of each extent such as `B * T` or `(H + 1) / 2`, where the kernel's reads then
// stay in range at every point of its box. Lists the dimensions that are left, in the order of
// their first use. `sizes` has what each dimension stands for, before and after.
void ChooseDimensions(ir::Program& kernel, std::vector<ir::Expr>& sizes);

// Adds unread inputs until the shapes give every dimension. Each has the source of the output.
void MakeReadable(Flow& kernel);

}  // namespace hone::graph
