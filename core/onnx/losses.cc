// Classification losses.
#include "core/onnx/operators.h"
#include "core/onnx/rows.h"

namespace hone::onnx {
namespace {

Value NegativeLogLikelihood(const Call& call, const Value& logs) {
  Builder& build = call.build;
  const Type type = Computed(logs.type);
  const Size classes = logs.shape[1];
  const Value& targets = call.Shaped(1, Join({logs.shape[0]}, From(logs.shape, 2)));
  Require(IsInteger(targets.type), "its targets must be integers");
  const auto unless_ignored = [&](const Index& i, const Expr& value) {
    if (!call.Says("ignore_index")) return value;
    const Expr ignored = Equal(Cast(Type::kI64, targets(i)), call.Integer("ignore_index"));
    return Select(ignored, Zero(value->type), value);
  };
  const auto target = [&](const Index& i) {
    return build.CheckedIndex(unless_ignored(i, targets(i)), classes);
  };
  const Value weights = build.Map(type, targets.shape, [&](const Index& i) {
    return unless_ignored(i,
                          call.Has(2) ? call.Shaped(2, {classes})({target(i)}) : Number(type, 1));
  });
  const Value losses = build.Map(type, targets.shape, [&](const Index& i) {
    const Expr log = logs(Chain({i[0], target(i)}, From(i, 1)));
    return unless_ignored(i, Apply(Op::kNegate, log) * weights(i));
  });

  const std::string_view reduction = call.Choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return build.Convert(logs.type, losses);
  const Rows all(build, targets.shape, Span(0, targets.rank()));
  const Value sum = all.Reduce(Op::kAdd, type, losses);
  if (reduction == "sum") return build.Convert(logs.type, sum);
  const Value weight = all.Reduce(Op::kAdd, type, weights);
  return build.Map(logs.type, {}, [&](const Index& i) { return sum(i) / weight(i); });
}

Results LikelihoodLoss(const Call& call) {
  return {NegativeLogLikelihood(call, call.Floats(0, 2))};
}

Results CrossEntropyLoss(const Call& call) {
  const Value logs = LogSoftmaxOf(call.build, call.Floats(0, 2), {1});
  return {NegativeLogLikelihood(call, logs), logs};
}

}  // namespace

Operators LossOperators() {
  static constexpr Operator kRows[] = {
      {"NegativeLogLikelihoodLoss", LikelihoodLoss, 3, "ignore_index reduction"},
      {"SoftmaxCrossEntropyLoss", CrossEntropyLoss, 3, "ignore_index reduction"},
  };
  return kRows;
}

}  // namespace hone::onnx
