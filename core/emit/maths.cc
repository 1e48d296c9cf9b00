// Inline maths. Each function does the same operations in every lane and on a scalar, so a value
// does not depend on where in a vector it falls.
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "core/emit/operations.h"
#include "llvm/IR/Module.h"

namespace hone::emit {
namespace {

using llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

struct Format {
  int mantissa_bits;
  int bias;
  double ln2_high;  // ln 2 rounded to the format, and what that leaves over.
  double ln2_low;
  int exp_degree;  // Enough terms of each series for the format's precision.
  int log_terms;
};
constexpr Format kSingle{23, 127, 0.693147182464599609375, -1.9046542999577679e-9, 7, 4};
constexpr Format kDouble{52, 1023, std::numbers::ln2, 2.3190468138462996e-17, 13, 10};

double InverseFactorial(int n) { return n == 0 ? 1 : InverseFactorial(n - 1) / n; }

// The functions, for one LLVM type.
class Maths {
 public:
  Maths(Builder& builder, llvm::Type* type)
      : b_(builder),
        type_(type),
        bits_(type->getWithNewType(builder.getIntNTy(type->getScalarSizeInBits()))),
        format_(type->getScalarType()->isFloatTy() ? kSingle : kDouble) {}

  Value* Exp(Value* x) {
    const double highest = (format_.bias + 2) * std::numbers::ln2;
    const double lowest = -(format_.bias + format_.mantissa_bits) * std::numbers::ln2;
    // Masked scores are often -inf, and reaching zero through subnormal numbers is very slow.
    Value* vanishes = b_.CreateFCmpOLT(x, Real(lowest));
    const auto [power, fraction] = Reduce(AtMost(b_.CreateSelect(vanishes, Real(0), x), highest));
    // Two factors, since 2^power alone may be out of range.
    Value* half = b_.CreateAShr(power, 1);
    Value* scale = TwoTo(half);
    Value* result = b_.CreateFMul(Fma(fraction, scale, scale), TwoTo(b_.CreateSub(power, half)));
    return b_.CreateSelect(vanishes, Real(0), result);
  }

  // tanh |x| = g / (g + 2), where g = e^(2|x|) - 1.
  Value* Tanh(Value* x) {
    const auto [power, fraction] = Reduce(b_.CreateFMul(AtMost(Abs(x), 20), Real(2)));
    Value* scale = TwoTo(power);
    Value* growth = Fma(fraction, scale, b_.CreateFSub(scale, Real(1)));
    return b_.CreateCopySign(b_.CreateFDiv(growth, b_.CreateFAdd(growth, Real(2))), x);
  }

  // With x = 2^e (1 + f) and s = f / (2 + f), log(1 + f) = 2 atanh s = f - s (f - 2s²/3 - ...).
  Value* Log(Value* x) {
    const int shift = format_.mantissa_bits;
    Value* subnormal = b_.CreateFCmpOLT(x, Real(std::ldexp(1, 1 - format_.bias)));
    Value* bits = b_.CreateBitCast(
        b_.CreateSelect(subnormal, b_.CreateFMul(x, Real(std::ldexp(1, shift))), x), bits_);
    Value* exponent = b_.CreateAShr(
        b_.CreateSub(bits, b_.CreateBitCast(Real(std::numbers::sqrt2 / 2), bits_)), shift);
    Value* f = b_.CreateFSub(
        b_.CreateBitCast(b_.CreateSub(bits, b_.CreateShl(exponent, shift)), type_), Real(1));
    Value* e = b_.CreateSIToFP(b_.CreateTrunc(exponent, bits_->getWithNewBitWidth(32)), type_);
    e = b_.CreateFSub(e, b_.CreateSelect(subnormal, Real(shift), Real(0)));
    Value* s = b_.CreateFDiv(f, b_.CreateFAdd(f, Real(2)));
    Value* square = b_.CreateFMul(s, s);
    std::vector<double> series;
    for (int n = 1; n <= format_.log_terms; ++n) series.push_back(2.0 / (2 * n + 1));
    Value* near = Fma(s, Fma(square, Polynomial(square, series), b_.CreateFNeg(f)), f);
    Value* result = Fma(e, Real(format_.ln2_high), Fma(e, Real(format_.ln2_low), near));
    result = b_.CreateSelect(b_.CreateFCmpOEQ(x, Real(kInfinity)), x, result);
    result = b_.CreateSelect(b_.CreateFCmpOEQ(x, Real(0)), Real(-kInfinity), result);
    return b_.CreateSelect(b_.CreateFCmpULT(x, Real(0)), Real(kNaN), result);
  }

