// MatMul, Gemm and Einsum.
#include "core/onnx/products.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "core/onnx/operators.h"

namespace hone::onnx {
namespace {

Results MatMul(const Call& call) {
  const Value& a = call[0];
  const Value& b = call[1];
  const MatrixProduct product(a.shape, b.shape);
  const Value sum = call.build.Reduce(
      Op::kAdd, a.type, product.shape(), {product.depth()}, [&](const Index& i, const Index& k) {
        return a.Broadcast(product.Left(i, k[0])) * b.Broadcast(product.Right(i, k[0]));
      });
  return {call.build.Convert(a.type, sum)};
}

Results Gemm(const Call& call) {
  const Value& a = call[0];
  const Value& b = call[1];
  const bool turn_a = call.Flag("transA");
  const bool turn_b = call.Flag("transB");
  if (a.rank() != 2 || b.rank() != 2 || a.shape[turn_a ? 0 : 1] != b.shape[turn_b ? 1 : 0])
    Refuse("it cannot multiply %s by %s", Text(a.shape), Text(b.shape));
  const Shape shape = {a.shape[turn_a ? 1 : 0], b.shape[turn_b ? 0 : 1]};
  const Value sum = call.build.Reduce(Op::kAdd, a.type, shape, {a.shape[turn_a ? 0 : 1]},
                                      [&](const Index& i, const Index& k) {
                                        return (turn_a ? a({k[0], i[0]}) : a({i[0], k[0]})) *
                                               (turn_b ? b({i[1], k[0]}) : b({k[0], i[1]}));
                                      });
  const double alpha = call.Real("alpha", 1);
  const double beta = call.Has(2) ? call.Real("beta", 1) : 0;
  if (alpha == 1 && beta == 0) return {call.build.Convert(a.type, sum)};
  Require(IsFloat(a.type) || (alpha == std::floor(alpha) && beta == std::floor(beta)),
          "integers need a whole alpha and beta");
  if (beta != 0) CheckBroadcast(call[2].shape, shape);
  const auto scaled = [](const Expr& x, double factor) { return factor == 1 ? x : x * factor; };
  return {call.build.Map(a.type, shape, [&](const Index& i) {
    const Expr product = scaled(sum(i), alpha);
    return beta == 0 ? product : product + scaled(call[2].Broadcast(i), beta);
  })};
}

// One label for each axis. The axes of an ellipsis are labelled with digits, from its end.
std::string Labels(const std::string& term, int ellipsis_rank) {
  const size_t dots = term.find("...");
  std::string labels = term;
  if (dots != std::string::npos) labels.erase(dots, 3);
  if (!std::ranges::all_of(labels, absl::ascii_isalpha))
    Refuse("its equation has the invalid term '%s'", Printable(term));
  for (int n = 0; dots != std::string::npos && n < ellipsis_rank; ++n)
    labels.insert(dots, 1, static_cast<char>('0' + n));
  return labels;
}

struct Factor {
  Value value;
  std::string labels;
};

// The product of `factors`, summed over the labels that `kept` lacks.
Value Contract(Builder& build, const std::vector<Factor>& factors, const std::string& kept,
               const std::map<char, Size>& extents) {
  std::string all = kept;
  for (const Factor& factor : factors) {
    for (char label : factor.labels) {
      if (!all.contains(label)) all += label;
    }
  }
  Shape shape;
  for (char label : all) shape.push_back(extents.at(label));
  const int rank = static_cast<int>(kept.size());
  const auto term = [&](const Index& i, const Index& k) {
    const Index variables = Chain(i, k);
    Expr product;
    for (const auto& [value, labels] : factors) {
      Index at;
      for (char label : labels) at.push_back(variables[all.find(label)]);
      product = product.defined() ? product * value.Broadcast(at) : value.Broadcast(at);
    }
    return product;
  };
  return build.Reduce(Op::kAdd, factors[0].value.type, Part(shape, 0, rank), From(shape, rank),
                      term);
}

Results Einsum(const Call& call) {
  const Attribute* attribute = call.Find("equation", Attribute::Kind::kText);
  Require(attribute != nullptr && attribute->texts.size() == 1, "its equation is missing");
  std::string equation = attribute->texts[0];
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::vector<std::string> terms = absl::StrSplit(equation.substr(0, arrow), ',');
  Require(terms.size() == call.inputs.size(), "its equation does not have a term for each input");

  std::vector<Factor> factors;
  std::map<char, Size> extents;
  std::map<char, int> uses;
  for (int n = 0; n < std::ssize(terms); ++n) {
    const Value& x = call[n];
    Require(x.type == call[0].type, "its operands have different types");
    const std::string labels = Labels(terms[n], x.rank() + 3 - static_cast<int>(terms[n].size()));
    Require(std::ssize(labels) == x.rank(), "its equation does not fit the rank of input %d", n);
    for (int axis = 0; axis < x.rank(); ++axis) {
      Size& extent = extents.emplace(labels[axis], 1).first->second;
      extent = BroadcastShape({extent}, {x.shape[axis]})[0];
      ++uses[labels[axis]];
    }
    factors.push_back({x, labels});
  }
  int ellipsis_rank = 0;
  std::string implied = "...";
  for (const auto& [label, count] : uses) {
    if (absl::ascii_isdigit(label)) {
      ++ellipsis_rank;
    } else if (count == 1) {
      implied += label;
    }
  }
  const std::string output =
      Labels(arrow == std::string::npos ? implied : equation.substr(arrow + 2), ellipsis_rank);
  for (char label : output) {
    Require(extents.contains(label) && std::ranges::count(output, label) == 1,
            "the label %c of its result is unknown, or is there twice", label);
  }

  // Two at a time, from the left, keeping only the labels that are still needed.
  while (factors.size() > 2) {
    std::string needed = output;
    for (const Factor& later : From(factors, 2)) needed += later.labels;
    std::string kept;
    for (char label : factors[0].labels + factors[1].labels) {
      if (needed.contains(label) && !kept.contains(label)) kept += label;
    }
    factors[1] = {Contract(call.build, Part(factors, 0, 2), kept, extents), kept};
    factors.erase(factors.begin());
  }
  return {call.build.Convert(call[0].type, Contract(call.build, factors, output, extents))};
}

}  // namespace

MatrixProduct::MatrixProduct(const Shape& left, const Shape& right)
    : has_rows_(left.size() > 1), has_columns_(right.size() > 1) {
  const int left_batch = static_cast<int>(left.size()) - 1 - has_rows_;
  const int right_batch = static_cast<int>(right.size()) - 1 - has_columns_;
  if (left.empty() || right.empty() || left.back() != right[right_batch])
    Refuse("it cannot multiply %s by %s", Text(left), Text(right));
  depth_ = left.back();
  shape_ = BroadcastShape(Part(left, 0, left_batch), Part(right, 0, right_batch));
  batch_rank_ = static_cast<int>(shape_.size());
  if (has_rows_) shape_.push_back(left[left_batch]);
  if (has_columns_) shape_.push_back(right.back());
}

Index MatrixProduct::Left(const Index& at, const Expr& k) const {
  return Chain(Part(at, 0, batch_rank_ + has_rows_), {k});
}

Index MatrixProduct::Right(const Index& at, const Expr& k) const {
  return Chain(Part(at, 0, batch_rank_), has_columns_ ? Index{k, at.back()} : Index{k});
}

Operators ProductOperators() {
  static constexpr Operator kRows[] = {
      {"Einsum", Einsum, 64, "equation", "At most 64 operands, multiplied from the left"},
      {"Gemm", Gemm, 3, "alpha beta transA transB"},
      {"MatMul", MatMul, 2},
  };
  return kRows;
}

}  // namespace hone::onnx
