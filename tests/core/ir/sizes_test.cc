#include "core/ir/sizes.h"

#include <gtest/gtest.h>

#include <random>
#include <ranges>

#include "core/ir/printer.h"
#include "core/ir/serialize.h"
#include "core/ir/validate.h"

namespace hone::ir {
namespace {

Expr Batch() { return Open(0, 1, 4); }
Expr Length() { return Open(1, 2, 9); }
std::vector<Dimension> Dimensions() { return {{"B", {1, 4}}, {"T", {2, 9}}}; }

std::string Spelt(const Expr& expr) {
  const auto name = [](int id) { return std::string(1, static_cast<char>('i' + id)); };
  return Print(expr, name, name, Dimensions());
}

// i < B, j < T and k < 3.
Facts InsideLoops() {
  Facts facts;
  for (const auto& [id, extent] : {std::pair(0, Batch()), {1, Length()}, {2, 3}})
    facts.Bind(id, extent);
  return facts;
}

TEST(OpenSizes, CancelInAReshape) {
  const Facts facts = InsideLoops();
  const Expr row = Variable(0) * Length() + Variable(1);
  EXPECT_EQ(Spelt(facts.Simplify(row / Length())), "i");
  EXPECT_EQ(Spelt(facts.Simplify(row % Length())), "j");
  EXPECT_EQ(Spelt(facts.Simplify((row * 3 + Variable(2)) / (Length() * 3))), "i");
  EXPECT_EQ(Spelt(facts.Simplify(Batch() * 6 * Length() / (Length() * 2))), "B * 3");
  EXPECT_EQ(Spelt(facts.Simplify(Variable(2) / Length() * Length() + Variable(2) % Length())), "k");
}

TEST(OpenSizes, CountTiles) {
  Facts facts;
  facts.Bind(0, PiecesOf(Length(), 4));
  EXPECT_TRUE(facts.Proves(Less(Variable(0) * 4, Length())));
  EXPECT_FALSE(facts.Proves(Less(Variable(0) * 4 + 1, Length())));
  EXPECT_EQ(facts.Bounds(PiecesOf(Length(), 4) - Length() / 4), (Interval{0, 1}));
}

TEST(OpenSizes, StayPositiveInProductsAndClamps) {
  const Facts none;
  EXPECT_EQ(none.Bounds(none.Simplify(Batch() * (Length() - 1))), (Interval{1, 32}));
  EXPECT_EQ(none.Bounds(none.Simplify((Length() - 1) * (Length() - 1))), (Interval{1, 64}));
  EXPECT_EQ(none.Bounds(Length() - Max(Length() - 3, 0)), (Interval{2, 3}));
}

Expr DrawIndex(std::mt19937_64& random, int depth) {
  const auto below = [&](int count) { return static_cast<int>(random() % count); };
  const Expr sizes[] = {Batch(),      Length(),     Batch() * Length(),
                        Length() * 3, Length() + 1, Length() - 3};
  if (depth == 0) {
    const int kind = below(6);
    return kind < 3 ? Variable(kind) : kind < 5 ? sizes[below(2)] : Expr(below(9) - 2);
  }
  const Expr left = DrawIndex(random, depth - 1);
  const Op op = static_cast<Op>(static_cast<int>(Op::kAdd) + below(9) % 7);
  if (op < Op::kMul || op > Op::kMod) return Make(op, {left, DrawIndex(random, below(depth))});
  return Make(op, {left, below(2) == 0 ? sizes[below(6)] : Expr(below(6) - 1)});
}

TEST(OpenSizes, AreProvedAsTheyEvaluateAtEverySize) {
  for (int seed = 0; seed < 1500; ++seed) {
    std::mt19937_64 random(seed);
    Facts facts = InsideLoops();
    const Expr slack = DrawIndex(random, seed % 4);
    facts.Assume(LessEqual(0, slack));
    const Expr subject = DrawIndex(random, 1 + seed % 5);
    const Expr bound = DrawIndex(random, seed % 3);
    const Expr simple = facts.Simplify(subject);
    const Expr less = facts.Simplify(Less(subject, bound));
    const Interval range = facts.Bounds(subject);
    for (int n = 0; n < 60; ++n) {
      const Sizes sizes = {1 + n % 4, static_cast<int64_t>(2 + random() % 8)};
      const std::vector<Expr> point = {random() % sizes[0], random() % sizes[1], n % 3};
      const auto at = [&](const Expr& expr) { return Evaluate(Substitute(expr, point), sizes); };
      if (at(slack) < 0) continue;
      const auto told = [&] { return Spelt(subject) + ", given 0 <= " + Spelt(slack); };
      ASSERT_EQ(at(simple), at(subject)) << told() << " as " << Spelt(simple);
      ASSERT_TRUE(Holds({range}, {at(subject)})) << told();
      ASSERT_EQ(at(less), at(subject) < at(bound)) << told() << " against " << Spelt(bound);
    }
  }
}

TEST(Sources, ReadBareDimensionsFirstAndSolveForTheRest) {
  const std::vector<Source> sources = FindSources({{Batch() + Length() * 2 + 1}, {5, Batch()}});
  ASSERT_EQ(sources.size(), 2);
  EXPECT_EQ(std::tuple(sources[0].dimension, sources[0].tensor, sources[0].axis),
            std::tuple(0, 1, 1));
  EXPECT_EQ(std::tuple(sources[1].dimension, sources[1].scale), std::tuple(1, 2));
  EXPECT_EQ(Spelt(sources[1].rest), "B + 1");
  EXPECT_TRUE(FindSources({{Batch() * Length(), Length() / 2}}).empty());
}

Program Copying() {
  const std::vector<Axis> axes = {{"i", Batch()}, {"j", Length() + 1}};
  return {
      .stages = {{"X", Role::kInput, {Type::kF32}, axes},
                 {"Y", Role::kOutput, {Type::kF32}, axes, {Read(Type::kF32, 0, Variables(0, 2))}}},
      .parameters = {0, 1},
      .dimensions = Dimensions()};
}

TEST(OpenPrograms, KeepTheirDimensionsUntilAllAreBound) {
  const Program some = Restrict(Copying(), {{3, 3}, {2, 5}});
  EXPECT_EQ(PrintShape(Extents(some.stages[1]), some.dimensions), "3, T + 1");
  EXPECT_EQ(Shape(some.stages[1]), (Sizes{3, 6}));
  EXPECT_TRUE(Validate(some).ok());
  const Program bound = Bind(Copying(), {3, 4});
  EXPECT_TRUE(bound.dimensions.empty());
  EXPECT_EQ(Extents(bound.stages[0]), (std::vector<Expr>{3, 5}));
}

TEST(OpenPrograms, AreStoredWithTheirRangesAndRefusedWithOthers) {
  Program program = Deserialize(Serialize(Copying())).value();
  EXPECT_EQ(Print(program), Print(Copying()));
  EXPECT_TRUE(Validate(program).ok());
  program.dimensions[1].range.max = 100;
  EXPECT_FALSE(Validate(program).ok());
}

}  // namespace
}  // namespace hone::ir
