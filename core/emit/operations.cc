#include "core/emit/operations.h"

#include <algorithm>
#include <cmath>

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"

namespace hone::emit {
namespace {

using ir::Op;
using ir::Type;
using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

llvm::Constant* Number(Value* like, int64_t value) {
  return llvm::ConstantInt::getSigned(like->getType(), value);
}

// The constant in every lane of `expr`, if it is one.
const ir::Node* Uniform(const ir::Expr& expr) {
  const ir::Expr& scalar = expr->op == Op::kBroadcast ? expr[0] : expr;
  return scalar->op == Op::kConstant ? &*scalar : nullptr;
}

Value* Divide(Builder& b, const ir::Expr& expr, Value* x, Value* y) {
  const bool quotient = expr->op == Op::kDiv;
  const bool is_signed = ir::IsSigned(expr->type);
  Value* zero = Number(x, 0);
  if (const ir::Node* constant = Uniform(expr[1]); constant != nullptr && constant->bits > 0) {
    if (const uint64_t divisor = constant->bits; std::has_single_bit(divisor)) {
      if (!quotient) return b.CreateAnd(x, divisor - 1);
      return is_signed ? b.CreateAShr(x, std::countr_zero(divisor))
                       : b.CreateLShr(x, std::countr_zero(divisor));
    }
    // For a negative x, floor(x / y) is ~(~x / y).
    Value* sign = is_signed ? b.CreateAShr(x, ir::Bits(expr->type) - 1) : zero;
    Value* result = b.CreateXor(b.CreateUDiv(b.CreateXor(x, sign), y), sign);
    return quotient ? result : b.CreateSub(x, b.CreateMul(result, y));
  }

  // Lanes that are masked out hold anything, and must not trap.
  y = b.CreateFreeze(y);
  Value* special = b.CreateICmpEQ(y, zero);
  if (is_signed) special = b.CreateOr(special, b.CreateICmpEQ(y, Number(y, -1)));
  Value* safe = b.CreateSelect(special, Number(y, 1), y);
  Value* result = is_signed ? b.CreateSDiv(x, safe) : b.CreateUDiv(x, safe);
  Value* rest = b.CreateSub(x, b.CreateMul(result, safe));
  if (is_signed) {
    Value* rounded_up =
        b.CreateAnd(b.CreateICmpNE(rest, zero), b.CreateICmpSLT(b.CreateXor(rest, safe), zero));
    result = b.CreateAdd(result, b.CreateSExt(rounded_up, x->getType()));
    rest = b.CreateAdd(rest, b.CreateSelect(rounded_up, safe, zero));
  }
  return quotient ? b.CreateSelect(special, b.CreateMul(x, y), result) : rest;
}

Value* Shift(Builder& b, const ir::Expr& expr, Value* x, Value* count) {
  Value* most = Number(x, ir::Bits(expr->type) - 1);
  Value* oversized = b.CreateICmpUGT(count, most);
  if (expr->op == Op::kShiftRight && ir::IsSigned(expr->type))
    return b.CreateAShr(x, b.CreateSelect(oversized, most, count));
  return b.CreateSelect(
      oversized, Number(x, 0),
      expr->op == Op::kShiftLeft ? b.CreateShl(x, count) : b.CreateLShr(x, count));
}

// AVX-512's `vrange` orders the two zeros, but passes a NaN over. For a whole register. A minimum
// is faster without it.
Value* MaximumByRange(Builder& b, const ir::Expr& expr, Value* x, Value* y) {
  constexpr int kMaximumWithItsSign = 5;
  constexpr int kCurrentRounding = 4;
  Value* ordered = b.CreateBitCast(b.CreateFCmpORD(x, y), b.getIntNTy(expr->lanes));
  return CallIntrinsic(
      b, x->getType(),
      expr->type == Type::kF32 ? "x86.avx512.mask.range.ps.512" : "x86.avx512.mask.range.pd.512",
      {x, y, b.getInt32(kMaximumWithItsSign), llvm::ConstantFP::getNaN(x->getType()), ordered,
       b.getInt32(kCurrentRounding)});
}

Value* FloatExtreme(Builder& b, target::Isa isa, const ir::Expr& expr, Value* x, Value* y) {
  const bool least = expr->op == Op::kMin;
  if (isa == target::Isa::kNeon) return least ? b.CreateMinimum(x, y) : b.CreateMaximum(x, y);
  // x86's instruction gives its second operand if either is NaN, or if they are zeros.
  const auto pick = [&](Value* first, Value* second) {
    return b.CreateSelect(least ? b.CreateFCmpOLT(first, second) : b.CreateFCmpOGT(first, second),
                          first, second);
  };
  const ir::Node* constant = Uniform(expr[1]);
  if (constant == nullptr) {
    constant = Uniform(expr[0]);
    std::swap(x, y);
  }
  if (constant != nullptr && std::abs(constant->real()) > 0) return pick(y, x);
  if (constant != nullptr && constant->bits == 0 && !least)
    return b.CreateSelect(b.CreateFCmpUGT(x, y), x, y);
  if (!least && isa == target::Isa::kAvx512 &&
      expr->lanes * ir::Bytes(expr->type) == target::VectorBytes(isa))
    return MaximumByRange(b, expr, x, y);
  llvm::Type* bits = x->getType()->getWithNewType(b.getIntNTy(ir::Bits(expr->type)));
  Value* one = b.CreateBitCast(pick(x, y), bits);
  Value* other = b.CreateBitCast(pick(y, x), bits);
  Value* both =
      least ? b.CreateOr(one, other)
            : b.CreateOr(b.CreateAnd(one, other), b.CreateSExt(b.CreateFCmpUNO(x, y), bits));
  return b.CreateBitCast(both, x->getType());
}

// The float holds both limits of a type of up to 16 bits exactly, so it can be clamped first.
Value* FloatToNarrowInteger(Builder& b, Type type, Value* x) {
  const bool is_signed = ir::IsSigned(type);
  const double end = std::ldexp(1, ir::Bits(type) - is_signed);
  const auto real = [&](double value) { return llvm::ConstantFP::get(x->getType(), value); };
  Value* low = real(is_signed ? -end : 0);
  Value* high = real(end - 1);
  if (is_signed) x = b.CreateSelect(b.CreateFCmpORD(x, x), x, real(0));
  x = b.CreateSelect(b.CreateFCmpOGT(x, low), x, low);
  x = b.CreateSelect(b.CreateFCmpOLT(x, high), x, high);
  llvm::Type* words = x->getType()->getWithNewType(b.getInt32Ty());
  return b.CreateTrunc(b.CreateFPToSI(x, words), words->getWithNewBitWidth(ir::Bits(type)));
}

Value* FloatToInteger(Builder& b, Type type, Value* x) {
  const bool is_signed = ir::IsSigned(type);
  const int bits = ir::Bits(type);
  if (bits < 32) return FloatToNarrowInteger(b, type, x);
  const double end = std::ldexp(1, bits - is_signed);
  Value* low = llvm::ConstantFP::get(x->getType(), is_signed ? -end : 0);
  Value* high = llvm::ConstantFP::get(x->getType(), end);
  Value* inside = b.CreateSelect(b.CreateAnd(b.CreateFCmpOGT(x, low), b.CreateFCmpOLT(x, high)), x,
                                 llvm::Constant::getNullValue(x->getType()));
  llvm::Type* integer = x->getType()->getWithNewType(b.getIntNTy(bits));
  Value* result = is_signed ? b.CreateFPToSI(inside, integer) : b.CreateFPToUI(inside, integer);
  const auto limit = [&](const llvm::APInt& value) {
    return llvm::ConstantInt::get(integer, value);
  };
  result = b.CreateSelect(
      b.CreateFCmpOGE(x, high),
      limit(is_signed ? llvm::APInt::getSignedMaxValue(bits) : llvm::APInt::getMaxValue(bits)),
      result);
  if (!is_signed) return result;
  return b.CreateSelect(b.CreateFCmpOLE(x, low), limit(llvm::APInt::getSignedMinValue(bits)),
                        result);
}

Value* Convert(Builder& b, Type from, Type to, int lanes, Value* x) {
  llvm::Type* result = TypeOf(b.getContext(), to, lanes);
  llvm::Type* halves = result->getWithNewType(b.getHalfTy());
  llvm::Type* words = result->getWithNewType(b.getInt32Ty());
  if (from == Type::kF16) return b.CreateFPExt(b.CreateBitCast(x, halves), result);
  if (to == Type::kF16) return b.CreateBitCast(b.CreateFPTrunc(x, halves), result);
  if (from == Type::kBF16) return b.CreateBitCast(b.CreateShl(b.CreateZExt(x, words), 16), result);
  if (to == Type::kBF16) {
    Value* bits = b.CreateBitCast(x, words);
    Value* to_even = b.CreateAdd(b.CreateAnd(b.CreateLShr(bits, 16), 1), Number(bits, 0x7fff));
    Value* rounded =
        b.CreateSelect(b.CreateFCmpUNO(x, x), Number(bits, 0x7fc00000), b.CreateAdd(bits, to_even));
    return b.CreateTrunc(b.CreateLShr(rounded, 16), result);
  }
  Value* zero = llvm::Constant::getNullValue(x->getType());
  if (to == Type::kBool)
    return ir::IsFloat(from) ? b.CreateFCmpUNE(x, zero) : b.CreateICmpNE(x, zero);
  if (ir::IsFloat(from))
    return ir::IsFloat(to) ? b.CreateFPCast(x, result) : FloatToInteger(b, to, x);
  if (Value* weight = from == Type::kI32 && to == Type::kF32 ? NibbleToFloat(b, x) : nullptr)
    return weight;
  if (ir::IsFloat(to))
    return ir::IsSigned(from) ? b.CreateSIToFP(x, result) : b.CreateUIToFP(x, result);
  return b.CreateIntCast(x, result, ir::IsSigned(from));
}

Value* Shuffle(Builder& b, target::Isa isa, const ir::Expr& expr, Value* x, Value* y) {
  llvm::SmallVector<int> order;
  for (int lane = 0; lane < expr->lanes; ++lane) order.push_back(expr[2 + lane]->bits);
  if (std::ranges::any_of(order, [&](int lane) { return lane >= expr[0]->lanes; }))
    return b.CreateShuffleVector(x, y, order);
  // A narrow field of each word of one register is about to be widened again, so it needs no
  // more than a shift.
  const int stride = expr[0]->lanes / expr->lanes;
  const int bits = static_cast<int>(x->getType()->getScalarSizeInBits());
  if (stride * bits == 32 && stride > 1 && expr[0]->lanes == stride * expr->lanes &&
      4 * expr->lanes <= target::VectorBytes(isa) &&
      order == llvm::createStrideMask(order[0], stride, expr->lanes)) {
    Value* words = b.CreateBitCast(x, TypeOf(b.getContext(), Type::kU32, expr->lanes));
    return b.CreateTrunc(b.CreateLShr(words, order[0] * bits),
                         TypeOf(b.getContext(), expr->type, expr->lanes));
  }
  return b.CreateShuffleVector(x, order);
}

Value* FloatOperation(Builder& b, target::Isa isa, const ir::Expr& expr,
                      llvm::ArrayRef<Value*> args) {
  Value* x = args[0];
  switch (expr->op) {
    case Op::kAdd:
      return b.CreateFAdd(x, args[1]);
    case Op::kSub:
      return b.CreateFSub(x, args[1]);
    case Op::kMul:
      return b.CreateFMul(x, args[1]);
    case Op::kDiv:
      // LLVM 19 takes a lane that it knows to be 0 / 0 for zero, and then drops a later selection
      // of zero there. The fence costs nothing, and hides the division from it.
      return b.CreateArithmeticFence(b.CreateFDiv(x, args[1]), x->getType());
    case Op::kMin:
    case Op::kMax:
      return FloatExtreme(b, isa, expr, x, args[1]);
    case Op::kEqual:
      return b.CreateFCmpOEQ(x, args[1]);
    case Op::kNotEqual:
      return b.CreateFCmpUNE(x, args[1]);
    case Op::kLess:
      return b.CreateFCmpOLT(x, args[1]);
    case Op::kLessEqual:
      return b.CreateFCmpOLE(x, args[1]);
    case Op::kNegate:
      return b.CreateFNeg(x);
    case Op::kAbs:
      return b.CreateUnaryIntrinsic(Intrinsic::fabs, x);
    case Op::kSqrt:
      return b.CreateUnaryIntrinsic(Intrinsic::sqrt, x);
    case Op::kFloor:
      return b.CreateUnaryIntrinsic(Intrinsic::floor, x);
    case Op::kCeil:
      return b.CreateUnaryIntrinsic(Intrinsic::ceil, x);
    case Op::kRound:
      return b.CreateUnaryIntrinsic(Intrinsic::roundeven, x);
    case Op::kFma:
      return b.CreateIntrinsic(Intrinsic::fma, {x->getType()}, args);
    default:
      return EmitMaths(b, isa, expr->op, args);
  }
}

Value* IntegerOperation(Builder& b, const ir::Expr& expr, llvm::ArrayRef<Value*> args) {
  Value* x = args[0];
  const bool is_signed = ir::IsSigned(expr[0]->type);
  switch (expr->op) {
    case Op::kAdd:
      return b.CreateAdd(x, args[1]);
    case Op::kSub:
      return b.CreateSub(x, args[1]);
    case Op::kMul:
      return b.CreateMul(x, args[1]);
    case Op::kDiv:
    case Op::kMod:
      return Divide(b, expr, x, args[1]);
    case Op::kMin:
      return b.CreateBinaryIntrinsic(is_signed ? Intrinsic::smin : Intrinsic::umin, x, args[1]);
    case Op::kMax:
      return b.CreateBinaryIntrinsic(is_signed ? Intrinsic::smax : Intrinsic::umax, x, args[1]);
    case Op::kAnd:
    case Op::kBitAnd:
      return b.CreateAnd(x, args[1]);
    case Op::kOr:
    case Op::kBitOr:
      return b.CreateOr(x, args[1]);
    case Op::kBitXor:
      return b.CreateXor(x, args[1]);
    case Op::kShiftLeft:
    case Op::kShiftRight:
      return Shift(b, expr, x, args[1]);
    case Op::kEqual:
      return b.CreateICmpEQ(x, args[1]);
    case Op::kNotEqual:
      return b.CreateICmpNE(x, args[1]);
    case Op::kLess:
      return is_signed ? b.CreateICmpSLT(x, args[1]) : b.CreateICmpULT(x, args[1]);
    case Op::kLessEqual:
      return is_signed ? b.CreateICmpSLE(x, args[1]) : b.CreateICmpULE(x, args[1]);
    case Op::kNot:
      return b.CreateNot(x);
    case Op::kNegate:
      return b.CreateNeg(x);
    case Op::kAbs:
      return is_signed ? b.CreateBinaryIntrinsic(Intrinsic::abs, x, b.getFalse()) : x;
    default:
      llvm_unreachable("not an operation on integers");
  }
}

}  // namespace

llvm::Type* TypeOf(llvm::LLVMContext& context, Type type, int lanes) {
  llvm::Type* scalar = llvm::Type::getIntNTy(context, type == Type::kBool ? 1 : ir::Bits(type));
  if (type == Type::kF32) scalar = llvm::Type::getFloatTy(context);
  if (type == Type::kF64) scalar = llvm::Type::getDoubleTy(context);
  return lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, lanes);
}

