// Inline maths. Each function does the same operations in every lane and on a scalar, so a value
// does not depend on where in a vector it falls.
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "core/emit/operations.h"
#include "llvm/Analysis/VectorUtils.h"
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

  // For |r| <= ln 2 / 2: (e^r - 1) / r, for the least relative error in e^r; and
  // (e^r - 1 - r) / r², for the least in e^r - 1.
  llvm::ArrayRef<double> exp_series;
  llvm::ArrayRef<double> growth_series;
  int log_terms;
};

constexpr double InverseFactorial(int n) { return n == 0 ? 1 : InverseFactorial(n - 1) / n; }

constexpr double kFittedExp[] = {0.999999702, 0.499991506, 0.166676477, 0.0418978408,
                                 0.00828971807};
constexpr double kFittedGrowth[] = {0.49999997, 0.166665465, 0.041667439, 0.00836625416,
                                    0.00138702861};
constexpr auto kTaylor = [] {
  std::array<double, 13> series;
  for (int n = 0; n < series.size(); ++n) series[n] = InverseFactorial(n + 1);
  return series;
}();

constexpr Format kSingle{
    23, 127, 0.693147182464599609375, -1.9046542999577679e-9, kFittedExp, kFittedGrowth, 4};
constexpr Format kDouble{52,
                         1023,
                         std::numbers::ln2,
                         2.3190468138462996e-17,

                         kTaylor,
                         {kTaylor.data() + 1, kTaylor.size() - 1},
                         10};

// The functions, for one LLVM type.
class Maths {
 public:
  Maths(Builder& builder, target::Isa isa, llvm::Type* type)
      : b_(builder),
        isa_(isa),
        type_(type),
        bits_(type->getWithNewType(builder.getIntNTy(type->getScalarSizeInBits()))),
        format_(type->getScalarType()->isFloatTy() ? kSingle : kDouble) {}

  Value* Exp(Value* x) {
    const auto [shifted, r] = Reduce(x);
    // Counted from the least power that is sure to give a normal number.
    const int usual = format_.bias - 2;
    Value* unusual = AnyAbove(b_.CreateSub(BitsOf(shifted), BitsOf(Rounder(-usual))),
                              llvm::ConstantInt::get(bits_, 2 * usual));
    Value* near = Fma(Polynomial(r, format_.exp_series), r, Real(1));
    Value* bits = b_.CreateAdd(BitsOf(near), ExponentOf(shifted));
    return Unless(b_, unusual, RealOf(bits), [&] {
      // A subnormal number's bits count the smallest ones. Arithmetic that gives one is very slow.
      const int places = format_.bias + format_.mantissa_bits - 1;
      Value* count = RealOf(b_.CreateAdd(bits, Exponent(places)));
      Value* whole = Real(std::ldexp(1, format_.mantissa_bits));
      Value* subnormal = b_.CreateSub(BitsOf(b_.CreateFAdd(count, whole)), BitsOf(whole));
      Value* capped = b_.CreateBinaryIntrinsic(Intrinsic::smin, bits, BitsOf(Real(kInfinity)));
      Value* result =
          RealOf(b_.CreateSelect(b_.CreateICmpSLT(bits, Exponent(1)), subnormal, capped));
      result = b_.CreateSelect(b_.CreateFCmpOLT(shifted, Rounder(-places - 1)), Real(0), result);
      Value* infinite_or_nan = b_.CreateFAdd(shifted, Real(kInfinity));
      return b_.CreateSelect(b_.CreateFCmpUGT(shifted, Rounder(format_.bias + 1)), infinite_or_nan,
                             result);
    });
  }

  // tanh |x| = g / (g + 2), where g = e^(2|x|) - 1.
  Value* Tanh(Value* x) {
    Value* size = AtMost(Abs(x), 20);
    const auto [shifted, r] = Reduce(b_.CreateFAdd(size, size));
    Value* fraction = Fma(b_.CreateFMul(Polynomial(r, format_.growth_series), r), r, r);
    Value* scale = RealOf(b_.CreateAdd(ExponentOf(shifted), BitsOf(Real(1))));
    Value* growth = Fma(fraction, scale, b_.CreateFSub(scale, Real(1)));
    return b_.CreateCopySign(b_.CreateFDiv(growth, b_.CreateFAdd(growth, Real(2))), x);
  }

  Value* Log(Value* x) {
    Value* smallest = Real(std::ldexp(1, 1 - format_.bias));
    Value* unusual =
        AnyAbove(b_.CreateSub(BitsOf(x), BitsOf(smallest)),
                 b_.CreateSub(Exponent(2 * format_.bias), llvm::ConstantInt::get(bits_, 1)));
    return Unless(b_, unusual, LogOfNormal(BitsOf(x)), [&] {
      // A subnormal number gets an exponent below the least.
      const int shift = format_.mantissa_bits;
      Value* raised =
          b_.CreateSub(BitsOf(b_.CreateFMul(x, Real(std::ldexp(1, shift)))), Exponent(shift));
      Value* result =
          LogOfNormal(b_.CreateSelect(b_.CreateFCmpOLT(x, smallest), raised, BitsOf(x)));
      result = b_.CreateSelect(b_.CreateFCmpOEQ(x, Real(kInfinity)), x, result);
      result = b_.CreateSelect(b_.CreateFCmpOEQ(x, Real(0)), Real(-kInfinity), result);
      return b_.CreateSelect(b_.CreateFCmpULT(x, Real(0)), Real(kNaN), result);
    });
  }

