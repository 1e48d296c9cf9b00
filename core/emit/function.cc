#include "core/emit/function.h"

#include <cstddef>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "core/emit/memory.h"
#include "core/runtime/abi.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/MDBuilder.h"

namespace hone::emit {
namespace {

using ir::Expr;
using ir::Op;
using llvm::Value;
using lower::Scope;
using lower::Statement;

constexpr uint64_t kBufferAlignment = 64;

std::string FeatureNames(target::Isa isa, uint32_t features) {
  std::vector<std::string> names;
  if ((features & target::kVnni) != 0)
    names.emplace_back(isa == target::Isa::kAvx512 ? "+avx512vnni" : "+avxvnni");
  if ((features & target::kDot) != 0) names.emplace_back("+dotprod");
  if ((features & target::kMixedDot) != 0) names.emplace_back("+i8mm");
  return absl::StrJoin(names, ",");
}

// Emits one function, whose first argument is a pointer and whose others are i64s.
class FunctionEmitter {
 public:
  FunctionEmitter(llvm::Module& module, const lower::LoopProgram& program,
                  const target::Target& target, const llvm::Twine& name, int arguments)
      : module_(module),
        context_(module.getContext()),
        program_(program),
        target_(target),
        entry_(context_),
        b_(context_) {
    std::vector<llvm::Type*> types(arguments, b_.getInt64Ty());
    types[0] = b_.getPtrTy();
    function_ = llvm::Function::Create(llvm::FunctionType::get(b_.getVoidTy(), types, false),
                                       llvm::GlobalValue::InternalLinkage, name, module);
    function_->setDoesNotThrow();
    function_->addFnAttr("target-cpu", target.cpu);
    function_->addFnAttr("tune-cpu", target.tune);
    if (program.features != 0)
      function_->addFnAttr("target-features", FeatureNames(target.isa, program.features));
    if (target.isa == target::Isa::kAvx512) function_->addFnAttr("prefer-vector-width", "512");
    entry_.SetInsertPoint(NewBlock());
    b_.SetInsertPoint(NewBlock());
    entry_.SetInsertPoint(entry_.CreateBr(b_.GetInsertBlock()));
    call_ = function_->getArg(0);
  }

  llvm::Function* Sequence(const std::vector<lower::Block>& blocks) {
    for (const lower::Block& block : blocks) {
      b_.CreateCall(FunctionEmitter(module_, program_, target_, function_->getName() + ".stage", 1)
                        .Finish(block),
                    {call_});
    }
    return Finish({});
  }

 private:
  llvm::Function* Finish(const lower::Block& block) {
    Emit(block);
    if (streams_) EmitStreamingFence(b_, target_.isa);
    b_.CreateRetVoid();
    return function_;
  }

  llvm::BasicBlock* NewBlock() { return llvm::BasicBlock::Create(context_, "", function_); }

  void Emit(const lower::Block& block) {
    for (const Statement& statement : block) {
      values_.clear();
      switch (statement.kind) {
        case Statement::Kind::kFor:
          statement.loop == schedule::LoopKind::kParallel ? Fork(statement) : Loop(statement);
          break;
        case Statement::Kind::kIf:
          Branch(statement);
          break;
        case Statement::Kind::kStore:
          Store(statement);
          break;
        case Statement::Kind::kPrefetch:
        case Statement::Kind::kPreload:
          b_.CreateIntrinsic(
              llvm::Intrinsic::prefetch, {b_.getPtrTy()},
              {Address(statement.id, statement.index), b_.getInt32(0),
               b_.getInt32(statement.kind == Statement::Kind::kPrefetch ? 3 : 2), b_.getInt32(1)});
          break;
        default:
          llvm_unreachable("a GPU's statement");
      }
    }
  }

