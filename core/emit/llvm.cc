#include "core/emit/llvm.h"

#include <algorithm>
#include <memory>

#include "core/emit/function.h"
#include "core/ir/canonical.h"
#include "core/runtime/gpu_abi.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/raw_ostream.h"

namespace hone::emit {
namespace {

using llvm::Constant;

std::string Describe(const lower::LoopProgram& program, const target::Target& target, int threads) {
  llvm::json::Array tensors;
  for (const lower::Parameter& parameter : program.parameters) {
    const char* role = parameter.role == ir::Role::kOutput  ? "output"
                       : parameter.role == ir::Role::kInput ? "input"
                                                            : "constant";
    tensors.push_back(llvm::json::Object{{"name", parameter.name},
                                         {"role", role},
                                         {"type", std::string(ir::Name(parameter.type))},
                                         {"shape", llvm::json::Array(parameter.shape)}});
  }
  std::string text;
  llvm::raw_string_ostream(text) << llvm::json::Value(
      llvm::json::Object{{"kernel", program.name},
                         {"tensors", std::move(tensors)},
                         {"target", target.name},
                         {"threads", threads},
                         {"version", HONE_VERSION}});
  return text;
}

class ModuleBuilder {
 public:
  ModuleBuilder(const lower::LoopProgram& program, const target::Target& target)
      : program_(program), target_(target), module_("hone", context_), b_(context_) {
    module_.setTargetTriple(llvm::Triple(target.triple));
    module_.setPICLevel(llvm::PICLevel::BigPIC);
  }

  void AddFunctions() {
    prepare_ = EmitFunction(module_, program_, target_, program_.prepare, "prepare");
    run_ = EmitFunction(module_, program_, target_, program_.run, "run");
  }

  void AddDeviceCode(const DeviceCode& code) {
    std::vector<Constant*> launches;
    for (const std::vector<Launch>* phase : {&code.prepare, &code.run}) {
      for (const Launch& launch : *phase) launches.push_back(DescribeLaunch(launch));
    }
    Expose("hone_gpu_program",
           Data(llvm::ConstantStruct::getAnon(
               {Data(llvm::ConstantStruct::getAnon(context_, launches)),
                b_.getInt32(code.prepare.size()), b_.getInt32(code.run.size()),
                b_.getInt32(program_.checks.size()), b_.getInt32(target_.gpu.capability)})));
    Expose("hone_gpu_text", Text(code.source));
    Expose("hone_gpu_cubin", Text(""));
  }

  // Defines `hone_program`, the only part that holds the user's names.
  void AddDescriptor(int threads) {
    std::vector<Constant*> tensors;
    tensors.reserve(program_.parameters.size());
    for (const auto& [name, role, type, shape] : program_.parameters) {
      tensors.push_back(llvm::ConstantStruct::getAnon(
          {Text(name), Data(llvm::ConstantDataArray::get(context_, shape)),
           b_.getInt32(shape.size()), b_.getInt8(ir::Info(type).dlpack_code),
           b_.getInt8(ir::Bits(type))}));
    }
    std::vector<Constant*> checks;
    checks.reserve(program_.checks.size());
    for (const std::string& check : program_.checks) checks.push_back(Text(check));
    const auto count = [&](ir::Role role) {
      return b_.getInt32(std::ranges::count(program_.parameters, role, &lower::Parameter::role));
    };
    Expose("hone_program", Data(llvm::ConstantStruct::getAnon({
                               prepare_,
                               run_,
                               Data(llvm::ConstantStruct::getAnon(context_, tensors)),
                               Data(llvm::ConstantStruct::getAnon(context_, checks)),
                               Text(Describe(program_, target_, threads)),
                               b_.getInt64(program_.constant_bytes),
                               b_.getInt64(program_.scratch_bytes),
                               b_.getInt64(program_.thread_scratch_bytes),
                               count(ir::Role::kConstantInput),
                               count(ir::Role::kInput),
                               count(ir::Role::kOutput),
                               b_.getInt32(threads),
                               b_.getInt32(module_.getFunction("hone_parallel_for") != nullptr),
                               b_.getInt32(static_cast<int>(target_.isa)),
                               b_.getInt32(program_.features),
                           })));
  }

