#include "worker/builder/build.h"

#include <map>
#include <memory>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/runtime/parcel.h"
#include "core/status/macros.h"
#include "llvm-c/Error.h"
#include "llvm-c/Transforms/PassBuilder.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "worker/builder/link.h"
#include "worker/builder/nvrtc.h"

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
  machine.reset(llvm::TargetRegistry::lookupTarget(triple, error)
                    ->createTargetMachine(triple, "", "", {}, llvm::Reloc::PIC_));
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

absl::StatusOr<std::unique_ptr<llvm::Module>> Parse(std::string_view bitcode,
                                                    llvm::LLVMContext& context) {
  context.setDiscardValueNames(true);
  auto parsed = llvm::parseBitcodeFile(llvm::MemoryBufferRef(bitcode, "kernel"), context);
  if (!parsed) return absl::InternalError("bad bitcode: " + llvm::toString(parsed.takeError()));
  std::string faults;
  llvm::raw_string_ostream fault_stream(faults);
  if (llvm::verifyModule(**parsed, &fault_stream)) {
    return absl::InternalError("bad bitcode: " + faults);
  }
  return std::move(*parsed);
}

absl::StatusOr<std::string> Compile(llvm::Module& module, llvm::CodeGenFileType type) {
  const llvm::Triple& triple = module.getTargetTriple();
  HONE_ASSIGN_OR_RETURN(llvm::TargetMachine* const machine, MachineFor(triple));
  module.setDataLayout(machine->createDataLayout());
  HONE_RETURN_IF_ERROR(RunPasses(module, *machine));

  SkipSlowPasses(triple.isX86());
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, stream, nullptr, type);
  passes.run(module);
  return std::string(bytes);
}

// HoneGpuProgram::capability, which is its last field; nothing for a CPU's module.
std::optional<int> Capability(const llvm::Module& module) {
  const llvm::GlobalVariable* program = module.getNamedGlobal("hone_gpu_program");
  if (program == nullptr) return std::nullopt;
  const llvm::Constant& fields = *program->getInitializer();
  const llvm::Constant& last = *fields.getAggregateElement(fields.getNumOperands() - 1);
  return static_cast<int>(last.getUniqueInteger().getSExtValue());
}

absl::StatusOr<CudaCode> CompileDeviceCode(const llvm::Module& module, int capability) {
  const llvm::Constant& source = *module.getNamedGlobal("hone_gpu_text")->getInitializer();
  return CompileCuda(llvm::cast<llvm::ConstantDataArray>(source).getAsCString().str(), capability);
}

void SetBytes(llvm::Module& module, const char* name, const std::string& bytes) {
  llvm::GlobalVariable* old = module.getNamedGlobal(name);
  llvm::Constant* value = llvm::ConstantDataArray::getString(module.getContext(), bytes);
  auto* global = new llvm::GlobalVariable(module, value->getType(), true, old->getLinkage(), value);
  global->copyAttributesFrom(old);
  global->takeName(old);
  old->eraseFromParent();
}

}  // namespace

absl::StatusOr<std::string> BuildLibrary(std::string_view bitcode, std::string_view name) {
  const runtime::Parcel parcel(bitcode);
  llvm::LLVMContext context;
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<llvm::Module> module, Parse(parcel.bitcode, context));
  const std::optional<int> capability = Capability(*module);
  if (capability > 0) {
    HONE_ASSIGN_OR_RETURN(const CudaCode code, CompileDeviceCode(*module, *capability));
    SetBytes(*module, "hone_gpu_text", code.ptx);
    SetBytes(*module, "hone_gpu_cubin", code.cubin);
  }
  HONE_ASSIGN_OR_RETURN(const std::string object,
                        Compile(*module, llvm::CodeGenFileType::ObjectFile));
  const bool x86 = module->getTargetTriple().isX86();
  return Link(object, parcel.weights, x86 ? Architecture::kX86_64 : Architecture::kAarch64,
              capability.has_value() ? Runtime::kGpu : Runtime::kCpu, name);
}

absl::StatusOr<std::string> BuildAssembly(std::string_view bitcode) {
  llvm::LLVMContext context;
  HONE_ASSIGN_OR_RETURN(const std::unique_ptr<llvm::Module> module,
                        Parse(runtime::Parcel(bitcode).bitcode, context));
  const std::optional<int> capability = Capability(*module);
  if (!capability.has_value()) return Compile(*module, llvm::CodeGenFileType::AssemblyFile);
  if (capability == 0) {
    return absl::InvalidArgumentError(
        "OpenCL has no assembly, since its driver compiles the source; try --as source");
  }
  HONE_ASSIGN_OR_RETURN(const CudaCode code, CompileDeviceCode(*module, *capability));
  std::string text;
  for (const absl::string_view line : absl::StrSplit(code.log, '\n')) {
    // That line alone would differ from one build to the next.
    if (!absl::StrContains(line, "Compile time")) absl::StrAppend(&text, "// ", line, "\n");
  }
  return text + code.ptx;
}

}  // namespace hone::worker
