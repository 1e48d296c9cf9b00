#include "core/emit/llvm.h"

#include <ranges>

#include "core/emit/function.h"
#include "core/emit/module.h"

namespace hone::emit {
namespace {

void AddFunctions(ModuleBuilder& builder, const lower::LoopProgram& program,
                  const target::Target& target) {
  llvm::Function* prepare =
      EmitFunction(builder.module(), program, target, program.prepare, "prepare");
  builder.SetFunctions(prepare,
                       EmitFunction(builder.module(), program, target, program.run, "run"));
}

}  // namespace

Module EmitBitcode(const lower::LoopProgram& program, const target::Target& target, int threads) {
  if (target.is_gpu()) return EmitBitcode(program, target, EmitDeviceCode(program, target));
  ModuleBuilder builder(program, target);
  AddFunctions(builder, program, target);
  return builder.Finish(threads);
}

Module EmitBitcode(const lower::LoopProgram& program, const target::Target& target,
                   const DeviceCode& code) {
  const auto placed = [&](const std::vector<Launch>& launches) {
    return launches |
           std::views::transform([&](const Launch& one) { return Place(program, one); }) |
           std::ranges::to<std::vector>();
  };
  ModuleBuilder builder(program, target);
  builder.SetDeviceCode(code.source, placed(code.prepare), placed(code.run));
  return builder.Finish(/*threads=*/1);
}

std::string EmitText(const lower::LoopProgram& program, const target::Target& target, int threads) {
  if (target.is_gpu()) return EmitDeviceCode(program, target).source;
  ModuleBuilder builder(program, target);
  AddFunctions(builder, program, target);
  builder.AddDescriptor(threads);
  return builder.Listing();
}

}  // namespace hone::emit
