// Constants: the values of literals, and of operations on them.
#pragma once

#include <optional>

#include "core/ir/expr.h"
#include "core/language/syntax.h"

namespace hone::language {

// The type that values of `type` are computed in.
inline ir::Type ComputeType(ir::Type type) { return ir::IsHalf(type) ? ir::Type::kF32 : type; }

// A number as a constant of ComputeType(type), if it fits `type`.
std::optional<ir::Expr> LiteralAs(const Syntax& literal, ir::Type type);

// `expr`, or what it comes to if the operands that it needs are constants.
ir::Expr Fold(const ir::Expr& expr);

}  // namespace hone::language
