#include "core/onnx/views.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/onnx/refusal.h"

namespace hone::onnx {
namespace {

// The index of `from` with the row-major position of `index` in `to`. Each run of axes that matches
// a run of the other shape is mapped on its own, so that untouched axes stay plain variables.
Index Reindex(const Index& index, const Shape& to, const Shape& from) {
  Index result;
  const int rank = static_cast<int>(from.size());
  for (int begin = 0, source = 0; source < rank;) {
    int end = begin;
    int source_end = source + 1;
    // Runs that match at every size match at the largest.
    for (Size covered = 1, wanted = from[source]; covered != wanted;) {
      if (end < std::ssize(to) && (source_end == rank || covered.most() < wanted.most())) {
        covered = covered * to[end++];
      } else if (source_end < rank) {
        wanted = wanted * from[source_end++];
      } else {
        break;
      }
    }
    const Expr offset = Offset(Part(index, begin, end), Part(to, begin, end));
    result = Chain(std::move(result), IndexAt(offset, Part(from, source, source_end)));
    begin = end;
    source = source_end;
  }
  return result;
}

// A balanced tree of choices among `parts`, the first of which starts at `start`.
Expr ChoosePart(std::span<const Value> parts, const Size& start, const Index& i, int axis) {
  if (parts.size() == 1) return parts[0](With(i, axis, i[axis] - start));
  const std::span<const Value> first = parts.first(parts.size() / 2);
  Size middle = start;
  for (const Value& part : first) middle = middle + part.shape[axis];
  return Select(Less(i[axis], middle), ChoosePart(first, start, i, axis),
                ChoosePart(parts.subspan(first.size()), middle, i, axis));
}

Value ConcatenatedAtOnce(Builder& build, std::span<const Value> parts, int axis) {
  if (parts.size() == 1) return parts[0];
  Shape shape = With(parts[0].shape, axis, 0);
  for (const Value& part : parts) {
    shape[axis] = shape[axis] + part.shape[axis];
    CheckShape(shape);
  }
  return build.Map(parts[0].type, shape,
                   [&](const Index& i) { return ChoosePart(parts, 0, i, axis); });
}

}  // namespace

Value Reshaped(Builder& build, const Value& x, const Shape& shape) {
  CheckShape(shape);
  if (Count(shape) != x.size()) Refuse("it cannot reshape %s to %s", Text(x.shape), Text(shape));
  if (shape == x.shape) return x;
  return build.Map(x.type, shape, [&](const Index& i) { return x(Reindex(i, shape, x.shape)); });
}

Value Transposed(Builder& build, const Value& x, const std::vector<int>& order) {
  if (std::ranges::is_sorted(order)) return x;
  Shape shape;
  for (int axis : order) shape.push_back(x.shape[axis]);
  return build.Map(x.type, shape, [&](const Index& i) {
    Index source(i.size());
    for (size_t n = 0; n < i.size(); ++n) source[order[n]] = i[n];
    return x(source);
  });
}

Value Sliced(Builder& build, const Value& x, int axis, const Size& begin, const Size& extent) {
  if (extent == x.shape[axis]) return x;
  return build.Map(x.type, With(x.shape, axis, extent),
                   [&](const Index& i) { return x(With(i, axis, i[axis] + begin)); });
}

Value Concatenated(Builder& build, std::vector<Value> parts, int axis) {
  constexpr size_t kMostAtOnce = 32;  // A GPU's kernel takes only so many tensors.
  const Value first = parts[0];
  for (const Value& part : parts) {
    if (part.type != first.type || part.rank() != first.rank() ||
        With(part.shape, axis, 0) != With(first.shape, axis, 0)) {
      Refuse("it cannot join %s%s and %s%s along axis %d", Name(first.type), Text(first.shape),
             Name(part.type), Text(part.shape), axis);
    }
  }
  std::erase_if(parts, [&](const Value& part) { return part.shape[axis] == 0; });
  while (parts.size() > 1) {
    std::vector<Value> joined;
    for (size_t at = 0; at < parts.size(); at += kMostAtOnce) {
      const size_t count = std::min(kMostAtOnce, parts.size() - at);
      joined.push_back(ConcatenatedAtOnce(build, std::span(parts).subspan(at, count), axis));
    }
    parts = std::move(joined);
  }
  return parts.empty() ? first : parts[0];
}

}  // namespace hone::onnx
