// Operators that move elements to places that the shapes alone decide.
#include <algorithm>

#include "core/onnx/operators.h"
#include "core/onnx/views.h"

namespace hone::onnx {
namespace {

Results Transpose(const Call& call) {
  const int rank = call[0].rank();
  std::vector<int64_t> reversed = Span(0, rank);
  std::ranges::reverse(reversed);
  const std::vector<int> order = Positions(call.Integers("perm", reversed), rank);
  Require(std::ssize(order) == rank, "its perm has %d axes, not %d", order.size(), rank);
  return {Transposed(call.build, call[0], order)};
}

Results Concat(const Call& call) {
  const int axis = Position(call.Integer("axis"), call[0].rank());
  std::vector<Value> parts(call.inputs.size());
  for (int n = 0; n < std::ssize(parts); ++n) parts[n] = call[n];
  return {Concatenated(call.build, parts, axis)};
}

Results Split(const Call& call) {
  const Value& x = call[0];
  const int axis = Position(call.Integer("axis", 0), x.rank());
  const Size total = x.shape[axis];
  const int count = call.output_count;
  Require(call.Integer("num_outputs", count) == count,
          "its num_outputs is not its count of outputs");
  Shape extents = call.List("split", 1, 13).value_or(Shape());
  if (extents.empty()) {
    const Size each = DivideUp(total, count);
    for (int n = 0; n < count; ++n) extents.push_back(Min(Max(total - n * each, 0), each));
  }
  Results parts;
  Size begin = 0;
  for (const Size& extent : extents) {
    if (!AtMost(0, extent) || !AtMost(extent, total - begin)) break;
    parts.push_back(Sliced(call.build, x, axis, begin, extent));
    begin = begin + extent;
  }
  if (std::ssize(extents) != count || std::ssize(parts) != count || begin != total)
    Refuse("it cannot split %s into %d parts of %s", Text(total), count, Text(extents));
  return parts;
}

// to - from, in a form whose bounds are tight where `from` is clamped, as in x[-8:].
Size Gap(const Size& from, const Size& to) {
  const Expr start = from;
  return start->op == Op::kMax ? Min(to - Size(start[0]), to - Size(start[1])) : to - from;
}

Results Slice(const Call& call) {
  const Value& x = call[0];
  const auto starts = call.List("starts", 1, 10);
  const auto ends = call.List("ends", 2, 10);
  Require(starts && ends, "its starts or ends are missing");
  const int count = static_cast<int>(starts->size());
  const std::vector<int> axes = Positions(call.Axes(3, 10).value_or(Span(0, count)), x.rank());
  const auto given_steps = call.Has(4) ? call.KnownIntegers(4) : std::vector<int64_t>(count, 1);
  Require(ends->size() == count && axes.size() == count && given_steps.size() == count,
          "its starts, ends, axes and steps differ in length");
  Shape shape = x.shape;
  Shape firsts(x.rank(), 0);
  Shape steps(x.rank(), 1);
  for (int n = 0; n < count; ++n) {
    const Size& extent = x.shape[axes[n]];
    Require(given_steps[n] != 0, "a step is 0");
    if (extent == 0) continue;
    const int64_t most = extent.most();
    const int64_t step = std::clamp(given_steps[n], -most, most);
    const auto bound = [&](const Size& given, int64_t least) {
      const Size position = given.IsNegative() ? Max(given, -most - 1) + extent : given;
      return Min(Max(position, least), extent - (step < 0));
    };
    const Size first = bound((*starts)[n], 0);
    const Size end = bound((*ends)[n], step < 0 ? -1 : 0);
    shape[axes[n]] = Max(DivideUp(step < 0 ? Gap(end, first) : Gap(first, end), std::abs(step)), 0);
    firsts[axes[n]] = first;
    steps[axes[n]] = step;
  }
  if (shape == x.shape && steps == Shape(x.rank(), 1)) return {x};
  return {call.build.Map(x.type, shape, [&](Index i) {
    for (int n = 0; n < x.rank(); ++n) i[n] = i[n] * steps[n] + firsts[n];
    // Models keep a table of 0, 1, 2... to cut a sequence's positions from.
    const bool may_count = x.type == Type::kI64 && x.stage >= 0 && Count(shape).open();
    const auto known = may_count ? call.build.KnownElements(x) : std::nullopt;
    return (known ? Progression(*known, x.shape, i) : std::nullopt).value_or(x(i));
  })};
}

// Where a position outside [0, extent) takes its element from.
Expr PaddingSource(std::string_view mode, const Expr& position, const Size& extent,
                   const Size& reach) {
  const Size last = extent - 1;
  if (mode == "wrap") return position % extent;
  if (mode == "edge" || last == 0) return Clamp(position, 0, last);
  const Expr ahead = AtMost(reach, last) ? Max(position, 0 - position) : position % (2 * last);
  // The clamp changes nothing, but lets the prover see the range.
  return Clamp(Min(ahead, 2 * last - ahead), 0, last);
}

Results Pad(const Call& call) {
  const Value& x = call[0];
  const std::string_view mode = call.Choice("mode", {"constant", "edge", "reflect", "wrap"});
  const Shape pads = call.List("pads", 1, 11).value_or(Shape());
  const std::vector<int> axes =
      Positions(call.Has(3) ? call.KnownIntegers(3) : Span(0, x.rank()), x.rank());
  Require(pads.size() == 2 * axes.size(), "it has %d pads for %d axes", pads.size(), axes.size());
  for (const Size& pad : pads)
    Require(pad.least() >= -kMaxElements && pad.most() <= kMaxElements, "a pad is too large");
  if (pads == Shape(pads.size(), 0)) return {x};
  Shape shape = x.shape;
  for (size_t n = 0; n < axes.size(); ++n)
    shape[axes[n]] = shape[axes[n]] + pads[n] + pads[n + axes.size()];
  return {call.build.Map(x.type, shape, [&](Index i) {
    for (size_t n = 0; n < axes.size(); ++n) {
      const Size& before = pads[n];
      const Size& after = pads[n + axes.size()];
      Expr& position = i[axes[n]];
      position = position - before;
      if (mode == "constant" || AtMost(Max(before, after), 0)) continue;
      // A negative pad crops first.
      const Size cropped = Max(0 - before, 0);
      const Size extent = x.shape[axes[n]] - cropped + Min(after, 0);
      Require(AtMost(1, extent), "it has no elements to pad with: an axis keeps %s", Text(extent));
      position = PaddingSource(mode, position - cropped, extent, Max(before, after)) + cropped;
    }
    if (mode != "constant") return x(i);
    const bool given = call.Has(2) && call[2].size() != 0;
    return x.Padded(i, given ? call[2].Only() : Number(Computed(x.type), call.Real("value", 0)));
  })};
}

Results Tile(const Call& call) {
  const Value& x = call[0];
  Shape shape = call.Sizes(1);
  Require(std::ssize(shape) == x.rank(), "it has %d repeats for rank %d", shape.size(), x.rank());
  CheckShape(shape);
  for (int n = 0; n < x.rank(); ++n) shape[n] = shape[n] * x.shape[n];
  if (shape == x.shape) return {x};
  return {call.build.Map(x.type, shape, [&](Index i) {
    for (int n = 0; n < x.rank(); ++n) i[n] = i[n] % x.shape[n];
    return x(i);
  })};
}

int64_t BlockSize(const Call& call) {
  const int64_t block = call.Integer("blocksize");
  Require(block > 0 && block <= kMaxStep, "its blocksize is out of range");
  Require(call[0].rank() == 4, "its input must have rank 4");
  return block;
}

Results DepthToSpace(const Call& call) {
  const Value& x = call[0];
  const int64_t block = BlockSize(call);
  const Size depth = x.shape[1] / (block * block);
  Require(depth * block * block == x.shape[1], "its blocks do not divide its channels, %s",
          Text(x.shape[1]));
  const bool depth_last = call.Choice("mode", {"DCR", "CRD"}) == "DCR";
  const Shape shape = {x.shape[0], depth, x.shape[2] * block, x.shape[3] * block};
  return {call.build.Map(x.type, shape, [&](const Index& i) {
    const Expr cell = i[2] % block * block + i[3] % block;
    const Expr channel = depth_last ? cell * depth + i[1] : i[1] * (block * block) + cell;
    return x({i[0], channel, i[2] / block, i[3] / block});
  })};
}

Results SpaceToDepth(const Call& call) {
  const Value& x = call[0];
  const int64_t block = BlockSize(call);
  Require(x.shape[2] % block == 0 && x.shape[3] % block == 0,
          "its blocks do not divide its image, %s", Text(x.shape));
  const Size depth = x.shape[1];
  const Shape shape = {x.shape[0], depth * (block * block), x.shape[2] / block, x.shape[3] / block};
  return {call.build.Map(x.type, shape, [&](const Index& i) {
    return x({i[0], i[1] % depth, i[2] * block + i[1] / (depth * block),
              i[3] * block + i[1] / depth % block});
  })};
}

Results Trilu(const Call& call) {
  const Value& x = call.Ranked(0, 2);
  return {call.build.Map(x.type, x.shape, [&](const Index& i) {
    const Expr diagonal = i[x.rank() - 1] - i[x.rank() - 2];
    const Expr k = call.Has(1) ? call[1].Only() : 0;
    const Expr kept = call.Flag("upper", true) ? LessEqual(k, diagonal) : LessEqual(diagonal, k);
    return Select(kept, x(i), Zero(Computed(x.type)));
  })};
}

}  // namespace

Operators MovementOperators() {
  static constexpr Operator kRows[] = {
      {"Concat", Concat, kAnyCount, "axis"},
      {"DepthToSpace", DepthToSpace, 1, "blocksize mode"},
      {"Pad", Pad, 4, "mode pads value", "", 2},
      {"Slice", Slice, 5, "axes ends starts"},
      {"SpaceToDepth", SpaceToDepth, 1, "blocksize"},
      {"Split", Split, 2, "axis num_outputs split"},
      {"Tile", Tile, 2, "", "", 6},
      {"Transpose", Transpose, 1, "perm"},
      {"Trilu", Trilu, 2, "upper"},
  };
  return kRows;
}

}  // namespace hone::onnx