llvm::Constant* ConstantOf(llvm::LLVMContext& context, const ir::Expr& constant) {
  llvm::Type* type = TypeOf(context, constant->type);
  if (!ir::IsFloat(constant->type)) return llvm::ConstantInt::get(type, constant->bits);
  if (!ir::IsHalf(constant->type)) return llvm::ConstantFP::get(type, constant->real());
  llvm::Type* half = constant->type == Type::kF16 ? llvm::Type::getHalfTy(context)
                                                  : llvm::Type::getBFloatTy(context);
  return llvm::ConstantExpr::getBitCast(llvm::ConstantFP::get(half, constant->real()), type);
}

Value* EmitOperation(Builder& b, target::Isa isa, const ir::Expr& expr,
                     llvm::ArrayRef<Value*> args) {
  switch (expr->op) {
    case Op::kConstant:
      return ConstantOf(b.getContext(), expr);
    case Op::kBroadcast:
      return b.CreateVectorSplat(expr->lanes, args[0]);
    case Op::kRamp: {
      llvm::SmallVector<llvm::Constant*> lanes;
      for (uint64_t lane = 0; lane < expr->lanes; ++lane)
        lanes.push_back(llvm::ConstantInt::get(args[0]->getType(), lane));
      Value* steps =
          b.CreateMul(llvm::ConstantVector::get(lanes), b.CreateVectorSplat(expr->lanes, args[1]));
      return b.CreateAdd(b.CreateVectorSplat(expr->lanes, args[0]), steps);
    }
    case Op::kSwap: {
      llvm::SmallVector<int> order;
      for (int lane = 0; lane < expr->lanes; ++lane) order.push_back(lane ^ expr->id);
      return b.CreateShuffleVector(args[0], order);
    }
    case Op::kShuffle:
      return Shuffle(b, isa, expr, args[0], args[1]);
    case Op::kDot:
      return EmitDotProduct(b, isa, expr, args);
    case Op::kSelect:
      return b.CreateSelect(args[0], args[1], args[2]);
    case Op::kCast:
      return Convert(b, expr[0]->type, expr->type, expr->lanes, args[0]);
    default:
      return args[0]->getType()->isFPOrFPVectorTy() ? FloatOperation(b, isa, expr, args)
                                                    : IntegerOperation(b, expr, args);
  }
}

