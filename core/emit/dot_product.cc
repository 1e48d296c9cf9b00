#include "core/target/dot_product.h"

#include <algorithm>

#include "core/emit/operations.h"
#include "llvm/Analysis/VectorUtils.h"

namespace hone::emit {
namespace {

using llvm::Value;
using Instruction = target::DotProduct::Instruction;

// On one register.
Value* Dot(Builder& b, Instruction instruction, Value* sum, Value* x, Value* y) {
  llvm::Type* type = sum->getType();
  const unsigned bits = type->getPrimitiveSizeInBits().getFixedValue();
  const auto call = [&](const llvm::Twine& name, llvm::ArrayRef<Value*> args) {
    return CallIntrinsic(b, type, name, args);
  };
  const auto as = [&](unsigned width, Value* word) {
    return b.CreateBitCast(word, llvm::FixedVectorType::get(b.getIntNTy(width), bits / width));
  };
  const auto neon = [&](const char* name, Value* start, Value* left, Value* right) {
    return call(llvm::Twine("aarch64.neon.") + name + ".v4i32.v16i8",
                {start, as(8, left), as(8, right)});
  };
  switch (instruction) {
    case Instruction::kVpdpbusd:
      return call("x86.avx512.vpdpbusd." + llvm::Twine(bits), {sum, as(8, x), as(8, y)});
    case Instruction::kVpdpwssd:
      return call("x86.avx512.vpdpwssd." + llvm::Twine(bits), {sum, as(16, x), as(16, y)});
    case Instruction::kVpmaddwd:
      return b.CreateAdd(sum, call(bits == 128   ? "x86.sse2.pmadd.wd"
                                   : bits == 256 ? "x86.avx2.pmadd.wd"
                                                 : "x86.avx512.pmaddw.d.512",
                                   {as(16, x), as(16, y)}));
    case Instruction::kSdot:
      return neon("sdot", sum, x, y);
    case Instruction::kUdot:
      return neon("udot", sum, x, y);
    case Instruction::kUsdot:
      return neon("usdot", sum, x, y);
    case Instruction::kBiasedUdot: {
      Value* bias = llvm::ConstantInt::get(type, 0x80808080);
      return b.CreateSub(neon("udot", sum, x, b.CreateXor(y, bias)),
                         neon("udot", llvm::Constant::getNullValue(type), x, bias));
    }
    case Instruction::kSmlal:
      break;
  }
  llvm_unreachable("LLVM finds smlal in a plain sum of products");
}

}  // namespace

Value* EmitDotProduct(Builder& b, target::Isa isa, const ir::Expr& expr,
                      llvm::ArrayRef<Value*> args) {
  const int lanes = expr->lanes;
  const auto word = [&](int n) {
    if (ir::Bytes(expr[n]->type) == 4) return args[n];
    Value* bytes = b.CreateBitCast(args[n], TypeOf(b.getContext(), ir::Type::kU8, 2 * lanes));
    return b.CreateBitCast(b.CreateIntCast(bytes, bytes->getType()->getWithNewBitWidth(16),
                                           ir::IsSigned(expr[n]->type)),
                           args[0]->getType());
  };
  Value* x = word(1);
  Value* y = word(2);
  const int width = std::clamp(lanes, 4, target::VectorBytes(isa) / 4);
  const int used = std::min(lanes, width);
  llvm::SmallVector<Value*> sums;
  for (int first = 0; first < lanes; first += width) {
    const auto part = [&](Value* vector) {
      return b.CreateShuffleVector(vector, llvm::createSequentialMask(first, used, width - used));
    };
    Value* sum = part(args[0]);
    Value* left = part(x);
    sum = Dot(b, static_cast<Instruction>(expr->id), sum, left, part(y));
    sums.push_back(b.CreateShuffleVector(sum, llvm::createSequentialMask(0, used, 0)));
  }
  return sums.size() == 1 ? sums[0] : llvm::concatenateVectors(b, sums);
}

}  // namespace hone::emit
