#include "core/emit/memory.h"

#include <algorithm>

#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/Module.h"

namespace hone::emit {
namespace {

using llvm::Value;

class Accessor {
 public:
  Accessor(Builder& builder, target::Isa isa, const Access& access)
      : b_(builder),
        isa_(isa),
        access_(access),
        alignment_(access.alignment),
        active_(CountActive()) {}

  Value* Load() {
    if (access_.lanes == 1) return LoadScalar();
    const int lanes = access_.lanes;
    if (access_.stride == 1) {
      // A masked load is as fast as a plain one, where there is such an instruction.
      const bool has_masks =
          target::HasMaskedLoads(isa_, access_.element->getScalarSizeInBits() / 8);
      if (!active_ || (has_masks && active_ < lanes))
        return Tag(
            b_.CreateMaskedLoad(VectorOf(lanes), access_.address, alignment_, Mask(), Zeros()));
      return Resize(LoadAt(VectorOf(*active_), 0), lanes);
    }
    if (!is_even() || !active_)
      return Tag(b_.CreateMaskedGather(VectorOf(lanes), Addresses(), alignment_, Mask(), Zeros()));
    const std::optional<int64_t> stride = access_.stride;
    if (stride == -1)
      return Resize(b_.CreateVectorReverse(LoadAt(VectorOf(*active_), 1 - *active_)), lanes);
    if (stride && std::abs(*stride) <= target::kMaxShuffledStride &&
        (*active_ - 1) * std::abs(*stride) + 1 >= lanes)
      return LoadShuffled(*stride);
    Value* result = Zeros();
    for (int lane = 0; lane < *active_; ++lane)
      result = b_.CreateInsertElement(
          result, Tag(b_.CreateAlignedLoad(access_.element, Lane(lane), alignment_)), lane);
    return result;
  }

  void Store(Value* value) {
    if (access_.lanes == 1) return StoreAt(value, 0);
    if (access_.stride == 1) {
      // AVX2's masked store is very slow on some processors; a known tail is a few plain stores.
      if (active_ == access_.lanes || (active_ && isa_ != target::Isa::kAvx512))
        return StoreAt(Resize(value, *active_), 0);
      Tag(b_.CreateMaskedStore(value, access_.address, alignment_, Mask()));
    } else if (access_.stride == -1 && active_) {
      StoreAt(b_.CreateVectorReverse(Resize(value, *active_)), 1 - *active_);
    } else if (is_even() && active_) {
      for (int lane = 0; lane < *active_; ++lane) {
        Value* element = b_.CreateExtractElement(value, lane);
        Tag(b_.CreateAlignedStore(element, Lane(lane), alignment_));
      }
    } else {
      Tag(b_.CreateMaskedScatter(value, Addresses(), alignment_, Mask()));
    }
  }

  void Stream(Value* value) {
    const uint64_t bytes = value->getType()->getPrimitiveSizeInBits() / 8;
    if (access_.stride != 1 || active_ != access_.lanes || bytes < 16 ||
        !std::has_single_bit(bytes))
      return Store(value);
    const llvm::Align whole(std::min<uint64_t>(bytes, target::VectorBytes(isa_)));
    Value* misaligned = b_.CreateIsNotNull(
        b_.CreateAnd(b_.CreatePtrToInt(access_.address, b_.getInt64Ty()), whole.value() - 1));
    Rarely(
        b_, misaligned, [&] { Store(value); },
        [&] {
          llvm::StoreInst* store = b_.CreateAlignedStore(value, access_.address, whole);
          store->setMetadata(
              llvm::LLVMContext::MD_nontemporal,
              llvm::MDNode::get(b_.getContext(), llvm::ConstantAsMetadata::get(b_.getInt32(1))));
          Tag(store);
        });
  }

 private:
  bool is_even() const { return access_.stride || access_.pitch != nullptr; }

  // n, if the mask is known to hold in the first n lanes alone.
  std::optional<int> CountActive() const {
    auto* mask = llvm::dyn_cast<llvm::Constant>(access_.mask);
    if (mask == nullptr || mask->isNullValue()) return std::nullopt;
    if (mask->isAllOnesValue()) return access_.lanes;
    int count = 0;
    for (int lane = 0; lane < access_.lanes; ++lane) {
      if (mask->getAggregateElement(lane)->isOneValue() && count++ != lane) return std::nullopt;
    }
    return count;
  }

  llvm::Type* VectorOf(int lanes) const {
    return llvm::FixedVectorType::get(access_.element, lanes);
  }
  Value* Zeros() const { return llvm::Constant::getNullValue(VectorOf(access_.lanes)); }
  Value* Mask() {
    Value* mask = access_.mask;
    // If LLVM 19 finds late that part of a computed mask is constant, it can take clear lanes for
    // set ones and load the whole vector. For AVX-512, LLVM 22 drops a load's mask if the one use
    // is under the same mask. So keep it from finding either.
    if (isa_ != target::Isa::kNeon && !llvm::isa<llvm::Constant>(mask)) {
      Value* hidden = HiddenFalse();
      mask = b_.CreateOr(mask, mask->getType()->isVectorTy()
                                   ? b_.CreateVectorSplat(access_.lanes, hidden)
                                   : hidden);
    }
    return mask->getType()->isVectorTy() ? mask : b_.CreateVectorSplat(access_.lanes, mask);
  }

