// Loads and stores of any shape. None touches an element that its mask leaves out.
#pragma once

#include <optional>

#include "core/emit/operations.h"

namespace hone::emit {

struct Access {
  llvm::Type* element;  // As it is in memory.
  llvm::Align alignment;
  llvm::MDNode* tag;  // Differs between buffers, which never overlap.
  int lanes;
  // The first lane's address if the lanes are `stride` elements or `pitch` bytes apart, else every
  // lane's.
  llvm::Value* address;
  std::optional<int64_t> stride;
  llvm::Value* pitch;  // An i64 that is known only at run time, or null.
  llvm::Value* mask;   // An i1, or one for each lane.
};

llvm::Value* EmitLoad(Builder& builder, target::Isa isa, const Access& access);
void EmitStore(Builder& builder, target::Isa isa, const Access& access, llvm::Value* value);

// Goes past the caches where it stores an aligned whole vector. Other threads may not see the value
// until this one has passed a fence.
void EmitStreamingStore(Builder& builder, target::Isa isa, const Access& access,
                        llvm::Value* value);
void EmitStreamingFence(Builder& builder, target::Isa isa);

}  // namespace hone::emit
