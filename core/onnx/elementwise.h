// Element-wise definitions, as one stage.
#pragma once

#include "absl/functional/function_ref.h"
#include "core/onnx/call.h"

namespace hone::onnx {

// The result has the type of `x`.
Results Unary(const Call& call, const Value& x, absl::FunctionRef<Expr(const Expr&)> element);

// log(1 + x), accurate for small x too.
Expr LogOnePlus(const Expr& x);

Expr Logistic(const Expr& x);

}  // namespace hone::onnx
