// The IR's operations in LLVM, on scalars and vectors alike. A bool is an i1, and a 16-bit float is
// the i16 of its bits.
#pragma once

#include "core/ir/expr.h"
#include "core/target/target.h"
#include "llvm/IR/IRBuilder.h"

namespace hone::emit {

using Builder = llvm::IRBuilder<>;

llvm::Type* TypeOf(llvm::LLVMContext& context, ir::Type type, int lanes = 1);
llvm::Constant* ConstantOf(llvm::LLVMContext& context, const ir::Expr& constant);

// Any operation that touches neither memory nor variables, given the values of its operands.
llvm::Value* EmitOperation(Builder& builder, target::Isa isa, const ir::Expr& expr,
                           llvm::ArrayRef<llvm::Value*> args);

// maths.cc: exp, log, erf, tanh, sin, cos and pow, on f32 or f64. docs/architecture.md has their
// errors.
llvm::Value* EmitMaths(Builder& builder, target::Isa isa, ir::Op op,
                       llvm::ArrayRef<llvm::Value*> args);

// dot_product.cc: a kDot.
llvm::Value* EmitDotProduct(Builder& b, target::Isa isa, const ir::Expr& expr,
                            llvm::ArrayRef<llvm::Value*> args);

// nibbles.cc: the i32 vector `integer` as f32s, if it is four bits of something less a zero point;
// else null.
llvm::Value* NibbleToFloat(Builder& b, llvm::Value* integer);

// Calls `llvm.name`. LLVM finds a target's intrinsic by its name, and the header of their ids is
// very long.
llvm::Value* CallIntrinsic(Builder& b, llvm::Type* result, const llvm::Twine& name,
                           llvm::ArrayRef<llvm::Value*> args);

// Whether any lane of `mask` is set.
llvm::Value* AnyLane(Builder& builder, llvm::Value* mask);

// Runs `rare` if `condition`, which is expected not to hold, and `usual` if not.
void Rarely(
    Builder& builder, llvm::Value* condition, llvm::function_ref<void()> rare,
    llvm::function_ref<void()> usual = [] {});

// `usual`, or if `condition` holds, which it is expected not to, what `rare` computes.
llvm::Value* Unless(Builder& builder, llvm::Value* condition, llvm::Value* usual,
                    llvm::function_ref<llvm::Value*()> rare);

}  // namespace hone::emit
