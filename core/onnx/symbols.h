// The elements of tensors that are computed from open dimensions, as expressions of those.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "core/onnx/value.h"

namespace hone::onnx {

// `expr`, which has no variables, with each read replaced by what it reads. `known` gives the
// element of a read, or nothing if it is to come from its stage's definition. `spend` is told of
// the work. Refuses an element whose place, or whose count of terms, is not the same at every size.
Expr Unfold(const ir::Program& program, const Expr& expr,
            absl::FunctionRef<Expr(const Expr& read)> known,
            absl::FunctionRef<void(int64_t work)> spend);

// What Unfold gave, which is an integer or depends on the open dimensions. Refuses what is no size.
Size SizeOfSymbol(const Expr& symbol);

}  // namespace hone::onnx
