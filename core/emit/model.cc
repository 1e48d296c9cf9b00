#include "core/emit/model.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "core/emit/function.h"
#include "core/emit/module.h"
#include "core/ir/sizes.h"
#include "core/runtime/parcel.h"

namespace hone::emit {
namespace {

// The scratch memory starts with the arena, and the constants with what the preparations leave.
HoneAddress ToAbi(const graph::Address& address) {
  switch (address.home) {
    case graph::Home::kArgument:
      return {static_cast<int32_t>(address.offset), 0};
    case graph::Home::kWeights:
      return {HoneAddress::kWeights, address.offset};
    case graph::Home::kPrepared:
      return {HoneAddress::kConstants, address.offset};
    case graph::Home::kArena:
      return {HoneAddress::kScratch, address.offset};
  }
  std::unreachable();
}

// The order in which a library calls its kernels' functions. Calls share code, and packed weights.
struct Itinerary {
  struct Stop {
    int version;
    bool packs;         // Whether the function is the kernel's `prepare`, or its `run`.
    int64_t constants;  // Where its own start.
    std::vector<HoneAddress> tensors;
  };

  Itinerary(const graph::Graph& graph, absl::Span<const Versions> kernels)
      : memory{.constant_bytes = graph.prepared_bytes} {
    std::map<std::pair<int, std::vector<int>>, int> known;
    std::map<std::pair<int, std::vector<graph::Address>>, int64_t> packed;
    const auto add = [&](const graph::Call& call, std::vector<Stop>& phase) {
      const lower::LoopProgram& kernel = *kernels[call.kernel][0].loops;
      const auto [version, is_new] = known.try_emplace({call.kernel, call.checks}, versions.size());
      if (is_new) versions.push_back(&call);
      const auto [constants, is_first] =
          packed.try_emplace({call.kernel, call.constants}, memory.constant_bytes);
      const auto stop = [&](bool packs, const std::vector<graph::Address>& tensors) {
        return Stop{version->second,
                    packs,
                    constants->second,
                    {std::from_range, tensors | std::views::transform(ToAbi)}};
      };
      if (is_first && !kernel.prepare.empty()) prepare.push_back(stop(true, call.constants));
      phase.push_back(stop(false, call.tensors));
      if (is_first) memory.constant_bytes += kernel.constant_bytes;
      memory.scratch_bytes =
          std::max(memory.scratch_bytes, graph.arena_bytes + kernel.scratch_bytes);
      memory.thread_scratch_bytes =
          std::max(memory.thread_scratch_bytes, kernel.thread_scratch_bytes);
    };
    for (const graph::Call& call : graph.preparations) add(call, prepare);
    for (const graph::Call& call : graph.calls) add(call, run);
  }

  // The first call of each piece of code. One that checks indices names its own nodes if it fails.
  std::vector<const graph::Call*> versions;
  std::vector<Stop> prepare;
  std::vector<Stop> run;
  ModelMemory memory;
};

class ModelEmitter {
 public:
  ModelEmitter(const graph::Graph& graph, absl::Span<const Versions> kernels,
               const target::Target& target)
      : graph_(graph),
        kernels_(kernels),
        target_(target),
        itinerary_(graph, kernels),
        whole_(Signature()),
        builder_(whole_, target) {}

  Module Run(int threads) {
    target_.is_gpu() ? AddLaunches() : AddCalls();
    Module module = builder_.Finish(target_.is_gpu() ? 1 : threads, graph_.weight_bytes);
    std::string& parcel = module.bitcode = runtime::StartParcel(module.bitcode);
    const size_t start = parcel.size();
    parcel.reserve(start + graph_.weight_bytes);
    for (const auto& [offset, weight] : graph_.weights) {
      parcel.resize(start + offset);
      parcel += weight.bytes;
    }
    parcel.resize(start + graph_.weight_bytes);
    return module;
  }

 private:
  struct Functions {
    llvm::Function* prepare;
    llvm::Function* run;
  };

  lower::LoopProgram Signature() const {
    lower::LoopProgram whole{.name = graph_.whole.name,
                             .checks = graph_.whole.checks,
                             .constant_bytes = itinerary_.memory.constant_bytes,
                             .scratch_bytes = itinerary_.memory.scratch_bytes,
                             .thread_scratch_bytes = itinerary_.memory.thread_scratch_bytes};
    for (const int id : graph_.whole.parameters) {
      const ir::Stage& stage = graph_.whole.stages[id];
      whole.parameters.push_back({stage.name, stage.role, stage.types[0], ir::Extents(stage)});
    }
    for (const Versions& kernel : kernels_) whole.features |= kernel[0].loops->features;
    return whole;
  }

