#include "core/onnx/builder.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/ir/sizes.h"
#include "core/ir/work.h"
#include "core/onnx/assemble.h"
#include "core/onnx/refusal.h"
#include "core/onnx/symbols.h"
#include "core/reference/interpreter.h"

namespace hone::onnx {
namespace {

// A larger constant stage is computed faster by the library, once, when it is created.
constexpr int64_t kMaxFoldedElements = 4096;
constexpr double kMaxFoldedWork = 1 << 17;
constexpr int64_t kMaxKnownElements = 1 << 16;
constexpr int kMaxFormulaNodes = 48;

// What the interpreter spends on an element, and on a stage, apart from their expressions.
constexpr double kElementWork = 8;
constexpr double kStageWork = 64;

double WorkOf(const ir::Stage& stage) {
  return kStageWork + Evaluations(stage) * (stage.values[0]->size + kElementWork);
}

void Withdraw(double work, int64_t& budget) {
  Require(work <= budget,
          "the model's shapes take too much work to find: the most is %d operations",
          kMaxShapeWork);
  budget -= static_cast<int64_t>(work);
}

ir::Scalar LoadUnaligned(Type type, std::string_view bytes, int64_t offset) {
  alignas(int64_t) char element[sizeof(int64_t)];
  std::memcpy(element, &bytes[offset * Bytes(type)], Bytes(type));
  return reference::Load(type, element, 0);
}

std::vector<ir::Axis> NamedAxes(const char* prefix, const Shape& extents) {
  std::vector<ir::Axis> axes;
  for (const Size& extent : extents) axes.push_back({absl::StrCat(prefix, axes.size()), extent});
  return axes;
}

void RequireComputed(const ir::Stage& stage) {
  Require(stage.computed(),
          "it needs the values of the input '%s' to know a shape or an axis, and shapes must be "
          "known when a model is compiled",
          stage.name);
}

bool Accepts(Op op, Type type) {
  if (op == Op::kPow || op >= Op::kExp) return IsFloat(type);
  if (op == Op::kMod || (op >= Op::kBitAnd && op <= Op::kShiftRight)) return IsInteger(type);
  if (op >= Op::kAnd && op <= Op::kNot) return type == Type::kBool;
  return op == Op::kEqual || op == Op::kNotEqual || type != Type::kBool;
}

// Operators leave it to this to refuse operands of the wrong types.
void CheckTypes(const Expr& node) {
  if (node->op == Op::kRead || node->op == Op::kCast || node->args.empty()) return;
  const bool chooses = node->op == Op::kSelect;
  const Type type = node[chooses ? 1 : 0]->type;
  const Type other = node->args.back()->type;
  Require(type == other, "its operands have different types, %s and %s", Name(type), Name(other));
  if (chooses) {
    Require(node[0]->type == Type::kBool, "its condition must be bool, not %s",
            Name(node[0]->type));
  } else if (node->op >= Op::kAdd) {
    Require(Accepts(node->op, type), "it does not take operands of type %s", Name(type));
  }
}

}  // namespace

void Builder::Enter(const std::string& origin, std::string_view name) {
  origin_ = origin;
  name_ = Printable(name);
}

int Builder::Append(ir::Stage stage, std::optional<ir::Weight> data) {
  Require(program_.stages.size() < kMaxStages, "the model needs more than %d stages", kMaxStages);
  origins_.push_back(stage.computed() ? origin_ : "");
  data_.push_back(std::move(data));
  varies_.push_back(!program_.dimensions.empty() &&
                    (IsOpen(stage) ||
                     std::ranges::any_of(Producers(stage), [&](int id) { return varies_[id]; })));
  program_.stages.push_back(std::move(stage));
  return static_cast<int>(program_.stages.size()) - 1;
}

Size Builder::Open(const ir::Dimension& dimension) {
  const int id = static_cast<int>(program_.dimensions.size());
  program_.dimensions.push_back(dimension);
  return Size(ir::Open(id, dimension.range.min, dimension.range.max));
}

Value Builder::Input(const std::string& name, Type type, const Shape& shape,
                     std::optional<std::string_view> bytes) {
  std::optional<ir::Weight> data;
  if (bytes && !Count(shape).open()) data = {*bytes};
  return {type, shape, Append({name, ir::Role::kInput, {type}, NamedAxes("d", shape)}, data)};
}

Value Builder::Constant(const Tensor& tensor, std::string_view name) {
  Value value{tensor.type, tensor.shape};
  const std::string_view bytes = tensor.data.bytes;
  if (bytes.empty()) return value;
  if (bytes.starts_with(bytes.substr(Bytes(tensor.type)))) {
    value.literal = Literal(tensor.type, LoadUnaligned(tensor.type, bytes, 0));
    return value;
  }
  ir::Weight data = tensor.data;
  if (tensor.type == Type::kBool && bytes.find_first_not_of("\0\1", 0, 2) != bytes.npos) {
    std::string flags(bytes);
    for (char& flag : flags) flag = static_cast<char>(flag != 0);
    data = Own(std::move(flags));
  }
  value.stage = Append({name.empty() ? name_ : Printable(name),
                        ir::Role::kConstantInput,
                        {tensor.type},
                        NamedAxes("d", tensor.shape)},
                       std::move(data));
  return value;
}

Value Builder::Constant(Type type, const Shape& shape, const std::vector<ir::Scalar>& elements) {
  reference::Tensor tensor{type, {}, std::vector<std::byte>(elements.size() * Bytes(type))};
  for (int64_t n = 0; n < std::ssize(elements); ++n) Store(tensor, n, elements[n]);
  const auto* begin = reinterpret_cast<const char*>(tensor.bytes.data());
  return Constant({type, shape, Own({begin, begin + tensor.bytes.size()})});
}

Expr Builder::Settle(const Expr& expr, const ir::Facts& facts) const {
  Require(expr->size <= ir::kMaxSize && expr->depth <= ir::kMaxDepth,
          "its definition is too large");
  const Expr folded = Rewrite(expr, [](const Expr& node) {
    CheckTypes(node);
    return FoldLiterals(node);
  });
  return Rewrite(facts.Simplify(folded), [&](const Expr& node) {
    if (node->op == Op::kPad && facts.Proves(InRange(program_, node[0]))) return node[0];
    return FoldLiterals(node);
  });
}

Value Builder::Define(ir::Stage stage, const Shape& shape) {
  const Type type = stage.types[0];
  const double work = WorkOf(stage);
  const bool folds = ElementCount(stage) <= kMaxFoldedElements && work <= kMaxFoldedWork &&
                     work <= folding_budget_ && stage.types.size() == 1 &&
                     std::ranges::all_of(Producers(stage), [&](int id) {
                       const ir::Stage& producer = program_.stages[id];
                       return producer.role == ir::Role::kConstantInput &&
                              ElementCount(producer) <= kMaxKnownElements;
                     });
  const int id = Append(std::move(stage));
  if (varies_[id]) {
    const Expr& value = program_.stages[id].values[0];
    const bool is_formula = !program_.stages[id].reduction && value->size <= kMaxFormulaNodes &&
                            !HasRead(value) && !HasCheck(value);
    return {.type = type, .shape = shape, .stage = id, .formula = is_formula ? value : Expr()};
  }
  if (!folds) return {type, shape, id};
  const Tensor tensor{type, shape, Evaluate(id, folding_budget_)};
  program_.stages.pop_back();
  origins_.pop_back();
  data_.pop_back();
  varies_.pop_back();
  return Constant(tensor);
}

Value Builder::Map(Type type, const Shape& shape, Element element) {
  CheckShape(shape);
  if (Count(shape) == 0) return {type, shape};
  ir::Stage stage{name_, ir::Role::kTemporary, {type}, NamedAxes("i", shape)};
  const Expr value = Settle(ConvertTo(type, element(OwnIndices(stage))), FactsOf(stage));
  if (value->op == Op::kConstant) return {type, shape, -1, value};
  stage.values = {value};
  return Define(std::move(stage), shape);
}

Value Builder::Convert(Type type, const Value& x) {
  return x.type == type ? x : Map(type, x.shape, x);
}

Value Builder::Reduce(Op op, Type type, const Shape& shape, const Shape& extents, Term term) {
  type = Computed(type);
  CheckShape(shape);
  const Size terms = Count(extents);
  Require(terms.most() <= kMaxElements, "a reduction has more than %d terms", kMaxElements);
  Require(shape.size() + extents.size() <= kMaxStageIndices, "it has more than %d indices",
          kMaxStageIndices);
  if (Count(shape) == 0) return {type, shape};
  if (terms == 0) return {type, shape, -1, IdentityOf(op, type)};
  if (extents.empty()) return Map(type, shape, [&](const Index& at) { return term(at, {}); });

  const Op combine = type != Type::kBool ? op
                     : op == Op::kMax    ? Op::kOr
                     : op == Op::kMin    ? Op::kAnd
                                         : op;
  const Expr combiner = Make(combine, {Partial(type, 0, 0), Partial(type, 1, 0)});
  CheckTypes(combiner);
  ir::Stage stage{name_, ir::Role::kTemporary, {type}, NamedAxes("i", shape)};
  stage.reduction = {NamedAxes("k", extents), {IdentityOf(op, type)}, {combiner}};
  const Expr value = Settle(
      term(OwnIndices(stage), ir::Variables(stage.rank(), stage.variable_count())), FactsOf(stage));
  Require(value->type == type, "its operands have different types, %s and %s", Name(type),
          Name(value->type));
  if (value->op == Op::kConstant && op != Op::kMul) {
    return Map(type, shape,
               [&](const Index&) { return op == Op::kAdd ? value * Cast(type, terms) : value; });
  }
  stage.values = {value};
  return Define(std::move(stage), shape);
}

Value Builder::Search(bool greatest, const Shape& shape, const Size& extent, Term term) {
  CheckShape(shape);
  if (Count(shape) == 0) return {Type::kI64, shape};
  Require(extent != 0, "it searches an axis that has no elements");
  const int rank = static_cast<int>(shape.size());
  const Index position = {ir::Variable(rank)};
  const Expr value = term(ir::Variables(0, rank), position);
  Require(value->type != Type::kBool, "it does not take operands of type bool");
  ir::Stage stage{name_, ir::Role::kTemporary, {value->type, Type::kI64}, NamedAxes("i", shape)};
  stage.reduction = ir::Search(NamedAxes("k", {extent}), value->type, greatest);
  stage.values = {Settle(value, FactsOf(stage)), position[0]};
  const int id = Append(std::move(stage));
  return Map(Type::kI64, shape, [&](const Index& at) { return Read(Type::kI64, id, at, 1); });
}

Expr Builder::CheckedIndex(const Expr& index, const Size& extent) {
  Require(IsInteger(index->type), "its indices must be integers, not %s", Name(index->type));
  if (IsSize(index) || AsInteger(index))
    return PositionIn(extent, IsSize(index) ? Size(index) : Size(index->bits));
  program_.checks.push_back(
      Spell(absl::StrFormat("an index is out of range in %s: it must be in [%s, %s)", origin_,
                            Text(0 - extent), Text(extent)),
            program_.dimensions));
  const Expr wide = Cast(Type::kI64, index);
  return Checked(IsSigned(index->type) ? Select(Less(wide, 0), wide + extent, wide) : wide, extent,
                 static_cast<int>(program_.checks.size()) - 1);
}

// Interprets the stages between `id` and those whose elements are known.
ir::Weight Builder::Evaluate(int id, int64_t& budget) const {
  std::set<int> needed = {id};
  for (std::vector<int> pending = {id}; !pending.empty();) {
    const int next = pending.back();
    pending.pop_back();
    if (data_[next]) continue;
    const ir::Stage& stage = program_.stages[next];
    RequireComputed(stage);
    Withdraw(WorkOf(stage), budget);
    for (int producer : Producers(stage)) {
      if (needed.insert(producer).second) pending.push_back(producer);
    }
  }

  ir::Program part;
  std::map<int, int> renumbered;
  std::vector<std::vector<int64_t>> shapes;
  std::vector<std::string> aligned;
  std::vector<reference::TensorView> inputs;
  shapes.reserve(needed.size());
  aligned.reserve(needed.size());
  for (int old : needed) {
    const int position = renumbered[old] = static_cast<int>(part.stages.size());
    ir::Stage& stage = part.stages.emplace_back(program_.stages[old]);
    if (data_[old]) {
      stage = {stage.name, ir::Role::kInput, stage.types, stage.axes};
      std::string_view bytes = data_[old]->bytes;
      if (reinterpret_cast<uintptr_t>(bytes.data()) % Bytes(stage.types[0]) != 0)
        bytes = aligned.emplace_back(bytes);
      const void* elements = bytes.data();
      inputs.push_back({stage.types[0], shapes.emplace_back(ir::Shape(stage)), elements});
    }
    if (old == id) stage.role = ir::Role::kOutput;
    if (stage.role != ir::Role::kTemporary) part.parameters.push_back(position);
    Renumber(
        stage, [&](int producer) { return renumbered.at(producer); }, program_.checks, part.checks);
  }
  const auto outputs = reference::Interpret(part, inputs);
  if (!outputs.ok()) RefuseWith(std::string(outputs.status().message()));
  const std::vector<std::byte>& bytes = outputs->front().bytes;
  return Own({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

void Builder::Spend(int64_t work) { Withdraw(static_cast<double>(work), shape_budget_); }

int64_t Builder::SpendOnElements(const Value& value) {
  const int64_t count = value.size().Fixed("count of axes or extents");
  Require(count <= kMaxShapeElements, "it takes a shape or axes from %d elements; the most is %d",
          count, kMaxShapeElements);
  Spend(count);
  return count;
}

ir::Scalar Builder::ElementOf(int id, int64_t offset) {
  if (!data_[id]) data_[id] = Evaluate(id, shape_budget_);
  return LoadUnaligned(program_.stages[id].types[0], data_[id]->bytes, offset);
}

std::vector<Expr> Builder::Symbols(const Value& value) {
  const auto known = [&](const Expr& read) {
    const ir::Stage& stage = program_.stages[read->id];
    if (varies_[read->id]) {
      RequireComputed(stage);
      return Expr();
    }
    const Expr offset = ir::Facts().Simplify(Offset(read->args, AsShape(ir::Shape(stage))));
    if (HasCheck(offset) && !HasDimension(offset)) Refuse("an index for a shape is out of range");
    if (!AsInteger(offset)) RefuseOpen(offset, "position");
    Require(offset->bits >= 0 && offset->bits < ElementCount(stage),
            "an index for a shape is out of range");
    return Literal(read->type, ElementOf(read->id, offset->bits));
  };
  std::vector<Expr> symbols(SpendOnElements(value), value.literal);
  for (int64_t n = 0; value.stage >= 0 && n < std::ssize(symbols); ++n) {
    symbols[n] = varies_[value.stage]
                     ? Unfold(program_, Read(value.type, value.stage, IndexAt(n, value.shape)),
                              known, [&](int64_t work) { Spend(work); })
                     : Literal(value.type, ElementOf(value.stage, n));
  }
  return symbols;
}

std::vector<ir::Scalar> Builder::Elements(const Value& value) {
  std::vector<ir::Scalar> elements;
  if (value.stage >= 0 && varies_[value.stage]) {
    for (const Expr& symbol : Symbols(value)) {
      if (symbol->op != Op::kConstant) RefuseOpen(symbol, "number");
      elements.push_back(symbol->bits);
    }
    return elements;
  }
  elements.resize(SpendOnElements(value), value.literal.defined() ? value.literal->bits : 0);
  for (int64_t n = 0; value.stage >= 0 && n < std::ssize(elements); ++n)
    elements[n] = ElementOf(value.stage, n);
  return elements;
}

std::optional<std::vector<ir::Scalar>> Builder::KnownElements(const Value& value) {
  if (value.size().open()) return std::nullopt;
  const int64_t count = value.size().most();
  if (count > std::min(kMaxKnownElements, folding_budget_)) return std::nullopt;
  if (value.stage >= 0 && program_.stages[value.stage].role != ir::Role::kConstantInput)
    return std::nullopt;
  folding_budget_ -= count;
  shape_budget_ += count;  // No shape needs these.
  return Elements(value);
}

ir::Model Builder::Finish(const std::vector<NamedValue>& outputs) && {
  std::vector<int> ids;
  for (const auto& [name, value] : outputs) {
    int id = value.stage;
    if (id < 0 || program_.stages[id].role != ir::Role::kTemporary) {
      Enter(absl::StrCat(Printable(name), " (output)"), name);
      ir::Stage copy{name, ir::Role::kOutput, {value.type}, NamedAxes("i", value.shape)};
      copy.values = {Settle(ConvertTo(value.type, value(OwnIndices(copy))), FactsOf(copy))};
      id = Append(std::move(copy));
    }
    program_.stages[id].name = name;
    program_.stages[id].role = ir::Role::kOutput;
    ids.push_back(id);
  }
  ir::Model draft{.program = std::move(program_), .origins = std::move(origins_)};
  for (int id = 0; id < std::ssize(data_); ++id) {
    if (draft.program.stages[id].role == ir::Role::kConstantInput)
      draft.weights[id] = std::move(*data_[id]);
  }
  return Assemble(std::move(draft), ids);
}

}  // namespace hone::onnx