  void Loop(const Statement& loop) {
    Value* extent = ValueOf(loop.value);
    llvm::BasicBlock* before = b_.GetInsertBlock();
    llvm::BasicBlock* head = NewBlock();
    llvm::BasicBlock* after = NewBlock();
    if (ir::AsInteger(loop.value) > 0) {
      b_.CreateBr(head);
    } else {
      b_.CreateCondBr(b_.CreateICmpSGT(extent, b_.getInt64(0)), head, after);
    }
    b_.SetInsertPoint(head);
    llvm::PHINode* counter = b_.CreatePHI(b_.getInt64Ty(), 2);
    counter->addIncoming(b_.getInt64(0), before);
    variables_.emplace_back(loop.id, counter);
    Emit(loop.body);
    variables_.pop_back();
    Value* next = b_.CreateAdd(counter, b_.getInt64(1), "", true, true);
    counter->addIncoming(next, b_.GetInsertBlock());
    b_.CreateCondBr(b_.CreateICmpNE(next, extent), head, after);
    b_.SetInsertPoint(after);
  }

  // The body becomes a task. Its closure holds the call, then the variables of the loops around.
  void Fork(const Statement& loop) {
    FunctionEmitter task(module_, program_, target_, function_->getName() + ".task", 3);
    Value* closure =
        entry_.CreateAlloca(llvm::ArrayType::get(b_.getInt64Ty(), variables_.size() + 1));
    int slot = 0;
    const auto pass = [&](Value* value) {
      b_.CreateStore(value, b_.CreateConstGEP1_64(b_.getInt64Ty(), closure, slot));
      return task.Field(task.function_->getArg(0), 8 * slot++, value->getType());
    };
    task.call_ = pass(call_);
    for (const auto& [id, value] : variables_) task.variables_.emplace_back(id, pass(value));
    task.variables_.emplace_back(loop.id, task.function_->getArg(1));
    task.Finish(loop.body);
    if (streams_) EmitStreamingFence(b_, target_.isa);
    llvm::Type* pointer = b_.getPtrTy();
    const llvm::FunctionCallee fork = module_.getOrInsertFunction(
        "hone_parallel_for", b_.getVoidTy(), pointer, pointer, pointer, b_.getInt64Ty());
    Value* count =
        b_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, ValueOf(loop.value), b_.getInt64(0));
    b_.CreateCall(
        fork, {Field(call_, offsetof(HoneCall, pool), pointer), task.function_, closure, count});
  }

  void Branch(const Statement& test) {
    Value* condition = b_.CreateFreeze(ValueOf(test.value));
    llvm::BasicBlock* yes = NewBlock();
    llvm::BasicBlock* no = NewBlock();
    llvm::BasicBlock* after = NewBlock();
    b_.CreateCondBr(condition, yes, no);
    for (const auto& [start, block] : {std::pair(yes, &test.body), {no, &test.otherwise}}) {
      b_.SetInsertPoint(start);
      Emit(*block);
      b_.CreateBr(after);
    }
    b_.SetInsertPoint(after);
  }

  void Store(const Statement& store) {
    const lower::Buffer& buffer = program_.buffers[store.id];
    Value* value = ValueOf(store.value);
    if (buffer.scope == Scope::kRegister) {
      llvm::AllocaInst* slot = Register(store.id, store.index);
      if (!ir::IsTrue(store.mask)) {
        Value* mask = ValueOf(store.mask);
        value = b_.CreateSelect(mask, value, b_.CreateLoad(value->getType(), slot));
      }
      b_.CreateStore(value, slot);
      return;
    }
    const Access access = AccessOf(store.id, buffer.type, store.index, store.mask);
    value = b_.CreateZExtOrBitCast(value, value->getType()->getWithNewType(access.element));
    streams_ |= buffer.streamed;
    (buffer.streamed ? EmitStreamingStore : EmitStore)(b_, target_.isa, access, value);
  }

  Value* Load(const Expr& load) {
    if (program_.buffers[load->id].scope == Scope::kRegister) {
      llvm::AllocaInst* slot = Register(load->id, load[0]);
      Value* value = b_.CreateLoad(slot->getAllocatedType(), slot);
      if (load->lanes == program_.buffers[load->id].lanes) return value;
      return load->lanes == 1
                 ? b_.CreateExtractElement(value, uint64_t{0})
                 : b_.CreateShuffleVector(value, llvm::createSequentialMask(0, load->lanes, 0));
    }
    Value* value = LoadFromMemory(load);
    return load->type == ir::Type::kBool ? b_.CreateIsNotNull(value) : value;
  }

