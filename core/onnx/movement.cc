// Operators that move elements to places that the shapes alone decide.
#include <algorithm>

#include "core/ir/linear.h"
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
  const int64_t total = x.shape[axis];
  const int count = call.output_count;
  Require(call.Integer("num_outputs", count) == count,
          "its num_outputs is not its count of outputs");
  Shape extents = call.List("split", 1, 13).value_or(Shape());
  if (extents.empty()) {
    const int64_t each = ir::CeilDiv(total, count);
    for (int n = 0; n < count; ++n)
      extents.push_back(std::clamp<int64_t>(total - n * each, 0, each));
  }
  Results parts;
  int64_t begin = 0;
  for (int64_t extent : extents) {
    if (extent < 0 || extent > total - begin) break;
    parts.push_back(Sliced(call.build, x, axis, begin, extent));
    begin += extent;
  }
  if (std::ssize(extents) != count || std::ssize(parts) != count || begin != total)
    Refuse("it cannot split %d into %d parts of %s", total, count, Text(extents));
  return parts;
}

Results Slice(const Call& call) {
  const Value& x = call[0];
  const auto starts = call.List("starts", 1, 10);
  const auto ends = call.List("ends", 2, 10);
  Require(starts && ends, "its starts or ends are missing");
  const int count = static_cast<int>(starts->size());
  const std::vector<int> axes =
      Positions(call.List("axes", 3, 10).value_or(Span(0, count)), x.rank());
  const Shape given_steps = call.Has(4) ? call.KnownIntegers(4) : Shape(count, 1);
  Require(ends->size() == count && axes.size() == count && given_steps.size() == count,
          "its starts, ends, axes and steps differ in length");
  Shape shape = x.shape;
  Shape firsts(x.rank(), 0);
  Shape steps(x.rank(), 1);
  for (int n = 0; n < count; ++n) {
    const int64_t extent = x.shape[axes[n]];
    Require(given_steps[n] != 0, "a step is 0");
    if (extent == 0) continue;
    const int64_t step = std::clamp(given_steps[n], -extent, extent);
    const auto bound = [&](int64_t position, int64_t least) {
      return std::clamp(position < 0 ? position + extent : position, least, extent - (step < 0));
    };
    const int64_t first = bound((*starts)[n], 0);
    const int64_t distance = bound((*ends)[n], step < 0 ? -1 : 0) - first;
    shape[axes[n]] =
        std::max<int64_t>(ir::CeilDiv(step < 0 ? -distance : distance, std::abs(step)), 0);
    firsts[axes[n]] = first;
    steps[axes[n]] = step;
  }
  if (shape == x.shape && steps == Shape(x.rank(), 1)) return {x};
  return {call.build.Map(x.type, shape, [&](Index i) {
    for (int n = 0; n < x.rank(); ++n) i[n] = i[n] * steps[n] + firsts[n];
    return x(i);
  })};
}

// Where a position outside [0, extent) takes its element from.
Expr PaddingSource(std::string_view mode, const Expr& position, int64_t extent, int64_t reach) {
  const int64_t last = extent - 1;
  if (mode == "wrap") return position % extent;
  if (mode == "edge" || last == 0) return Clamp(position, 0, last);
  const Expr ahead = reach <= last ? Max(position, 0 - position) : position % (2 * last);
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
  for (int64_t pad : pads)
    Require(pad >= -kMaxElements && pad <= kMaxElements, "a pad is too large");
  if (pads == Shape(pads.size(), 0)) return {x};
  Shape shape = x.shape;
  for (size_t n = 0; n < axes.size(); ++n) shape[axes[n]] += pads[n] + pads[n + axes.size()];
  return {call.build.Map(x.type, shape, [&](Index i) {
    for (size_t n = 0; n < axes.size(); ++n) {
      const int64_t before = pads[n];
      const int64_t after = pads[n + axes.size()];
      Expr& position = i[axes[n]];
      position = position - before;
      if (mode == "constant" || (before <= 0 && after <= 0)) continue;
      // A negative pad crops first.
      const int64_t cropped = std::max<int64_t>(-before, 0);
      const int64_t extent = x.shape[axes[n]] - cropped + std::min<int64_t>(after, 0);
      Require(extent > 0, "it has no elements to pad with");
      position = PaddingSource(mode, position - cropped, extent, std::max(before, after)) + cropped;
    }
    if (mode != "constant") return x(i);
    const bool given = call.Has(2) && call[2].size() > 0;
    return x.Padded(i, given ? call[2].Only() : Number(Computed(x.type), call.Real("value", 0)));
  })};
}

Results Tile(const Call& call) {
  const Value& x = call[0];
  Shape shape = call.KnownIntegers(1);
  Require(std::ssize(shape) == x.rank(), "it has %d repeats for rank %d", shape.size(), x.rank());
  CheckShape(shape);
  for (int n = 0; n < x.rank(); ++n) shape[n] = ir::SaturatingProduct(shape[n], x.shape[n]);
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
  const int64_t depth = x.shape[1] / (block * block);
  Require(depth * block * block == x.shape[1], "its blocks do not divide its channels");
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
  Require(x.shape[2] % block == 0 && x.shape[3] % block == 0, "its blocks do not divide its image");
  const int64_t depth = x.shape[1];
  const Shape shape = {x.shape[0], ir::SaturatingProduct(depth, block * block), x.shape[2] / block,
                       x.shape[3] / block};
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
