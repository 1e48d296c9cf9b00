#include "worker/builder/build.h"

#include <map>
#include <memory>

#include "core/status/macros.h"
#include "llvm-c/Error.h"
#include "llvm-c/Transforms/PassBuilder.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "worker/builder/link.h"

namespace hone::worker {
namespace {

// Generated code is already vectorised and unrolled, so it needs little but registers.
constexpr char kPasses[] = "mem2reg,early-cse<memssa>,loop-mssa(licm)";

// Each function names its own processor, so one machine serves a whole architecture.
absl::StatusOr<llvm::TargetMachine*> MachineFor(const llvm::Triple& triple) {
  static auto& machines = *new std::map<std::string, std::unique_ptr<llvm::TargetMachine>>;
  if (triple.getArch() != llvm::Triple::x86_64 && triple.getArch() != llvm::Triple::aarch64) {
    return absl::InternalError("cannot build for the target '" + triple.str() + "'");
  }
  std::unique_ptr<llvm::TargetMachine>& machine = machines[triple.str()];
  if (machine != nullptr) return machine.get();
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmParser();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmParser();
  LLVMInitializeAArch64AsmPrinter();
  std::string error;
  machine.reset(llvm::TargetRegistry::lookupTarget(triple.str(), error)
                    ->createTargetMachine(triple.str(), "", "", {}, llvm::Reloc::PIC_));
  return machine.get();
}

// Through LLVM's C interface, since PassBuilder.h takes longer to compile than all of the worker.
absl::Status RunPasses(llvm::Module& module, llvm::TargetMachine& machine) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(llvm::wrap(&module), kPasses,
                                     reinterpret_cast<LLVMTargetMachineRef>(&machine), options);
  LLVMDisposePassBuilderOptions(options);
  if (error == nullptr) return absl::OkStatus();
  return absl::InternalError(llvm::toString(llvm::unwrap(error)));
}

// These take a quarter of the time of code generation, and x86 needs neither: it reorders
// instructions itself, and scales an index for free. Each link resets them, so they are set anew.
void SkipSlowPasses(bool skip) {
  for (const char* name : {"disable-lsr", "disable-post-ra"})
    static_cast<llvm::cl::opt<bool>*>(llvm::cl::getRegisteredOptions()[name])->setValue(skip);
}

struct Code {
  std::string bytes;
  Architecture architecture;
};

absl::StatusOr<Code> Compile(std::string_view bitcode, llvm::CodeGenFileType type) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  auto parsed = llvm::parseBitcodeFile(llvm::MemoryBufferRef(bitcode, "kernel"), context);
  if (!parsed) return absl::InternalError("bad bitcode: " + llvm::toString(parsed.takeError()));
  llvm::Module& module = **parsed;
  std::string faults;
  llvm::raw_string_ostream fault_stream(faults);
  if (llvm::verifyModule(module, &fault_stream)) {
    return absl::InternalError("bad bitcode: " + faults);
  }
  const llvm::Triple triple(module.getTargetTriple());
  HONE_ASSIGN_OR_RETURN(llvm::TargetMachine* const machine, MachineFor(triple));
  module.setDataLayout(machine->createDataLayout());
  HONE_RETURN_IF_ERROR(RunPasses(module, *machine));

  SkipSlowPasses(triple.isX86());
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, stream, nullptr, type);
  passes.run(module);
  return Code{std::string(bytes), triple.isX86() ? Architecture::kX86_64 : Architecture::kAarch64};
}

}  // namespace

absl::StatusOr<std::string> BuildLibrary(std::string_view bitcode, std::string_view name) {
  HONE_ASSIGN_OR_RETURN(const Code object, Compile(bitcode, llvm::CodeGenFileType::ObjectFile));
  return Link(object.bytes, object.architecture, name);
}

absl::StatusOr<std::string> BuildAssembly(std::string_view bitcode) {
  HONE_ASSIGN_OR_RETURN(Code text, Compile(bitcode, llvm::CodeGenFileType::AssemblyFile));
  return std::move(text.bytes);
}

}  // namespace hone::worker
