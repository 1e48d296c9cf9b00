#include "core/ir/validate.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "core/ir/sizes.h"
#include "core/ir/work.h"

namespace hone::ir {
namespace {

// Passes keep a set of a stage's variables in one word.
constexpr int kMostStageVariables = 31;
constexpr int64_t kMostTensorBytes = int64_t{1} << 47;
constexpr int64_t kMostProgramNodes = 1 << 22;

bool IsKnown(Type type) { return type <= Type::kF64; }

// The operands of an operation that takes nothing but values; 0 for any other.
int ValueArity(Op op) {
  if (op >= Op::kAdd && op <= Op::kOr) return 2;
  return op >= Op::kNot && op <= Op::kCos ? 1 : 0;
}

bool Takes(Op op, Type type) {
  if (IsHalf(type)) return false;
  if (op >= Op::kAnd && op <= Op::kNot) return type == Type::kBool;
  if (op == Op::kPow || op >= Op::kExp) return IsFloat(type);
  if (op == Op::kMod || op == Op::kShiftLeft || op == Op::kShiftRight) return IsInteger(type);
  return op < Op::kBitAnd || op > Op::kBitXor || !IsFloat(type);
}

class StageValidator {
 public:
  StageValidator(const Program& program, int id, int64_t& nodes)
      : program_(program), id_(id), stage_(program.stages[id]), nodes_(nodes) {}

  // Null if there is none.
  const char* Fault() {
    const size_t components = stage_.types.size();
    if (stage_.role > Role::kOutput) return "its role is unknown";
    if (components == 0 || (components > 1 && stage_.role != Role::kTemporary) ||
        !std::ranges::all_of(stage_.types, IsKnown))
      return "its types are wrong";
    if (stage_.variable_count() > kMostStageVariables) return "it has too many indices";
    if (!HasShape()) return "an extent is wrong";
    if (stage_.computed() ? !AreTyped(stage_.values, {stage_.variable_count(), /*reads=*/true})
                          : !stage_.values.empty() || stage_.reduction)
      return "a value is wrong";
    if (stage_.reduction && !HasReducer()) return "its reduction is wrong";
    const auto is_entry = [&](const Expr& entry) {
      return entry->op == Op::kConstant && Is(stage_.types[0], entry, {});
    };
    if (stage_.table.size() != (stage_.role == Role::kTable ? ElementCount(stage_) : 0) ||
        !std::ranges::all_of(stage_.table, is_entry))
      return "its table is wrong";
    return nullptr;
  }

 private:
  // What an expression may use.
  struct Reach {
    int variables = 0;
    bool reads = false;
    bool partials = false;
  };

  bool HasShape() {
    for (int n = 0; n < stage_.variable_count(); ++n) {
      const bool own = n < stage_.rank();
      if (!Is(Type::kI64, stage_.axis(n).extent, {n, /*reads=*/!own})) return false;
      const Expr& extent = stage_.axis(n).extent;
      const bool is_fixed = stage_.role == Role::kConstantInput || stage_.role == Role::kTable;
      if (own && (!IsPositiveSize(extent) || (is_fixed && !AsInteger(extent)))) return false;
    }
    return ByteCount(stage_) <= kMostTensorBytes;
  }

  bool HasReducer() {
    const Reduction& reduction = *stage_.reduction;
    return AreTyped(reduction.identity, {}) &&
           std::ranges::all_of(reduction.identity,
                               [](const Expr& each) { return each->op == Op::kConstant; }) &&
           AreTyped(reduction.combiner, {.partials = true});
  }

  // One for each component.
  bool AreTyped(const std::vector<Expr>& exprs, Reach reach) {
    return std::ranges::equal(stage_.types, exprs,
                              [&](Type type, const Expr& expr) { return Is(type, expr, reach); });
  }

  bool Is(Type type, const Expr& expr, Reach reach) {
    return expr.defined() && expr->type == type && expr->depth <= kMaxDepth &&
           expr->size <= kMaxSize && (nodes_ += expr->size) <= kMostProgramNodes &&
           !Contains(expr, [&](const Expr& node) { return !IsSound(*node, reach); });
  }