Value* CallIntrinsic(Builder& b, llvm::Type* result, const llvm::Twine& name,
                     llvm::ArrayRef<Value*> args) {
  llvm::SmallVector<llvm::Type*> types;
  for (Value* arg : args) types.push_back(arg->getType());
  return b.CreateCall(b.GetInsertBlock()->getModule()->getOrInsertFunction(
                          ("llvm." + name).str(), llvm::FunctionType::get(result, types, false)),
                      args);
}

Value* AnyLane(Builder& b, Value* mask) {
  return mask->getType()->isVectorTy() ? b.CreateOrReduce(mask) : mask;
}

void Rarely(Builder& b, Value* condition, llvm::function_ref<void()> rare,
            llvm::function_ref<void()> usual) {
  const auto block = [&] {
    return llvm::BasicBlock::Create(b.getContext(), "", b.GetInsertBlock()->getParent());
  };
  llvm::BasicBlock* yes = block();
  llvm::BasicBlock* no = block();
  llvm::BasicBlock* after = block();
  b.CreateCondBr(b.CreateFreeze(condition), yes, no,
                 llvm::MDBuilder(b.getContext()).createUnlikelyBranchWeights());
  for (const auto& [start, body] : {std::pair(yes, rare), {no, usual}}) {
    b.SetInsertPoint(start);
    body();
    b.CreateBr(after);
  }
  b.SetInsertPoint(after);
}

Value* Unless(Builder& b, Value* condition, Value* usual, llvm::function_ref<Value*()> rare) {
  llvm::PHINode* result = llvm::PHINode::Create(usual->getType(), 2);
  const auto arrive = [&](Value* value) { result->addIncoming(value, b.GetInsertBlock()); };
  Rarely(b, condition, [&] { arrive(rare()); }, [&] { arrive(usual); });
  return b.Insert(result);
}

}  // namespace hone::emit
