#include "core/ir/facts.h"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <string>

#include "core/ir/arithmetic.h"
#include "core/ir/printer.h"

namespace hone::ir {
namespace {

constexpr int kVariables = 3;
using Point = std::array<int64_t, kVariables>;

std::string Show(const Expr& expr) {
  const auto name = [](int id) { return std::string(1, static_cast<char>('i' + id)); };
  return Print(expr, name, name, {});
}

// A read stands for data that nothing is known about.
int64_t Evaluate(const Expr& expr, const Point& point) {
  switch (expr->op) {
    case Op::kConstant:
      return expr->bits;
    case Op::kVariable:
      return point[expr->id];
    case Op::kRead: {
      constexpr std::array<int64_t, 7> kData = {3, INT64_MAX, 0, -2, INT64_MIN, 1, 200};
      return Wrap(expr->type, kData[FloorMod(Evaluate(expr[0], point), kData.size())]);
    }
    case Op::kSelect:
      return Evaluate(expr[Evaluate(expr[0], point) != 0 ? 1 : 2], point);
    case Op::kCast:
      return Convert(expr[0]->type, expr->type, Evaluate(expr[0], point));
    default:
      return Apply(expr->op, expr[0]->type, Evaluate(expr[0], point),
                   Evaluate(expr->args.back(), point));
  }
}

class Draw {
 public:
  explicit Draw(int seed) : random_(seed), extreme_(seed % 3 == 0) {}

  int64_t Below(int64_t count) { return static_cast<int64_t>(random_() % count); }

  int64_t Constant() {
    if (!extreme_ || Below(3) != 0) return Below(14) - 4;
    constexpr std::array kShifts = {20, 31, 39, 40, 59, 60, 61, 62, 63};
    const uint64_t near_power = (uint64_t{1} << kShifts[Below(kShifts.size())]) + Below(3) - 1;
    return static_cast<int64_t>(Below(2) == 0 ? near_power : -near_power);
  }

  Expr Value(int variables, int depth, Type type = Type::kI64) {
    if (depth <= 0) {
      if (variables == 0 || Below(4) == 0) return Integer(type, Constant());
      const Expr variable = Variable(static_cast<int>(Below(variables)));
      return Below(12) == 0 ? Read(type, 0, {variable}) : Cast(type, variable);
    }
    const auto inner = [&] { return Value(variables, depth - 1, type); };
    const int64_t kind = Below(20);
    if (kind < 6) return Make(kind < 4 ? Op::kAdd : Op::kSub, {inner(), inner()});
    if (kind < 13) {
      const Op op = kind < 9 ? Op::kMul : kind < 11 ? Op::kDiv : Op::kMod;
      return Make(op, {inner(), Integer(type, Constant())});
    }
    if (kind < 15) return Make(kind == 13 ? Op::kMin : Op::kMax, {inner(), inner()});
    if (kind == 15) return Select(Condition(variables, depth - 1), inner(), inner());
    if (kind == 16) return Cast(type, Value(variables, depth - 1, static_cast<Type>(1 + Below(8))));
    if (kind == 17) return Make(Below(2) == 0 ? Op::kNegate : Op::kAbs, {inner()});
    const auto op = static_cast<Op>(static_cast<int>(Op::kAdd) + Below(12));
    return Make(op == Op::kPow ? Op::kMul : op, {inner(), inner()});
  }

  Expr Condition(int variables, int depth) {
    const int64_t kind = Below(depth > 0 ? 9 : 6);
    if (kind == 8) return Not(Condition(variables, depth - 1));
    if (kind >= 6)
      return Make(kind == 6 ? Op::kAnd : Op::kOr,
                  {Condition(variables, depth - 1), Condition(variables, depth - 1)});
    constexpr std::array kOps = {Op::kEqual, Op::kNotEqual,  Op::kLess,
                                 Op::kLess,  Op::kLessEqual, Op::kLessEqual};
    return Make(kOps[kind],
                {Value(variables, depth), Value(variables, static_cast<int>(Below(2)))});
  }