  bool IsSound(const Node& node, Reach reach) const {
    const auto has = [&](std::initializer_list<Type> types) {
      return std::ranges::equal(node.args, types, {}, [](const Expr& arg) { return arg->type; });
    };
    const Type type = node.type;
    if (!IsKnown(type) || node.lanes != 1) return false;
    switch (node.op) {
      case Op::kConstant:
        return has({}) &&
               (IsFloat(type) || (type == Type::kBool ? (node.bits & 1) == node.bits
                                                      : Wrap(type, node.bits) == node.bits));
      case Op::kVariable:
        return has({}) && type == Type::kI64 && node.id >= 0 && node.id < reach.variables;
      case Op::kDimension:
        return has({}) && type == Type::kI64 && node.id >= 0 &&
               node.id < program_.dimensions.size() && node.component < node.bits &&
               program_.dimensions[node.id].range == Interval{node.component, node.bits};
      case Op::kPartial:
        return has({}) && reach.partials && (node.id == 0 || node.id == 1) && Gives(stage_, node);
      case Op::kRead:
        return reach.reads && node.id >= 0 && node.id < id_ &&
               Gives(program_.stages[node.id], node) &&
               node.args.size() == program_.stages[node.id].rank() &&
               std::ranges::all_of(
                   node.args, [](const Expr& index) { return index->type == Type::kI64; });
      case Op::kPad:
        return has({type, type}) && node.args[0]->op == Op::kRead;
      case Op::kChecked:
        return has({Type::kI64, Type::kI64}) && type == Type::kI64 && reach.reads && node.id >= 0 &&
               node.id < program_.checks.size();
      case Op::kSelect:
        return has({Type::kBool, type, type});
      case Op::kCast:
        return node.args.size() == 1 &&
               (IsHalf(type) ? has({Type::kF32})
                             : !IsHalf(node.args[0]->type) || type == Type::kF32);
      default:
        break;
    }
    if (node.args.empty() || node.args.size() != ValueArity(node.op)) return false;
    const Type operand = node.args[0]->type;
    const bool compares = node.op >= Op::kEqual && node.op <= Op::kLessEqual;
    return node.args.back()->type == operand && type == (compares ? Type::kBool : operand) &&
           Takes(node.op, operand);
  }

  static bool Gives(const Stage& stage, const Node& node) {
    return node.component >= 0 && node.component < stage.types.size() &&
           stage.types[node.component] == node.type;
  }

  const Program& program_;
  const int id_;
  const Stage& stage_;
  int64_t& nodes_;
};

// Each input and each output once, the outputs last.
bool HasSignature(const Program& program) {
  const auto is_parameter = [](const Stage& stage) {
    return stage.role != Role::kTable && stage.role != Role::kTemporary;
  };
  const auto is_output = [&](int id) { return program.stages[id].role == Role::kOutput; };
  const std::vector<int>& ids = program.parameters;
  return std::ranges::all_of(ids,
                             [&](int id) {
                               return id >= 0 && id < program.stages.size() &&
                                      is_parameter(program.stages[id]);
                             }) &&
         std::set(ids.begin(), ids.end()).size() == ids.size() &&
         std::ranges::count_if(program.stages, is_parameter) == ids.size() && !ids.empty() &&
         is_output(ids.back()) && std::ranges::is_sorted(ids, {}, is_output);
}

}  // namespace

absl::Status Validate(const Program& program) {
  const auto is_range = [](Interval range) {
    return range.min <= range.max && range.within(0, kLargestOpenSize);
  };
  if (program.dimensions.size() > kMostOpenDimensions ||
      !std::ranges::all_of(program.dimensions, is_range, &Dimension::range))
    return absl::InvalidArgumentError("the program's open dimensions are wrong");
  int64_t nodes = 0;
  std::set<std::string_view> names;
  for (int id = 0; id < program.stages.size(); ++id) {
    const char* fault = names.insert(program.stages[id].name).second
                            ? StageValidator(program, id, nodes).Fault()
                            : "another has its name";
    if (fault != nullptr)
      return absl::InvalidArgumentError(absl::StrCat("stage ", id, " of the program: ", fault));
  }
  if (!HasSignature(program))
    return absl::InvalidArgumentError("the program's parameters are not its inputs and outputs");
  if (Unreadable(program).empty()) return absl::OkStatus();
  return absl::InvalidArgumentError("no shape gives one of the program's open dimensions");
}

}  // namespace hone::ir