  // Where no instruction masks such a load, a condition that all lanes share becomes a branch.
  Value* LoadFromMemory(const Expr& load) {
    const Expr& index = load[0];
    const bool has_tail = load[1]->op == Op::kAnd;
    const Expr& shared = has_tail ? load[1][0] : load[1];
    const bool branches =
        index->op == Op::kRamp && shared->op == Op::kBroadcast &&
        !(ir::IsTrue(index[1]) && target::HasMaskedLoads(target_.isa, ir::Bytes(load->type)));
    const Access access = AccessOf(load->id, load->type, index,
                                   !branches  ? load[1]
                                   : has_tail ? load[1][1]
                                              : ir::Boolean(true));
    if (!branches) return EmitLoad(b_, target_.isa, access);
    Value* zeros =
        llvm::Constant::getNullValue(llvm::FixedVectorType::get(access.element, access.lanes));
    return Unless(b_, ValueOf(shared[0]), zeros, [&] { return EmitLoad(b_, target_.isa, access); });
  }

  Value* Check(const Expr& checked) {
    Value* index = b_.CreateFreeze(ValueOf(checked[0]));
    Value* outside = b_.CreateICmpUGE(index, ValueOf(checked[1]));
    Rarely(b_, AnyLane(b_, b_.CreateAnd(outside, ValueOf(checked[2]))), [&] {
      Value* report =
          b_.CreateConstGEP1_64(b_.getInt8Ty(), call_, offsetof(HoneCall, failed_check));
      b_.CreateStore(b_.getInt32(checked->id + 1), report)
          ->setAtomic(llvm::AtomicOrdering::Monotonic);
    });
    return b_.CreateSelect(outside, llvm::Constant::getNullValue(index->getType()), index);
  }

  Value* ValueOf(const Expr& expr) {
    if (expr->op == Op::kVariable)
      return std::ranges::find(variables_, expr->id, &std::pair<int, Value*>::first)->second;
    if (expr->op == Op::kDimension) return Size(expr->id);
    if (const auto known = values_.find(expr); known != values_.end()) return known->second;
    Value* value = nullptr;
    if (expr->op == Op::kLoad) {
      value = Load(expr);
    } else if (expr->op == Op::kChecked) {
      value = Check(expr);
    } else {
      llvm::SmallVector<Value*, 3> args;
      for (const Expr& arg : expr->args) args.push_back(ValueOf(arg));
      value = EmitOperation(b_, target_.isa, expr, args);
    }
    values_.emplace(expr, value);
    return value;
  }

  Value* Size(int dimension) {
    Value*& size = sizes_[dimension];
    if (size == nullptr) {
      size = Field(Field(call_, offsetof(HoneCall, sizes), b_.getPtrTy()), int64_t{8} * dimension,
                   b_.getInt64Ty());
    }
    return size;
  }

  llvm::Type* ElementOf(int buffer) const {
    const ir::Type type = program_.buffers[buffer].type;
    return TypeOf(context_, type == ir::Type::kBool ? ir::Type::kU8 : type);
  }

  // The constant part is added last, where it becomes the instruction's displacement.
  Value* Address(int buffer, const Expr& index) {
    const bool displaced = index->op == Op::kAdd && ir::AsInteger(index[1]);
    if (!displaced) return b_.CreateGEP(ElementOf(buffer), Base(buffer), ValueOf(index));
    return b_.CreateConstGEP1_64(ElementOf(buffer), Address(buffer, index[0]), index[1]->bits);
  }

  // `type` may span several of the buffer's elements.
  Access AccessOf(int buffer, ir::Type type, const Expr& index, const Expr& mask) {
    llvm::MDBuilder metadata(context_);
    llvm::MDNode* kind = metadata.createTBAAScalarTypeNode(std::to_string(buffer),
                                                           metadata.createTBAARoot("buffers"));
    const bool even = index->op == Op::kRamp;
    const int bytes = ir::Bytes(program_.buffers[buffer].type);
    const int span = ir::Bytes(type) / bytes;
    const std::optional<int64_t> stride = even ? ir::AsInteger(index[1]) : std::nullopt;
    return {span == 1 ? ElementOf(buffer) : TypeOf(context_, type),
            llvm::Align(bytes),
            metadata.createTBAAStructTagNode(kind, kind, 0),
            index->lanes,
            Address(buffer, even ? index[0] : index),
            stride ? std::optional(*stride / span) : std::nullopt,
            even && !stride ? b_.CreateMul(ValueOf(index[1]), b_.getInt64(bytes)) : nullptr,
            ValueOf(mask)};
  }

