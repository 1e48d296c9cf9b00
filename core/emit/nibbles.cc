// Four-bit weights as floats. Shifting, masking, subtracting and converting take four instructions.
// But a field that stays where it is, under the right exponent, is a float already: one mask and
// one subtraction, once the word's fields have shared the setting of the exponent's bits.
#include <cmath>

#include "core/emit/operations.h"
#include "llvm/IR/PatternMatch.h"

namespace hone::emit {

llvm::Value* NibbleToFloat(Builder& b, llvm::Value* integer) {
  namespace match = llvm::PatternMatch;
  constexpr int kMantissaBits = 23;
  constexpr int kBias = 127;
  llvm::Value* word = nullptr;
  const llvm::APInt* zero = nullptr;
  if (!match::match(integer,
                    match::m_Sub(match::m_And(match::m_Value(word), match::m_SpecificInt(15)),
                                 match::m_APInt(zero))) ||
      !integer->getType()->isVectorTy() || zero->getBitWidth() != 32 || zero->ugt(15))
    return nullptr;

  // Follows the field back through the shifts and casts that keep all of it.
  uint64_t position = 0;
  while (true) {
    llvm::Value* source = nullptr;
    const llvm::APInt* shift = nullptr;
    if (!match::match(word, match::m_Shr(match::m_Value(source), match::m_APInt(shift))) &&
        !match::match(word, match::m_ZExt(match::m_Value(source))) &&
        !match::match(word, match::m_Trunc(match::m_Value(source))))
      break;
    const uint64_t there = position + (shift == nullptr ? 0 : shift->getZExtValue());
    const unsigned bits = source->getType()->getScalarSizeInBits();
    if (there + 4 > bits || bits > 32) break;
    position = there;
    word = source;
  }

  word = b.CreateZExt(word, integer->getType());
  if (position >= 16) word = b.CreateLShr(word, 16);
  const int place = static_cast<int>(position % 16);
  llvm::Type* floats = word->getType()->getWithNewType(b.getFloatTy());
  llvm::Value* raised = b.CreateAnd(b.CreateOr(word, 0xff << kMantissaBits),
                                    (kBias + kMantissaBits - place) << kMantissaBits | 15 << place);
  return b.CreateFSub(
      b.CreateBitCast(raised, floats),
      llvm::ConstantFP::get(floats, std::ldexp(1, kMantissaBits - place) + zero->getZExtValue()));
}

}  // namespace hone::emit
