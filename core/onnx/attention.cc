// Attention and rotary position embeddings.
#include <cmath>

#include "core/onnx/operators.h"
#include "core/onnx/rows.h"
#include "core/onnx/views.h"

namespace hone::onnx {
namespace {

// As [batch, head, token, feature], from that or from [batch, token, heads * features].
Value SplitHeads(const Call& call, const Value& x, std::string_view count_name) {
  if (x.rank() == 4) return x;
  Require(x.rank() == 3, "its inputs must have rank 3 or 4");
  const int64_t heads = call.Integer(count_name);
  Require(heads > 0, "its %s must be positive", count_name);
  const Value split = Reshaped(call.build, x, {x.shape[0], x.shape[1], heads, x.shape[2] / heads});
  return Transposed(call.build, split, {0, 2, 1, 3});
}

// In the form of input 0.
Value JoinHeads(const Call& call, const Value& y) {
  if (call[0].rank() == 4) return y;
  return Reshaped(call.build, Transposed(call.build, y, {0, 2, 1, 3}),
                  {y.shape[0], y.shape[2], y.shape[1] * y.shape[3]});
}

enum AttentionInput : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

// What is added to the scores: 0, minus infinity, or the mask's own number. It broadcasts to them.
Value AttentionBias(const Call& call, Type type, const Shape& scores) {
  const bool causal = call.Flag("is_causal");
  Shape shape = {call.Has(kKeyCounts) ? scores[0] : 1, 1, causal ? scores[2] : 1, scores[3]};
  if (call.Has(kMask)) {
    const Value& mask = call.Ranked(kMask, 1);
    Require(AtMost(mask.shape.back(), scores[3]), "its mask is longer than its keys: %s against %s",
            Text(mask.shape.back()), Text(scores[3]));
    shape = BroadcastShape(shape, With(mask.shape, mask.rank() - 1, scores[3]));
    CheckBroadcast(shape, scores);
  }
  const Expr hidden = IdentityOf(Op::kMax, type);
  return call.build.Map(type, shape, [&](const Index& i) {
    Expr bias = Zero(type);
    Expr seen = ir::Boolean(true);
    Expr earlier = call.Has(kPastKey) ? call[kPastKey].shape[2] : 0;
    if (call.Has(kKeyCounts)) {
      const Expr count = call.Shaped(kKeyCounts, {scores[0]})({i[0]});
      seen = Less(i[3], count);
      earlier = count - scores[2];
    }
    if (causal) seen = And(seen, LessEqual(i[3], i[2] + earlier));
    if (call.Has(kMask)) {
      const Value& mask = call[kMask];
      seen = And(seen, Less(i[3], mask.shape.back()));
      const Expr given = mask.Broadcast(With(i, 3, Min(i[3], mask.shape.back() - 1)));
      bias = mask.type == Type::kBool ? Select(given, bias, hidden) : Cast(type, given);
    }
    return Select(seen, bias, hidden);
  });
}

Results Attention(const Call& call) {
  Builder& build = call.build;
  const Value query = SplitHeads(call, call.Floats(kQuery), "q_num_heads");
  Value key = SplitHeads(call, call.Floats(kKey), "kv_num_heads");
  Value value = SplitHeads(call, call.Floats(kValue), "kv_num_heads");
  if (call.Has(kPastKey) || call.Has(kPastValue)) {
    key = Concatenated(build, {call.Ranked(kPastKey, 4), key}, 2);
    value = Concatenated(build, {call.Ranked(kPastValue, 4), value}, 2);
  }
  const int64_t features = query.shape[3].Fixed("count of features");
  if (key.size() == 0 || key.shape[0] != query.shape[0] || query.shape[1] % key.shape[1] != 0 ||
      key.shape[3] != features || Part(key.shape, 0, 3) != Part(value.shape, 0, 3)) {
    Refuse("its queries %s, keys %s and values %s do not fit", Text(query.shape), Text(key.shape),
           Text(value.shape));
  }
  const Size sharing = query.shape[1] / key.shape[1];
  const Type type = Computed(query.type);
  const Shape shape = With(query.shape, 3, key.shape[2]);

  const Value products =
      build.Reduce(Op::kAdd, type, shape, {features}, [&](const Index& i, const Index& k) {
        return query(With(i, 3, k[0])) * key({i[0], i[1] / sharing, i[3], k[0]});
      });
  const double scale = call.Real("scale", 1 / std::sqrt(features));
  const Value scaled = build.Map(type, shape, [&](const Index& i) { return products(i) * scale; });
  const double cap = call.Real("softcap", 0);
  const Value capped = cap <= 0 ? scaled : build.Map(type, shape, [&](const Index& i) {
    return Apply(Op::kTanh, scaled(i) / cap) * cap;
  });
  const Value bias = AttentionBias(call, type, shape);
  const Value scores = bias.Is(0) ? capped : build.Map(type, shape, [&](const Index& i) {
    return capped(i) + bias.Broadcast(i);
  });
  const Value weights = SoftmaxOf(build, scores, {3});
  const Value mixed = build.Reduce(Op::kAdd, type, With(shape, 3, value.shape[3]), {shape[3]},
                                   [&](const Index& i, const Index& k) {
                                     return weights(With(i, 3, k[0])) *
                                            Cast(type, value({i[0], i[1] / sharing, k[0], i[3]}));
                                   });

  // A query that sees no key gives zeros.
  const Value best = Rows(build, bias.shape, {3}, true).Reduce(Op::kMax, type, bias);
  const auto finish = [&](const Value& y) {
    if (best.Is(0) || (!call.Has(kMask) && !call.Has(kKeyCounts)))
      return build.Convert(query.type, y);
    return build.Map(query.type, y.shape, [&](const Index& i) {
      return Select(Equal(best.Broadcast(i), IdentityOf(Op::kMax, type)), Zero(type), y(i));
    });
  };
  const int64_t mode = call.Integer("qk_matmul_output_mode", 0);
  Require(mode >= 0 && mode <= 3, "its qk_matmul_output_mode is out of range");
  return {JoinHeads(call, finish(mixed)), key, value,
          mode == 3 ? finish(weights)
                    : build.Convert(query.type, mode == 0   ? scaled
                                                : mode == 1 ? capped
                                                            : scores)};
}

Results RotaryEmbedding(const Call& call) {
  const Value x = SplitHeads(call, call.Floats(0), "num_heads");
  const int64_t given = call.Integer("rotary_embedding_dim", 0);
  const int64_t features = x.shape[3].Fixed("count of features");
  const int64_t turned = given == 0 ? features : given;
  Require(turned > 0 && turned % 2 == 0 && turned <= features, "it cannot turn %d of %d features",
          turned, features);
  const int64_t pairs = turned / 2;
  const Shape tokens = {x.shape[0], x.shape[2]};
  const auto for_tokens = [&](const Value& table) {
    const Shape shape = Join(tokens, {pairs});
    Require(table.rank() == (call.Has(3) ? 2 : 3) && table.shape.back() == pairs,
            "its caches must have one column for each pair of features");
    CheckBroadcast(call.Has(3) ? call[3].shape : Part(table.shape, 0, 2), tokens);
    if (!call.Has(3)) return table;
    return call.build.Map(table.type, shape, [&](const Index& i) {
      return table(
          {call.build.CheckedIndex(call[3].Broadcast(Part(i, 0, 2)), table.shape[0]), i[2]});
    });
  };
  const Value cosines = for_tokens(call[1]);
  const Value sines = for_tokens(call[2]);
  const bool interleaved = call.Flag("interleaved");
  const auto element = [&](const Index& i) {
    const Expr feature = Min(i[3], turned - 1);
    const Expr pair = interleaved ? feature / 2 : feature % pairs;
    const Expr side = interleaved ? feature % 2 : feature / pairs;
    const Expr partner =
        x(With(i, 3, interleaved ? pair * 2 + 1 - side : pair + (1 - side) * pairs));
    const Index angle = {i[0], i[2], pair};
    const Expr across = Select(Equal(side, 0), Apply(Op::kNegate, partner), partner);
    return Select(Less(i[3], turned),
                  x(i) * cosines.Broadcast(angle) + across * sines.Broadcast(angle), x(i));
  };
  return {JoinHeads(call, call.build.Map(x.type, x.shape, element))};
}

}  // namespace

Operators AttentionOperators() {
  static constexpr Operator kRows[] = {
      {"Attention", Attention, 7,
       "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
       "The softmax has the precision of the queries, and at least `f32`'s"},
      {"RotaryEmbedding", RotaryEmbedding, 4, "interleaved num_heads rotary_embedding_dim"},
  };
  return kRows;
}

}  // namespace hone::onnx