  // f32 only. x P(x²) / Q(x²), fitted for the least relative error up to where erf rounds to 1.
  Value* Erf(Value* x) {
    Value* size = AtMost(Abs(x), 4);
    Value* square = b_.CreateFMul(size, size);
    Value* p = Polynomial(square, {1.12837911, 0.190406621, 0.0527487509, 0.00376562565,
                                   0.000284882932, 2.05008655e-06});
    Value* q = Polynomial(
        square, {1, 0.502076209, 0.114109196, 0.0149692344, 0.00116253749, 3.80917118e-05});
    return b_.CreateCopySign(AtMost(b_.CreateFDiv(b_.CreateFMul(size, p), q), 1), x);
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
    Value* sine = BitsOf(b_.CreateFMul(r, Polynomial(b_.CreateFMul(r, r), series)));
    Value* near = RealOf(b_.CreateXor(sine, b_.CreateShl(BitsOf(shifted), 63)));

    Value* far = b_.CreateFCmpOGT(Abs(x), Real(0x1p30));
    return Unless(b_, AnyLane(b_, far), near,
                  [&] { return b_.CreateSelect(far, Library(cosine ? "cos" : "sin", {x}), near); });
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
  Value* Rounder(int plus = 0) const { return Real(std::ldexp(1.5, format_.mantissa_bits) + plus); }

  Value* BitsOf(Value* real) { return b_.CreateBitCast(real, bits_); }
  Value* RealOf(Value* bits) { return b_.CreateBitCast(bits, type_); }
  // Adding this to a number's bits multiplies it by 2^power.
  Value* Exponent(uint64_t power) const {
    return llvm::ConstantInt::get(bits_, power << format_.mantissa_bits);
  }
  // The same, for a power that has had Rounder() added.
  Value* ExponentOf(Value* shifted) { return b_.CreateShl(BitsOf(shifted), format_.mantissa_bits); }

  // Whether any lane is above `limit`, unsigned. Several registers cost one comparison.
  Value* AnyAbove(Value* bits, Value* limit) {
    while (bits->getType()->getPrimitiveSizeInBits() > 8 * target::VectorBytes(isa_)) {
      const unsigned half =
          llvm::cast<llvm::FixedVectorType>(bits->getType())->getNumElements() / 2;
      const auto part = [&](Value* vector, unsigned first) {
        return b_.CreateShuffleVector(vector, llvm::createSequentialMask(first, half, 0));
      };
      Value* low = part(bits, 0);
      bits = b_.CreateBinaryIntrinsic(Intrinsic::umax, low, part(bits, half));
      limit = part(limit, 0);
    }
    return AnyLane(b_, b_.CreateICmpUGT(bits, limit));
  }

  // The constant term comes first.
  Value* Polynomial(Value* x, llvm::ArrayRef<double> coefficients) {
    Value* sum = Real(coefficients.back());
    for (double coefficient : llvm::reverse(coefficients.drop_back()))
      sum = Fma(sum, x, Real(coefficient));
    return sum;
  }

  // For x = n ln 2 + r, with an integer n: Rounder(n), and r.
  std::pair<Value*, Value*> Reduce(Value* x) {
    Value* shifted = Fma(x, Real(std::numbers::log2e), Rounder());
    Value* n = b_.CreateFSub(shifted, Rounder());
    Value* r = Fma(n, Real(-format_.ln2_low), Fma(n, Real(-format_.ln2_high), x));
    return {shifted, r};
  }

  // With x = 2^e (1 + f) and s = f / (2 + f), log(1 + f) = 2 atanh s = f - s (f - 2s²/3 - ...).
  Value* LogOfNormal(Value* bits) {
    const int shift = format_.mantissa_bits;
    Value* exponent =
        b_.CreateAShr(b_.CreateSub(bits, BitsOf(Real(std::numbers::sqrt2 / 2))), shift);
    Value* f = b_.CreateFSub(RealOf(b_.CreateSub(bits, b_.CreateShl(exponent, shift))), Real(1));
    Value* e = b_.CreateSIToFP(b_.CreateTrunc(exponent, bits_->getWithNewBitWidth(32)), type_);
    Value* s = b_.CreateFDiv(f, b_.CreateFAdd(f, Real(2)));
    Value* square = b_.CreateFMul(s, s);
    std::vector<double> series;
    for (int n = 1; n <= format_.log_terms; ++n) series.push_back(2.0 / (2 * n + 1));
    Value* near = Fma(s, Fma(square, Polynomial(square, series), b_.CreateFNeg(f)), f);
    return Fma(e, Real(format_.ln2_high), Fma(e, Real(format_.ln2_low), near));
  }

  Builder& b_;
  target::Isa isa_;
  llvm::Type* type_;
  llvm::Type* bits_;
  const Format& format_;
};

}  // namespace

Value* EmitMaths(Builder& builder, target::Isa isa, ir::Op op, llvm::ArrayRef<Value*> args) {
  Value* x = args[0];
  llvm::Type* type = x->getType();
  llvm::Type* doubles = type->getWithNewType(builder.getDoubleTy());
  Maths own(builder, isa, type);
  Maths wide(builder, isa, doubles);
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