  // f32 only. x P(x²) / Q(x²), fitted for the least relative error up to where erf rounds to 1.
  Value* Erf(Value* x) {
    constexpr double kEnd = 3.92;
    Value* size = Abs(x);
    Value* square = b_.CreateFMul(x, x);
    Value* p = Polynomial(square, {1.12837911, 0.190406665, 0.0527487509, 0.00376562541,
                                   0.000284882932, 2.05008587e-06});
    Value* q = Polynomial(
        square, {1, 0.502076268, 0.114109196, 0.0149692334, 0.00116253749, 3.80917118e-05});
    Value* ratio = AtMost(b_.CreateFDiv(b_.CreateFMul(size, p), q), 1);
    return b_.CreateCopySign(b_.CreateSelect(b_.CreateFCmpOGE(size, Real(kEnd)), Real(1), ratio),
                             x);
  }

  // In f64, to f32's precision: x = n pi + r, with n halfway between integers for the cosine.
  Value* Sine(Value* x, bool cosine) {
    constexpr double kPiLow = 1.2246467991473532e-16;
    Value* shifted =
        b_.CreateFAdd(Fma(x, Real(std::numbers::inv_pi), Real(cosine ? 0.5 : 0)), Rounder());
    Value* n = b_.CreateFSub(b_.CreateFSub(shifted, Rounder()), Real(cosine ? 0.5 : 0));
    Value* r = Fma(n, Real(-kPiLow), Fma(n, Real(-std::numbers::pi), x));
    llvm::SmallVector<double> series;
    for (int term = 0; term < 7; ++term)
      series.push_back((term % 2 == 0 ? 1 : -1) * InverseFactorial(2 * term + 1));
    Value* sine =
        b_.CreateBitCast(b_.CreateFMul(r, Polynomial(b_.CreateFMul(r, r), series)), bits_);
    Value* near = b_.CreateBitCast(
        b_.CreateXor(sine, b_.CreateShl(b_.CreateBitCast(shifted, bits_), 63)), type_);

    Value* far = b_.CreateFCmpOGT(Abs(x), Real(0x1p30));
    Value* mended = nullptr;
    const auto [usual, rare] = Rarely(b_, AnyLane(b_, far), [&] {
      mended = b_.CreateSelect(far, Library(cosine ? "cos" : "sin", {x}), near);
    });
    llvm::PHINode* result = b_.CreatePHI(type_, 2);
    result->addIncoming(near, usual);
    result->addIncoming(mended, rare);
    return result;
  }

  // In f64, to f32's precision, with C's special cases.
  Value* Pow(Value* x, Value* y) {
    const auto is_whole = [&](Value* value) {
      return b_.CreateFCmpOEQ(b_.CreateUnaryIntrinsic(Intrinsic::floor, value), value);
    };
    Value* size = Exp(b_.CreateFMul(y, Log(Abs(x))));
    size = b_.CreateSelect(
        b_.CreateOr(b_.CreateFCmpOEQ(y, Real(0)), b_.CreateFCmpOEQ(Abs(x), Real(1))), Real(1),
        size);
    Value* odd = b_.CreateAnd(is_whole(y), b_.CreateNot(is_whole(b_.CreateFMul(y, Real(0.5)))));
    Value* negative =
        b_.CreateAnd(b_.CreateFCmpOLT(x, Real(0)), b_.CreateFCmpOGT(x, Real(-kInfinity)));
    return b_.CreateSelect(b_.CreateAnd(negative, b_.CreateNot(is_whole(y))), Real(kNaN),
                           b_.CreateSelect(odd, b_.CreateCopySign(size, x), size));
  }

  // The C library's f64 function, a lane at a time.
  Value* Library(const char* name, llvm::ArrayRef<Value*> args) {
    const std::vector<llvm::Type*> types(args.size(), b_.getDoubleTy());
    llvm::FunctionCallee callee = b_.GetInsertBlock()->getModule()->getOrInsertFunction(
        name, llvm::FunctionType::get(types[0], types, false));
    llvm::cast<llvm::Function>(callee.getCallee())->setDoesNotThrow();
    auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type_);
    if (vector == nullptr) return b_.CreateCall(callee, args);
    Value* result = llvm::PoisonValue::get(type_);
    for (uint64_t lane = 0; lane < vector->getNumElements(); ++lane) {
      llvm::SmallVector<Value*> scalars;
      for (Value* arg : args)
        scalars.push_back(b_.CreateFreeze(b_.CreateExtractElement(arg, lane)));
      result = b_.CreateInsertElement(result, b_.CreateCall(callee, scalars), lane);
    }
    return result;
  }

