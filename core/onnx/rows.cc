#include "core/onnx/rows.h"

namespace hone::onnx {

Rows::Rows(Builder& build, const Shape& shape, const std::vector<int64_t>& axes, bool keep)
    : build_(build), keep_(keep), reduced_(shape.size()) {
  for (int axis : Positions(axes, static_cast<int>(shape.size()))) reduced_[axis] = true;
  for (size_t n = 0; n < shape.size(); ++n) {
    (reduced_[n] ? inner_ : outer_).push_back(shape[n]);
    if (reduced_[n] && keep) outer_.push_back(1);
  }
}

Index Rows::Of(const Index& element) const {
  Index row;
  for (size_t n = 0; n < element.size(); ++n) {
    if (!reduced_[n] || keep_) row.push_back(reduced_[n] ? 0 : element[n]);
  }
  return row;
}

Index Rows::At(const Index& row, const Index& place) const {
  Index element;
  size_t outer = 0;
  size_t inner = 0;
  for (bool reduced : reduced_) {
    element.push_back(reduced ? place[inner++] : row[outer]);
    if (!reduced || keep_) ++outer;
  }
  return element;
}

Value Rows::Reduce(Op op, Type type, Element term) const {
  return build_.Reduce(op, type, outer_, inner_,
                       [&](const Index& row, const Index& place) { return term(At(row, place)); });
}

Value Rows::Mean(Type type, Element term) const {
  const Value sum = Reduce(Op::kAdd, type, term);
  return build_.Map(sum.type, outer_, [&](const Index& row) {
    // By way of f64, an integer mean rounds toward zero.
    const Type real = IsFloat(type) ? sum.type : Type::kF64;
    return Cast(real, sum(row)) / Cast(real, length());
  });
}

Exponentials::Exponentials(Builder& build, const Rows& rows, const Value& x)
    : top(rows.Reduce(Op::kMax, x.type, x)),
      each(build.Map(top.type, x.shape,
                     [&](const Index& i) { return Apply(Op::kExp, x(i) - top(rows.Of(i))); })),
      total(rows.Reduce(Op::kAdd, x.type, each)) {}

Value SoftmaxOf(Builder& build, const Value& x, const std::vector<int64_t>& axes) {
  const Rows rows(build, x.shape, axes);
  const Exponentials powers(build, rows, x);
  return build.Map(x.type, x.shape,
                   [&](const Index& i) { return powers.each(i) / powers.total(rows.Of(i)); });
}

Value LogSoftmaxOf(Builder& build, const Value& x, const std::vector<int64_t>& axes) {
  const Rows rows(build, x.shape, axes);
  const Exponentials powers(build, rows, x);
  const Value log = build.Map(powers.total.type, rows.shape(),
                              [&](const Index& i) { return Apply(Op::kLog, powers.total(i)); });
  return build.Map(x.type, x.shape,
                   [&](const Index& i) { return x(i) - powers.top(rows.Of(i)) - log(rows.Of(i)); });
}

}  // namespace hone::onnx
