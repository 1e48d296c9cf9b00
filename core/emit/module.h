// An LLVM module on its way to being a library's: code, then the descriptor that the runtime reads.
#pragma once

#include <string>
#include <vector>

#include "core/emit/llvm.h"
#include "core/emit/sizes.h"
#include "core/runtime/abi.h"
#include "llvm/IR/IRBuilder.h"

namespace hone::emit {

// Code that every run uses, with the library's own dimensions.
inline constexpr HoneVersion kOnlyVersion = {.slack = -1, .first_size = 0};

// A Launch, with the places of its buffers.
struct PlacedLaunch {
  const Launch* launch;
  std::vector<HoneAddress> addresses;
  HoneVersion version = kOnlyVersion;
  ir::Expr needed_blocks = launch->needed_blocks;  // In terms of the library's dimensions.
};

// Where `launch` finds its buffers if `program` is a library's only kernel.
PlacedLaunch Place(const lower::LoopProgram& program, const Launch& launch);

class ModuleBuilder {
 public:
  // `program` gives the signature, the checks and the sizes of memory. Both must outlive it.
  ModuleBuilder(const lower::LoopProgram& program, const target::Target& target);

  llvm::Module& module() { return module_; }
  llvm::IRBuilder<>& b() { return b_; }
  SizeTable& sizes() { return sizes_; }

  // For a CPU.
  void SetFunctions(llvm::Function* prepare, llvm::Function* run);
  // For a GPU.
  void SetDeviceCode(const std::string& source, const std::vector<PlacedLaunch>& prepare,
                     const std::vector<PlacedLaunch>& run);

  // Defines `hone_program`, the only part that holds the user's names. The builder is to supply
  // `weight_bytes` of weights.
  void AddDescriptor(int threads, int64_t weight_bytes = 0);
  // The same, once it has hashed the code.
  Module Finish(int threads, int64_t weight_bytes = 0);
  std::string Listing() const;

  // Read-only data: a struct, or an array of equal ones.
  llvm::GlobalVariable* Record(llvm::ArrayRef<llvm::Constant*> fields);
  llvm::GlobalVariable* Addresses(const std::vector<HoneAddress>& addresses);
  llvm::Constant* Fields(const HoneVersion& version);

 private:
  llvm::Constant* TensorInfo(const lower::Parameter& parameter);
  llvm::Constant* Sizes();
  std::string Bitcode() const;
  llvm::GlobalVariable* Data(llvm::Constant* value);
  llvm::GlobalVariable* Text(const std::string& text);

  const lower::LoopProgram& program_;
  const target::Target& target_;
  SizeTable sizes_;
  llvm::LLVMContext context_;
  llvm::Module module_;
  llvm::IRBuilder<> b_;
  llvm::Constant* prepare_ = llvm::Constant::getNullValue(b_.getPtrTy());
  llvm::Constant* run_ = prepare_;
};

}  // namespace hone::emit