  // Hashes the code before the names are added.
  Module Finish(int threads) {
    std::string code_hash = ir::Sha256Hex(Bitcode());
    AddDescriptor(threads);
    return {Bitcode(), std::move(code_hash)};
  }

  std::string Bitcode() const {
    std::string bytes;
    llvm::raw_string_ostream stream(bytes);
    llvm::WriteBitcodeToFile(module_, stream);
    return bytes;
  }

  std::string Listing() const {
    std::string text;
    llvm::raw_string_ostream(text) << module_;
    return text;
  }

 private:
  // A HoneLaunch.
  Constant* DescribeLaunch(const Launch& launch) {
    std::vector<Constant*> addresses;
    const auto add = [&](int64_t base, int64_t offset) {
      addresses.push_back(llvm::ConstantStruct::getAnon({b_.getInt32(base), b_.getInt64(offset)}));
    };
    for (const int id : launch.buffers) {
      const lower::Buffer& buffer = program_.buffers[id];
      if (buffer.scope == lower::Scope::kArgument) {
        add(buffer.offset, 0);
      } else {
        const bool constant = buffer.scope == lower::Scope::kConstant;
        add(constant ? HoneAddress::kConstants : HoneAddress::kScratch, buffer.offset);
      }
    }
    if (!program_.checks.empty()) add(HoneAddress::kFailedCheck, 0);
    return llvm::ConstantStruct::getAnon(
        {Text(launch.name), Data(llvm::ConstantStruct::getAnon(context_, addresses)),
         b_.getInt64(launch.blocks), b_.getInt32(addresses.size()), b_.getInt32(launch.threads),
         b_.getInt32(launch.shared_bytes)});
  }

  // For the runtime to find.
  static void Expose(const char* name, llvm::GlobalVariable* global) {
    global->setName(name);
    global->setLinkage(llvm::GlobalValue::ExternalLinkage);
    global->setVisibility(llvm::GlobalValue::HiddenVisibility);
  }

  llvm::GlobalVariable* Data(Constant* value) {
    auto* global = new llvm::GlobalVariable(module_, value->getType(), true,
                                            llvm::GlobalValue::PrivateLinkage, value);
    global->setAlignment(llvm::Align(8));
    return global;
  }
  llvm::GlobalVariable* Text(const std::string& text) {
    return Data(llvm::ConstantDataArray::getString(context_, text));
  }

  const lower::LoopProgram& program_;
  const target::Target& target_;
  llvm::LLVMContext context_;
  llvm::Module module_;
  llvm::IRBuilder<> b_;
  Constant* prepare_ = Constant::getNullValue(b_.getPtrTy());
  Constant* run_ = prepare_;
};

}  // namespace

Module EmitBitcode(const lower::LoopProgram& program, const target::Target& target, int threads) {
  if (target.is_gpu()) return EmitBitcode(program, target, EmitDeviceCode(program, target));
  ModuleBuilder builder(program, target);
  builder.AddFunctions();
  return builder.Finish(threads);
}

Module EmitBitcode(const lower::LoopProgram& program, const target::Target& target,
                   const DeviceCode& code) {
  ModuleBuilder builder(program, target);
  builder.AddDeviceCode(code);
  return builder.Finish(/*threads=*/1);
}

std::string EmitText(const lower::LoopProgram& program, const target::Target& target, int threads) {
  if (target.is_gpu()) return EmitDeviceCode(program, target).source;
  ModuleBuilder builder(program, target);
  builder.AddFunctions();
  builder.AddDescriptor(threads);
  return builder.Listing();
}

}  // namespace hone::emit