 private:
  std::mt19937_64 random_;
  bool extreme_;
};

// The first thing that the prover gets wrong in one random scope, if anything.
std::string FindFault(int seed) {
  Draw draw(seed);
  Facts facts;
  std::vector<Expr> holds;
  std::string scope;
  for (int id = 0; id < kVariables; ++id) {
    const Expr extent = draw.Below(3) == 0 ? draw.Value(id, 2) : Expr(1 + draw.Below(8));
    facts.Bind(id, extent);
    holds.push_back(Less(Variable(id), extent));
  }
  for (int64_t n = draw.Below(4); n > 0; --n)
    facts.Assume(holds.emplace_back(draw.Condition(kVariables, static_cast<int>(draw.Below(3)))));
  std::vector<Point> points;
  for (int64_t n = 0; n < 512; ++n) {
    const Point point = {n / 64, n / 8 % 8, n % 8};
    if (std::ranges::all_of(holds, [&](const Expr& fact) { return Evaluate(fact, point) != 0; }))
      points.push_back(point);
  }
  for (const Expr& fact : holds) scope += ", " + Show(fact);

  std::vector<Expr> subjects = {draw.Condition(kVariables, 2)};
  for (int depth : {0, 1, 2, 3, 4}) subjects.push_back(draw.Value(kVariables, depth));
  for (const Expr& fact : holds) subjects.insert(subjects.end(), {fact, fact[0]});
  for (const Expr& subject : subjects) {
    const Expr simple = facts.Simplify(subject);
    const Interval range = facts.Bounds(subject);
    for (const Point& point : points) {
      const int64_t value = Evaluate(subject, point);
      if (value < range.min || value > range.max)
        return Show(subject) + " is " + std::to_string(value) + ", outside its bounds" + scope;
      if (Evaluate(simple, point) != value)
        return Show(subject) + " is not " + Show(simple) + scope;
    }
  }
  return "";
}

TEST(Facts, AgreeWithEvaluationAtEveryPoint) {
  for (int seed = 0; seed < 2000; ++seed) ASSERT_EQ(FindFault(seed), "") << "seed " << seed;
}

TEST(Facts, UndoASplit) {
  Facts facts;
  facts.Bind(0, 10);
  facts.Bind(1, 8);
  const Expr fused = Variable(0) * 8 + Variable(1);
  EXPECT_EQ(Show(facts.Simplify(fused / 8)), "i");
  EXPECT_EQ(Show(facts.Simplify(fused % 8)), "j");
  EXPECT_EQ(Show(facts.Simplify(Variable(0) / 3 * 3 + Variable(0) % 3)), "i");
}

TEST(Facts, LearnFromGuardsAndFromExtents) {
  Facts facts;
  facts.Bind(0, 10);
  facts.Bind(1, Variable(0) + 1);
  EXPECT_TRUE(facts.Proves(LessEqual(0, Variable(0) - Variable(1))));
  EXPECT_FALSE(facts.Proves(Less(Variable(0) + Variable(1), 12)));
  facts.Assume(Less(Variable(0) + Variable(1), 11));
  EXPECT_TRUE(facts.Proves(Less(Variable(0) + Variable(1), 12)));
}

TEST(Facts, ForgetAVariablesOldExtent) {
  const Expr size = Open(0, 4, 12);
  Facts facts;
  facts.Bind(0, size);
  EXPECT_TRUE(facts.Proves(Less(Variable(0), size)));
  facts.Bind(0, 100);
  EXPECT_FALSE(facts.Proves(Less(Variable(0), size)));
}

TEST(Facts, AnswerAtOnceForDeeplyNestedTerms) {
  Facts facts;
  facts.Bind(0, 100);
  facts.Bind(1, Variable(0) + 1);
  Expr nested = Variable(1);
  for (int n = 0; n < 100; ++n) nested = Max(nested + Variable(1), Variable(0)) / 2;
  EXPECT_GE(facts.Bounds(facts.Simplify(nested)).min, 0);
}

}  // namespace
}  // namespace hone::ir