 private:
  Value* Real(double value) const { return llvm::ConstantFP::get(type_, value); }
  Value* Abs(Value* x) { return b_.CreateUnaryIntrinsic(Intrinsic::fabs, x); }
  Value* Fma(Value* x, Value* y, Value* z) {
    return b_.CreateIntrinsic(Intrinsic::fma, {type_}, {x, y, z});
  }
  // Keeps a NaN.
  Value* AtMost(Value* x, double limit) {
    return b_.CreateSelect(b_.CreateFCmpOLT(Real(limit), x), Real(limit), x);
  }
  // Adding this leaves the nearest integer in the low bits.
  Value* Rounder() const { return Real(std::ldexp(1.5, format_.mantissa_bits)); }

  Value* TwoTo(Value* power) {
    return b_.CreateBitCast(
        b_.CreateShl(b_.CreateAdd(power, llvm::ConstantInt::get(bits_, format_.bias)),
                     format_.mantissa_bits),
        type_);
  }

  // The constant term comes first.
  Value* Polynomial(Value* x, llvm::ArrayRef<double> coefficients) {
    Value* sum = Real(coefficients.back());
    for (double coefficient : llvm::reverse(coefficients.drop_back()))
      sum = Fma(sum, x, Real(coefficient));
    return sum;
  }

  // The integer n and the fraction f for which e^x = 2^n (1 + f).
  std::pair<Value*, Value*> Reduce(Value* x) {
    Value* shifted = Fma(x, Real(std::numbers::log2e), Rounder());
    Value* n = b_.CreateFSub(shifted, Rounder());
    Value* r = Fma(n, Real(-format_.ln2_low), Fma(n, Real(-format_.ln2_high), x));
    // Two terms at a time, which halves the chain of operations that wait for each other.
    Value* square = b_.CreateFMul(r, r);
    Value* sum = nullptr;
    for (int degree = format_.exp_degree - 1; degree >= 0; degree -= 2) {
      Value* pair =
          degree == 0 ? r
                      : Fma(r, Real(InverseFactorial(degree + 1)), Real(InverseFactorial(degree)));
      sum = sum == nullptr ? pair : Fma(sum, square, pair);
    }
    return {b_.CreateSub(b_.CreateBitCast(shifted, bits_), b_.CreateBitCast(Rounder(), bits_)),
            sum};
  }

  Builder& b_;
  llvm::Type* type_;
  llvm::Type* bits_;
  const Format& format_;
};

}  // namespace

Value* EmitMaths(Builder& builder, ir::Op op, llvm::ArrayRef<Value*> args) {
  Value* x = args[0];
  llvm::Type* type = x->getType();
  llvm::Type* doubles = type->getWithNewType(builder.getDoubleTy());
  Maths own(builder, type);
  Maths wide(builder, doubles);
  const auto widen = [&](Value* value) { return builder.CreateFPExt(value, doubles); };
  const bool single = type != doubles;
  switch (op) {
    case ir::Op::kExp:
      return own.Exp(x);
    case ir::Op::kLog:
      return own.Log(x);
    case ir::Op::kTanh:
      return own.Tanh(x);
    case ir::Op::kErf:
      return single ? own.Erf(x) : own.Library("erf", args);
    case ir::Op::kSin:
      return single ? builder.CreateFPTrunc(wide.Sine(widen(x), false), type)
                    : own.Library("sin", args);
    case ir::Op::kCos:
      return single ? builder.CreateFPTrunc(wide.Sine(widen(x), true), type)
                    : own.Library("cos", args);
    default: {
      if (args[1] == llvm::ConstantFP::get(type, 2)) return builder.CreateFMul(x, x);
      if (!single) return own.Library("pow", args);
      Value* base = widen(x);
      return builder.CreateFPTrunc(wide.Pow(base, widen(args[1])), type);
    }
  }
}

}  // namespace hone::emit
