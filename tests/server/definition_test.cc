#include "server/definition.h"

#include <random>

#include "core/ir/serialize.h"
#include "core/ir/work.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/code.h"

namespace hone::server {
namespace {

constexpr char kVaried[] = R"(
kernel k0(X: f16[6, 20], At: i32[6], W: const f32[20, 9]) -> (Y: f32[6, 9], Best: i64[6]) {
  let Tap = f32[1, 2, 1]
  let Blur[i < 6, k < 20] = sum[t < 3](f32(pad(X[At[i], k + t - 1], 0)) * Tap[t])
  Y[i, j] = i < j ? exp(sum[k < 20](Blur[i, k] * W[k, j])) : 0
  Best[i] = argmax[j < i + 1](Y[i, j])
})";

ir::Program Varied() { return language::Compile(kVaried)->program; }

Kernel Net() { return {.program = {.name = "net"}, .is_model = true}; }

absl::StatusOr<Kernel> StoredAndRead(ir::Program program) {
  return CompileStored(DefinePart({.program = std::move(program)}, Net()));
}

// Changes one field of the program, or of one of its nodes.
void Damage(ir::Program& program, std::mt19937& random) {
  const auto draw = [&](size_t count) { return static_cast<int>(random() % count); };
  ir::Stage& stage = program.stages[draw(program.stages.size())];
  const auto damage = [&](ir::Expr& expr) {
    int position = draw(expr->size);
    expr = ir::Rewrite(expr, [&](const ir::Expr& each) {
      if (position-- != 0) return each;
      ir::Node node = *each;
      const int field = draw(7);
      if (field == 0) node.op = static_cast<ir::Op>(draw(48));
      if (field == 1) node.type = static_cast<ir::Type>(draw(15));
      if (field == 2) node.id = draw(12) - 1;
      if (field == 3) node.component = draw(4) - 1;
      if (field == 4) node.bits = (int64_t{1} << draw(63)) * (draw(3) - 1);
      if (field == 5) node.args.resize(draw(4), expr);
      if (field == 6) std::ranges::shuffle(node.args, random);
      return ir::Expr(std::move(node));
    });
  };
  const int part = draw(16);
  if (part == 0) stage.role = static_cast<ir::Role>(draw(6));
  if (part == 1) stage.types.resize(draw(3), ir::Type::kF32);
  if (part == 2) stage.axes.resize(draw(4), {"n", 3});
  if (part == 3) program.parameters[draw(program.parameters.size())] = draw(12) - 1;
  if (part == 4) stage.reduction.reset();
  if (part == 5) stage.table.resize(draw(4), ir::Zero(ir::Type::kF32));
  if (part == 6 && !stage.axes.empty()) damage(stage.axes[draw(stage.rank())].extent);
  if (part == 7 && stage.reduction) damage(stage.reduction->combiner[0]);
  if (part == 8 && stage.reduction) damage(stage.reduction->axes[0].extent);
  if (part > 8 && stage.computed()) damage(stage.values[0]);
}

TEST(Definition, GivesBackTheKernel) {
  const Kernel kernel = StoredAndRead(Varied()).value();
  EXPECT_EQ(kernel.hash, KernelOf(Varied()).hash);
  EXPECT_EQ(kernel.program.name, "net.k0");
}

TEST(Definition, TextThatIsNoProgramIsRefused) {
  const std::string source = DefinePart(KernelOf(Varied()), Net()).source;
  for (const std::string& text : {source + "!", source.substr(0, 42), source.substr(0, 10)})
    EXPECT_TRUE(absl::IsInvalidArgument(CompileStored({.source = text}).status())) << text;
}

TEST(Definition, AStageThatReadsItselfIsRefused) {
  ir::Program program = Varied();
  const int id = program.parameters.back();
  program.stages[id].reduction.reset();
  program.stages[id].values = {ir::Read(ir::Type::kI64, id, {ir::Variable(0)})};
  EXPECT_THAT(StoredAndRead(program).status().ToString(), testing::HasSubstr("a value is wrong"));
}

// --gtest_repeat draws others.
TEST(Definition, ADamagedProgramIsRefusedOrSafeToCompile) {
  static std::mt19937 random;
  Subject subject{.target = target::Named("x86-64-v3").value()};
  int refused = 0;
  constexpr int kDraws = 200;
  for (int n = 0; n < kDraws; ++n) {
    ir::Program program = Varied();
    while (ir::Serialize(program) == ir::Serialize(Varied())) Damage(program, random);
    absl::StatusOr<Kernel> kernel = StoredAndRead(program);
    refused += absl::IsInvalidArgument(kernel.status()) ? 1 : 0;
    if (!kernel.ok()) continue;
    subject.kernel = *std::move(kernel);
    EXPECT_GE(ir::CountWork(subject.kernel.program).bytes, 0);
    Lower(subject, schedule::Schedule(subject.kernel.program)).IgnoreError();
  }
  EXPECT_GT(refused, kDraws / 2);
}

}  // namespace
}  // namespace hone::server