  // False, by way of an empty piece of assembly on entry to the function.
  Value* HiddenFalse() const {
    Builder entry(b_.GetInsertBlock()->getParent()->getEntryBlock().getTerminator());
    auto* type = llvm::FunctionType::get(entry.getInt32Ty(), {entry.getInt32Ty()}, false);
    llvm::CallInst* zero =
        entry.CreateCall(llvm::InlineAsm::get(type, "", "=r,0", false), {entry.getInt32(0)});
    zero->setDoesNotAccessMemory();
    zero->setDoesNotThrow();
    return entry.CreateIsNotNull(zero);
  }

  Value* At(int64_t offset) {
    return offset == 0 ? access_.address
                       : b_.CreateConstGEP1_64(access_.element, access_.address, offset);
  }
  Value* Lane(int lane) {
    if (access_.stride) return At(lane * *access_.stride);
    return b_.CreatePtrAdd(access_.address, b_.CreateMul(access_.pitch, b_.getInt64(lane)));
  }
  Value* LoadAt(llvm::Type* type, int64_t offset) {
    return Tag(b_.CreateAlignedLoad(type, At(offset), alignment_));
  }
  void StoreAt(Value* value, int64_t offset) {
    Tag(b_.CreateAlignedStore(value, At(offset), alignment_));
  }

  Value* Tag(llvm::Instruction* instruction) const {
    instruction->setMetadata(llvm::LLVMContext::MD_tbaa, access_.tag);
    return instruction;
  }

  Value* Addresses() {
    if (!is_even()) return access_.address;
    llvm::SmallVector<llvm::Constant*> offsets;
    for (uint64_t lane = 0; lane < access_.lanes; ++lane)
      offsets.push_back(b_.getInt64(lane * access_.stride.value_or(1)));
    Value* steps = llvm::ConstantVector::get(offsets);
    if (access_.stride) return b_.CreateGEP(access_.element, access_.address, steps);
    return b_.CreatePtrAdd(access_.address,
                           b_.CreateMul(steps, b_.CreateVectorSplat(access_.lanes, access_.pitch)));
  }

  // Drops lanes from the end, or adds zeros there.
  Value* Resize(Value* vector, int lanes) {
    const int given = llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
    if (given == lanes) return vector;
    llvm::SmallVector<int> order;
    for (int lane = 0; lane < lanes; ++lane) order.push_back(std::min(lane, given));
    return b_.CreateShuffleVector(vector, llvm::Constant::getNullValue(vector->getType()), order);
  }

  // Where the mask fails it reads a zero of its own, which saves a branch.
  Value* LoadScalar() {
    if (active_) return LoadAt(access_.element, 0);
    llvm::Module& module = *b_.GetInsertBlock()->getModule();
    llvm::Constant* zero = module.getOrInsertGlobal("zero", b_.getInt64Ty(), [&] {
      return new llvm::GlobalVariable(module, b_.getInt64Ty(), true,
                                      llvm::GlobalValue::PrivateLinkage, b_.getInt64(0), "zero");
    });
    return Tag(b_.CreateAlignedLoad(
        access_.element, b_.CreateSelect(access_.mask, access_.address, zero), alignment_));
  }

  // Whole vectors that cover the lanes; the last overlaps the one before, so as not to overshoot.
  Value* LoadShuffled(int64_t stride) {
    const int lanes = access_.lanes;
    const int64_t lowest = std::min<int64_t>(0, (*active_ - 1) * stride);
    const int64_t end = std::max<int64_t>(0, (*active_ - 1) * stride) + 1;
    Value* result = Zeros();
    for (int64_t next = lowest; next < end; next += lanes) {
      const int64_t start = std::min(next, end - lanes);
      llvm::SmallVector<int> order;
      for (int lane = 0; lane < lanes; ++lane) {
        const int64_t offset = lane * stride;
        order.push_back(lane < *active_ && offset >= next && offset < start + lanes
                            ? lanes + offset - start
                            : lane);
      }
      result = b_.CreateShuffleVector(result, LoadAt(VectorOf(lanes), start), order);
    }
    return result;
  }

  Builder& b_;
  const target::Isa isa_;
  const Access& access_;
  const llvm::Align alignment_;
  const std::optional<int> active_;
};

}  // namespace

Value* EmitLoad(Builder& builder, target::Isa isa, const Access& access) {
  return Accessor(builder, isa, access).Load();
}

void EmitStore(Builder& builder, target::Isa isa, const Access& access, Value* value) {
  Accessor(builder, isa, access).Store(value);
}

void EmitStreamingStore(Builder& builder, target::Isa isa, const Access& access, Value* value) {
  Accessor(builder, isa, access).Stream(value);
}

void EmitStreamingFence(Builder& builder, target::Isa isa) {
  // Arm orders its streaming stores like any others.
  if (isa == target::Isa::kNeon) return;
  CallIntrinsic(builder, builder.getVoidTy(), "x86.sse.sfence", {});
}

}  // namespace hone::emit