  llvm::AllocaInst* Register(int id, const Expr& index) {
    llvm::AllocaInst*& slot = registers_[{id, index->bits}];
    const lower::Buffer& buffer = program_.buffers[id];
    if (slot == nullptr) slot = entry_.CreateAlloca(TypeOf(context_, buffer.type, buffer.lanes));
    return slot;
  }

  Value* Field(Value* record, int64_t offset, llvm::Type* type) {
    return entry_.CreateLoad(type, entry_.CreateConstGEP1_64(b_.getInt8Ty(), record, offset));
  }

  Value* Base(int id) {
    Value*& base = bases_[id];
    if (base == nullptr) base = Locate(id);
    return base;
  }

  Value* Locate(int id) {
    const lower::Buffer& buffer = program_.buffers[id];
    const auto within = [&](size_t field) {
      return entry_.CreateConstGEP1_64(b_.getInt8Ty(), Field(call_, field, b_.getPtrTy()),
                                       buffer.offset);
    };
    switch (buffer.scope) {
      case Scope::kArgument:
        return Field(Field(call_, offsetof(HoneCall, tensors), b_.getPtrTy()), 8 * buffer.offset,
                     b_.getPtrTy());
      case Scope::kTable:
        return Table(id);
      case Scope::kConstant:
        return within(offsetof(HoneCall, constants));
      case Scope::kShared:
        return within(offsetof(HoneCall, scratch));
      case Scope::kThread: {
        // A parallel loop of one iteration runs on the caller, which is thread 0.
        Value* thread = function_->arg_size() == 1 ? entry_.getInt64(0)
                                                   : static_cast<Value*>(function_->getArg(2));
        Value* part = entry_.CreateMul(thread, b_.getInt64(program_.thread_scratch_bytes));
        return entry_.CreateGEP(b_.getInt8Ty(), within(offsetof(HoneCall, thread_scratch)), part);
      }
      default: {
        llvm::AllocaInst* local =
            entry_.CreateAlloca(llvm::ArrayType::get(ElementOf(id), buffer.elements()));
        local->setAlignment(llvm::Align(kBufferAlignment));
        return local;
      }
    }
  }

  Value* Table(int id) {
    const lower::Buffer& buffer = program_.buffers[id];
    auto* type = llvm::ArrayType::get(ElementOf(id), buffer.table.size());
    const std::string name = "table" + std::to_string(id);
    return module_.getOrInsertGlobal(name, type, [&] {
      std::vector<llvm::Constant*> elements;
      elements.reserve(buffer.table.size());
      for (const Expr& element : buffer.table) {
        elements.push_back(llvm::cast<llvm::Constant>(
            b_.CreateZExtOrBitCast(ConstantOf(context_, element), ElementOf(id))));
      }
      return new llvm::GlobalVariable(module_, type, true, llvm::GlobalValue::PrivateLinkage,
                                      llvm::ConstantArray::get(type, elements), name);
    });
  }

  llvm::Module& module_;
  llvm::LLVMContext& context_;
  const lower::LoopProgram& program_;
  const target::Target& target_;
  Builder entry_;  // For what is worked out once, on entry.
  Builder b_;
  llvm::Function* function_;
  Value* call_;
  bool streams_ = false;  // Whether the function has a streaming store, so far.
  std::vector<std::pair<int, Value*>> variables_;  // Of the open loops.
  absl::flat_hash_map<int, Value*> bases_;
  absl::flat_hash_map<int, Value*> sizes_;
  absl::flat_hash_map<std::pair<int, int64_t>, llvm::AllocaInst*> registers_;
  absl::flat_hash_map<Expr, Value*> values_;  // Within one statement.
};

}  // namespace

llvm::Function* EmitFunction(llvm::Module& module, const lower::LoopProgram& program,
                             const target::Target& target, const std::vector<lower::Block>& blocks,
                             const char* name) {
  return FunctionEmitter(module, program, target, name, 1).Sequence(blocks);
}

}  // namespace hone::emit
