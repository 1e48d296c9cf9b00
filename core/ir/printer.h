// The IR as text, for people to read.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "core/ir/expr.h"
#include "core/ir/program.h"

namespace hone::ir {

using Namer = absl::FunctionRef<std::string(int id)>;

// `expr` on one line. `tensor` names the stage of a kRead, and the buffer of a kLoad.
std::string Print(const Expr& expr, Namer variable, Namer tensor,
                  absl::Span<const Dimension> dimensions);

// An IsSize expression, and a list of them, as in `M, N + 2`.
std::string PrintSize(const Expr& size, absl::Span<const Dimension> dimensions);
std::string PrintShape(absl::Span<const Expr> shape, absl::Span<const Dimension> dimensions);

// An expression of `stage`, with the program's names.
std::string Print(const Program& program, const Stage& stage, const Expr& expr);

// A type and a shape, as in `f32[3, 4]`.
std::string Print(Type type, absl::Span<const int64_t> shape);

// The signature, then one line for each table and each stage that the outputs need.
std::string Print(const Program& program);

}  // namespace hone::ir