  // The kernel of `call`, with the model's ids for its checks.
  lower::LoopProgram VersionFor(const graph::Call& call) const {
    lower::LoopProgram kernel = *kernels_[call.kernel][0].loops;
    // So that each thread meets the same memory in every kernel.
    kernel.thread_scratch_bytes = whole_.thread_scratch_bytes;
    if (call.checks.empty()) return kernel;
    const auto renumber = [&](const ir::Expr& node) {
      if (node->op != ir::Op::kChecked) return node;
      ir::Node checked = *node;
      checked.id = call.checks[node->id];
      return ir::Expr(std::move(checked));
    };
    for (std::vector<lower::Block>* phase : {&kernel.prepare, &kernel.run}) {
      for (lower::Block& block : *phase)
        lower::ChangeEachExpr(block,
                              [&](const ir::Expr& expr) { return ir::Rewrite(expr, renumber); });
    }
    return kernel;
  }

  void AddCalls() {
    llvm::Module& module = builder_.module();
    std::vector<Functions> functions;
    for (const graph::Call* call : itinerary_.versions) {
      const lower::LoopProgram kernel = VersionFor(*call);
      const auto emit = [&](const std::vector<lower::Block>& blocks, const char* phase) {
        return EmitFunction(module, kernel, target_, blocks,
                            absl::StrCat("k", call->kernel, phase).c_str());
      };
      functions.push_back({emit(kernel.prepare, ".prepare"), emit(kernel.run, ".run")});
      // A kernel finds its tables by name, and must not find an earlier kernel's.
      for (llvm::GlobalVariable& table : module.globals()) table.setName("");
    }
    llvm::Function* prepare = AddPhase("prepare", itinerary_.prepare, functions);
    builder_.SetFunctions(prepare, AddPhase("run", itinerary_.run, functions));
  }

  // A function that passes a table to the runtime, which compiles at once however long it is.
  llvm::Function* AddPhase(const char* name, const std::vector<Itinerary::Stop>& stops,
                           const std::vector<Functions>& functions) {
    llvm::IRBuilder<>& b = builder_.b();
    std::vector<llvm::Constant*> rows;
    size_t most = 0;
    for (const auto& [version, packs, constants, tensors] : stops) {
      most = std::max(most, tensors.size());
      rows.push_back(llvm::ConstantStruct::getAnon(
          {packs ? functions[version].prepare : functions[version].run, builder_.Addresses(tensors),
           b.getInt64(constants), b.getInt32(tensors.size())}));
    }
    llvm::Constant* table = builder_.Record({builder_.Record(rows), b.getInt64(graph_.arena_bytes),
                                             b.getInt32(rows.size()), b.getInt32(most)});
    llvm::Module& module = builder_.module();
    auto* function =
        llvm::Function::Create(llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy()}, false),
                               llvm::GlobalValue::InternalLinkage, name, module);
    b.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", function));
    b.CreateCall(
        module.getOrInsertFunction("hone_call_kernels", b.getVoidTy(), b.getPtrTy(), b.getPtrTy()),
        {function->getArg(0), table});
    b.CreateRetVoid();
    return function;
  }

  void AddLaunches() {
    std::string source = DevicePrelude(target_);
    std::vector<DeviceCode> codes;
    for (const graph::Call* call : itinerary_.versions) {
      codes.push_back(
          EmitDeviceKernels(VersionFor(*call), target_, absl::StrCat("k", codes.size(), "_")));
      source += codes.back().source;
    }
    const auto launches = [&](const std::vector<Itinerary::Stop>& stops) {
      std::vector<PlacedLaunch> placed;
      for (const auto& [version, packs, constants, tensors] : stops) {
        for (const Launch& launch : packs ? codes[version].prepare : codes[version].run) {
          placed.push_back(Place(*kernels_[itinerary_.versions[version]->kernel][0].loops, launch));
          for (HoneAddress& address : placed.back().addresses) {
            if (address.base == HoneAddress::kConstants) address.offset += constants;
            if (address.base == HoneAddress::kScratch) address.offset += graph_.arena_bytes;
            if (address.base >= 0) address = tensors[address.base];
          }
        }
      }
      return placed;
    };
    builder_.SetDeviceCode(source, launches(itinerary_.prepare), launches(itinerary_.run));
  }

  const graph::Graph& graph_;
  const absl::Span<const Versions> kernels_;
  const target::Target& target_;
  const Itinerary itinerary_;
  const lower::LoopProgram whole_;
  ModuleBuilder builder_;
};

}  // namespace

Module EmitModel(const graph::Graph& graph, absl::Span<const Versions> kernels,
                 const target::Target& target, int threads) {
  return ModelEmitter(graph, kernels, target).Run(threads);
}

ModelMemory MemoryOf(const graph::Graph& graph, absl::Span<const Versions> kernels) {
  return Itinerary(graph, kernels).memory;
}

}  // namespace hone::emit
