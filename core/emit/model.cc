#include "core/emit/model.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "core/emit/function.h"
#include "core/emit/module.h"
#include "core/runtime/parcel.h"

namespace hone::emit {
namespace {

// What a model's calls share: code, and packed weights.
struct Sharing {
  struct Site {
    int version;
    int64_t constants;  // Where its own start.
    bool prepares;      // Whether it is the first to use them.
  };

  Sharing(const graph::Graph& graph, absl::Span<const lower::LoopProgram> kernels) {
    std::map<std::pair<int, std::vector<int>>, int> known;
    std::map<std::pair<int, std::vector<graph::Address>>, int64_t> packed;
    for (const graph::Call& call : graph.calls) {
      const lower::LoopProgram& kernel = kernels[call.kernel];
      const auto [version, is_new] = known.try_emplace({call.kernel, call.checks}, versions.size());
      if (is_new) versions.push_back(&call);
      const auto [constants, prepares] =
          packed.try_emplace({call.kernel, call.constants}, memory.constant_bytes);
      if (prepares) memory.constant_bytes += kernel.constant_bytes;
      sites.push_back({version->second, constants->second, prepares && !kernel.prepare.empty()});
      memory.scratch_bytes =
          std::max(memory.scratch_bytes, graph.arena_bytes + kernel.scratch_bytes);
      memory.thread_scratch_bytes =
          std::max(memory.thread_scratch_bytes, kernel.thread_scratch_bytes);
    }
  }

  // The first call of each piece of code. One that checks indices names its own nodes if it fails.
  std::vector<const graph::Call*> versions;
  std::vector<Site> sites;  // For each call.
  ModelMemory memory;
};

// The scratch memory starts with the arena, and each kernel's own follows that.
HoneAddress ToAbi(const graph::Address& address) {
  if (address.home == graph::Home::kArgument) return {static_cast<int32_t>(address.offset), 0};
  return {address.home == graph::Home::kWeights ? HoneAddress::kWeights : HoneAddress::kScratch,
          address.offset};
}

class ModelEmitter {
 public:
  ModelEmitter(const graph::Graph& graph, absl::Span<const lower::LoopProgram> kernels,
               const target::Target& target)
      : graph_(graph),
        kernels_(kernels),
        target_(target),
        sharing_(graph, kernels),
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
  lower::LoopProgram Signature() const {
    lower::LoopProgram whole{.name = graph_.whole.name,
                             .checks = graph_.whole.checks,
                             .constant_bytes = sharing_.memory.constant_bytes,
                             .scratch_bytes = sharing_.memory.scratch_bytes,
                             .thread_scratch_bytes = sharing_.memory.thread_scratch_bytes};
    for (const int id : graph_.whole.parameters) {
      const ir::Stage& stage = graph_.whole.stages[id];
      whole.parameters.push_back({stage.name, stage.role, stage.types[0], ir::Shape(stage)});
    }
    for (const lower::LoopProgram& kernel : kernels_) whole.features |= kernel.features;
    return whole;
  }

  // The kernel of `call`, with the model's ids for its checks.
  lower::LoopProgram VersionFor(const graph::Call& call) const {
    lower::LoopProgram kernel = kernels_[call.kernel];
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
    std::vector<llvm::Function*> prepares;
    std::vector<llvm::Function*> runs;
    for (const graph::Call* call : sharing_.versions) {
      const lower::LoopProgram kernel = VersionFor(*call);
      const std::string name = absl::StrCat("k", call->kernel);
      prepares.push_back(
          EmitFunction(module, kernel, target_, kernel.prepare, (name + ".prepare").c_str()));
      runs.push_back(EmitFunction(module, kernel, target_, kernel.run, (name + ".run").c_str()));
      // A kernel finds its tables by name, and must not find an earlier kernel's.
      for (llvm::GlobalVariable& table : module.globals()) table.setName("");
    }
    llvm::Function* prepare = AddPhase(prepares, true);
    builder_.SetFunctions(prepare, AddPhase(runs, false));
  }

  // A function that passes a table to the runtime, which compiles at once however long it is.
  llvm::Function* AddPhase(const std::vector<llvm::Function*>& functions, bool prepares) {
    llvm::IRBuilder<>& b = builder_.b();
    std::vector<llvm::Constant*> rows;
    size_t most = 0;
    for (const auto& [call, site] : std::views::zip(graph_.calls, sharing_.sites)) {
      if (prepares && !site.prepares) continue;
      const auto addresses = (prepares ? call.constants : call.tensors) |
                             std::views::transform(ToAbi) | std::ranges::to<std::vector>();
      most = std::max(most, addresses.size());
      rows.push_back(llvm::ConstantStruct::getAnon(
          {functions[site.version], builder_.Addresses(addresses), b.getInt64(site.constants),
           b.getInt32(addresses.size())}));
    }
    llvm::Constant* table = builder_.Record({builder_.Record(rows), b.getInt64(graph_.arena_bytes),
                                             b.getInt32(rows.size()), b.getInt32(most)});
    llvm::Module& module = builder_.module();
    auto* function = llvm::Function::Create(
        llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy()}, false),
        llvm::GlobalValue::InternalLinkage, prepares ? "prepare" : "run", module);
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
    for (const graph::Call* call : sharing_.versions) {
      codes.push_back(
          EmitDeviceKernels(VersionFor(*call), target_, absl::StrCat("k", codes.size(), "_")));
      source += codes.back().source;
    }
    std::vector<PlacedLaunch> prepare;
    std::vector<PlacedLaunch> run;
    for (const auto& [call, site] : std::views::zip(graph_.calls, sharing_.sites)) {
      const auto place = [&](const Launch& launch, const std::vector<graph::Address>& arguments) {
        PlacedLaunch placed = Place(kernels_[call.kernel], launch);
        for (HoneAddress& address : placed.addresses) {
          if (address.base == HoneAddress::kConstants) address.offset += site.constants;
          if (address.base == HoneAddress::kScratch) address.offset += graph_.arena_bytes;
          if (address.base >= 0) address = ToAbi(arguments[address.base]);
        }
        return placed;
      };
      for (const Launch& launch : codes[site.version].prepare) {
        if (site.prepares) prepare.push_back(place(launch, call.constants));
      }
      for (const Launch& launch : codes[site.version].run)
        run.push_back(place(launch, call.tensors));
    }
    builder_.SetDeviceCode(source, prepare, run);
  }

  const graph::Graph& graph_;
  const absl::Span<const lower::LoopProgram> kernels_;
  const target::Target& target_;
  const Sharing sharing_;
  const lower::LoopProgram whole_;
  ModuleBuilder builder_;
};

}  // namespace

Module EmitModel(const graph::Graph& graph, absl::Span<const lower::LoopProgram> kernels,
                 const target::Target& target, int threads) {
  return ModelEmitter(graph, kernels, target).Run(threads);
}

ModelMemory MemoryOf(const graph::Graph& graph, absl::Span<const lower::LoopProgram> kernels) {
  return Sharing(graph, kernels).memory;
}

}  // namespace hone::emit
