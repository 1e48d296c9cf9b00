// Operators whose indices are data.
#include "core/onnx/operators.h"
#include "core/onnx/symbols.h"

namespace hone::onnx {
namespace {

// Element `at` of `indices`, as a position in [0, extent). Constant indices are checked now.
Expr PositionFrom(const Call& call, const Value& indices, const Index& at, const Size& extent) {
  auto known = IsInteger(indices.type) ? call.build.KnownElements(indices) : std::nullopt;
  if (indices.formula.defined()) {
    // Positions that count up, such as a sequence's, are known to fit at every size or not.
    Index last;
    for (const Size& each : indices.shape) last.emplace_back(each - 1);
    if (const auto index = AsSize(ir::Facts().Simplify(indices(last)))) PositionIn(extent, *index);
  }
  if (!known || indices.literal.defined()) return call.build.CheckedIndex(indices(at), extent);
  std::vector<int64_t>& positions = *known;
  for (int64_t& index : positions) {
    const Size position = PositionIn(extent, index);
    if (position.open()) return call.build.CheckedIndex(indices(at), extent);
    index = position.most();
  }
  if (const auto position = Progression(positions, indices.shape, at)) return *position;
  // The clamp changes nothing, but lets the prover see the range.
  return Clamp(call.build.Constant(Type::kI64, indices.shape, positions)(at), 0, extent - 1);
}

Results Gather(const Call& call) {
  const Value& x = call[0];
  const Value& indices = call[1];
  const int axis = Position(call.Integer("axis", 0), x.rank());
  const int end = axis + indices.rank();
  const Shape shape = Join(Join(Part(x.shape, 0, axis), indices.shape), From(x.shape, axis + 1));
  return {call.build.Map(x.type, shape, [&](const Index& i) {
    const Expr position = PositionFrom(call, indices, Part(i, axis, end), x.shape[axis]);
    return x(Chain(Chain(Part(i, 0, axis), {position}), From(i, end)));
  })};
}

// The axis along which the indices of GatherElements or ScatterElements point.
int ElementsAxis(const Call& call) {
  const Value& x = call[0];
  const Value& indices = call[1];
  const int axis = Position(call.Integer("axis", 0), x.rank());
  bool fits = indices.rank() == x.rank();
  for (int n = 0; fits && n < x.rank(); ++n)
    fits = n == axis || AtMost(indices.shape[n], x.shape[n]);
  if (!fits) Refuse("indices of shape %s do not fit %s", Text(indices.shape), Text(x.shape));
  return axis;
}

Results GatherElements(const Call& call) {
  const Value& x = call[0];
  const int axis = ElementsAxis(call);
  return {call.build.Map(x.type, call[1].shape, [&](const Index& i) {
    return x(With(i, axis, PositionFrom(call, call[1], i, x.shape[axis])));
  })};
}

Results GatherNd(const Call& call) {
  const Value& x = call[0];
  const Value& indices = call.Ranked(1, 1);
  const int listed = indices.rank() - 1;
  const int64_t given = call.Integer("batch_dims", 0);
  const int64_t length = indices.shape.back().Fixed("indices' last extent");
  Require(given >= 0 && given <= listed && length <= x.rank() - given,
          "its indices or batch_dims do not fit its data");
  const int batch = static_cast<int>(given);
  const int depth = static_cast<int>(length);
  if (Part(x.shape, 0, batch) != Part(indices.shape, 0, batch))
    Refuse("its batch axes differ, in %s and %s", Text(x.shape), Text(indices.shape));
  const Shape shape = Join(Part(indices.shape, 0, listed), From(x.shape, batch + depth));
  return {call.build.Map(x.type, shape, [&](const Index& i) {
    Index source = Part(i, 0, batch);
    for (int n = 0; n < depth; ++n) {
      const Expr index = indices(Chain(Part(i, 0, listed), {n}));
      source.push_back(call.build.CheckedIndex(index, x.shape[batch + n]));
    }
    return x(Chain(source, From(i, listed)));
  })};
}

// The IR has only gathers, so each element searches the updates. `hits` and `update` take an index
// of the data and one of `extents`. Of several updates to one element, the last stays.
Results Scatter(const Call& call, const Shape& targets, const Shape& extents, Term hits,
                Term update) {
  const Value& x = call[0];
  Builder& build = call.build;
  if (call[2].size() == 0) return {x};
  const std::string_view mode = call.Choice("reduction", {"none", "add", "mul", "max", "min"});
  if (mode == "none") {
    const Value last = build.Reduce(
        Op::kMax, Type::kI64, targets, extents,
        [&](const Index& i, const Index& k) { return Select(hits(i, k), Offset(k, extents), -1); });
    return {build.Map(x.type, x.shape, [&](const Index& i) {
      const Expr chosen = last(Part(i, 0, last.rank()));
      const Index k = IndexAt(Clamp(chosen, 0, Count(extents) - 1), extents);
      return Select(Less(chosen, 0), x(i), update(i, k));
    })};
  }
  const Op op = mode == "add"   ? Op::kAdd
                : mode == "mul" ? Op::kMul
                : mode == "max" ? Op::kMax
                                : Op::kMin;
  const Value all = build.Reduce(op, x.type, x.shape, extents, [&](const Index& i, const Index& k) {
    return Select(hits(i, k), update(i, k), IdentityOf(op, Computed(x.type)));
  });
  return {build.Map(x.type, x.shape, [&](const Index& i) { return Make(op, {x(i), all(i)}); })};
}

Results ScatterElements(const Call& call) {
  const Value& x = call[0];
  const int axis = ElementsAxis(call);
  const Value& updates = call.Shaped(2, call[1].shape);
  const Value positions = call.build.Map(Type::kI64, updates.shape, [&](const Index& i) {
    return PositionFrom(call, call[1], i, x.shape[axis]);
  });
  return Scatter(
      call, x.shape, {updates.shape[axis]},
      [&](const Index& i, const Index& k) {
        return Equal(positions.Padded(With(i, axis, k[0]), -1), i[axis]);
      },
      [&](const Index& i, const Index& k) {
        return updates.Padded(With(i, axis, k[0]), Zero(Computed(updates.type)));
      });
}

Results ScatterNd(const Call& call) {
  const Value& x = call[0];
  const Value& indices = call.Ranked(1, 1);
  const int64_t length = indices.shape.back().Fixed("indices' last extent");
  Require(length <= x.rank(), "its indices do not fit its data");
  const int depth = static_cast<int>(length);
  const Shape listed = Part(indices.shape, 0, indices.rank() - 1);
  const Shape targets = Part(x.shape, 0, depth);
  const Value& updates = call.Shaped(2, Join(listed, From(x.shape, depth)));
  const Value offsets = call.build.Map(Type::kI64, listed, [&](const Index& k) {
    Index target;
    for (int n = 0; n < depth; ++n)
      target.push_back(call.build.CheckedIndex(indices(Chain(k, {n})), targets[n]));
    return Offset(target, targets);
  });
  return Scatter(
      call, targets, listed,
      [&](const Index& i, const Index& k) { return Equal(offsets(k), Offset(i, targets)); },
      [&](const Index& i, const Index& k) { return updates(Chain(k, From(i, depth))); });
}

Results OneHot(const Call& call) {
  const Value& indices = call[0];
  const Value& values = call.Shaped(2, {2});
  Require(call[1].size() == 1, "its depth must have one element");
  const Size depth = SizeOfSymbol(FoldLiterals(Cast(Type::kI64, call.build.Symbols(call[1])[0])));
  const int axis = Position(call.Integer("axis", -1), indices.rank() + 1);
  const Shape shape = Join(Join(Part(indices.shape, 0, axis), {depth}), From(indices.shape, axis));
  return {call.build.Map(values.type, shape, [&](const Index& i) {
    const Expr index = Cast(Type::kI64, indices(Chain(Part(i, 0, axis), From(i, axis + 1))));
    const Expr hot = Or(Equal(index, i[axis]), Equal(index, i[axis] - depth));
    return Select(hot, values({1}), values({0}));
  })};
}

Results ReverseSequence(const Call& call) {
  const Value& x = call.Ranked(0, 2);
  const std::vector<int> axes =
      Positions({call.Integer("batch_axis", 1), call.Integer("time_axis", 0)}, 2);
  const Value& lengths = call.Shaped(1, {x.shape[axes[0]]});
  return {call.build.Map(x.type, x.shape, [&](const Index& i) {
    const Expr length = lengths({i[axes[0]]});
    const Expr& time = i[axes[1]];
    const Expr source = Select(Less(time, length), length - 1 - time, time);
    return x(With(i, axes[1], call.build.CheckedIndex(source, x.shape[axes[1]])));
  })};
}

}  // namespace

Operators GatherOperators() {
  constexpr std::string_view kSlow = "Each element searches all the updates that could reach it";
  static constexpr Operator kRows[] = {
      {"Gather", Gather, 2, "axis"},
      {"GatherElements", GatherElements, 2, "axis"},
      {"GatherND", GatherNd, 2, "batch_dims"},
      {"OneHot", OneHot, 3, "axis"},
      {"ReverseSequence", ReverseSequence, 2, "batch_axis time_axis"},
      {"Scatter", ScatterElements, 3, "axis", kSlow},
      {"ScatterElements", ScatterElements, 3, "axis reduction", kSlow},
      {"ScatterND", ScatterNd, 3, "reduction", kSlow},
  };
  return kRows;
}

}  // namespace hone::onnx
