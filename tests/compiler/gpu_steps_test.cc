// What a GPU's steps come to, and what they refuse.
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "core/lower/lower.h"
#include "gmock/gmock.h"
#include "tests/compiler/execute.h"

namespace hone {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

std::string Matmul(const char* type, int terms = 96) {
  return absl::Substitute(R"(kernel k(A: $0[32, $1], B: $0[$1, 16]) -> (C: f32[32, 16]) {
    C[i, j] = sum[k < $1](f32(A[i, k]) * f32(B[k, j])) })",
                          type, terms);
}

// One warp for each 16 rows, with both operands in shared memory.
constexpr char kWarpTile[] = R"(
cache_read C A
cache_read C B
split C i 2 8
split C j 2 4 2
split C k 16
reorder C i.0 j.0 k.0 k.1 i.2 j.2 i.1 j.1 j.3
bind C i.0 block
bind C i.2 thread
bind C j.2 thread
unroll C i.1
unroll C j.1
unroll C j.3
compute_at A.cache C k.0
compute_at B.cache C k.0
split A.cache d1 8
split B.cache d1 8
bind A.cache d0 thread
bind B.cache d0 thread
vectorize A.cache d1.1
vectorize B.cache d1.1
)";

// Checks the result too.
std::string LoopsOf(const std::string& source, const std::string& steps,
                    const char* target = "sm_80") {
  const schedule::Schedule schedule = ScheduleOf(ProgramOf(source), steps);
  EXPECT_EQ(Discrepancy(schedule, TargetOf(target)), "") << steps;
  return lower::Print(lower::Lower(schedule, TargetOf(target)).value());
}

TEST(GpuSteps, SharedTilesAreCopiedWideBetweenBarriers) {
  EXPECT_THAT(LoopsOf(Matmul("f32"), kWarpTile),
              AllOf(HasSubstr("block A.cache: f32[16, 16]"), HasSubstr("copy 4 to A.cache"),
                    HasSubstr("barrier")));
}

TEST(GpuSteps, APipelineCopiesAheadHoweverShortItsLoop) {
  for (int terms : {16, 40, 96}) {
    EXPECT_THAT(LoopsOf(Matmul("f32", terms), absl::StrCat(kWarpTile, "pipeline C k.0 4")),
                AllOf(HasSubstr("async copy 4 to B.cache"), HasSubstr("wait 2")));
  }
}

TEST(GpuSteps, ATileThatIsComputedWaitsInRegisters) {
  const std::string source = absl::StrReplaceAll(
      Matmul("f32"), {{"C[i, j] =", "let P[d0 < 32, d1 < 96] = abs(A[d0, d1]) C[i, j] ="},
                      {"A[i, k]", "P[i, k]"}});
  const std::string steps =
      absl::StrReplaceAll(kWarpTile, {{"cache_read C A", ""}, {"A.cache", "P"}});
  EXPECT_THAT(LoopsOf(source, steps + "pipeline C k.0 2"), HasSubstr("waiting"));
}

TEST(GpuSteps, MatrixInstructionsTakeOperandsThatLieEitherWay) {
  for (const char* type : {"f16", "bf16"}) {
    EXPECT_THAT(
        LoopsOf(Matmul(type), absl::StrCat(kWarpTile, "tensorize C k.1")),
        AllOf(HasSubstr("load matrix 4"), HasSubstr("load transposed 4"), HasSubstr("multiply")));
  }
}

// Two groups, side by side, with each operand's rows along its lines or along the terms.
std::string GroupTile(const char* type, const char* left, const char* right, int depth) {
  const bool is_byte = type[1] == '8';
  const std::string source = absl::Substitute(
      R"(kernel k(A: $0[256, 256], B: $0[256, 256]) -> (C: $1[64, 128]) {
        C[i, j] = sum[k < 256]($1(A[$2]) * $1(B[$3])) })",
      type, is_byte ? "i32" : "f32", left, right);
  std::string steps = absl::Substitute(R"(
cache_read C A
cache_read C B
split C i 2 8
split C j 8 4 2
split C k 4 $0
reorder C k.0 k.1 k.2 j.0 i.0 i.2 j.2 i.1 j.1 j.3
)",
                                       is_byte ? 32 : 16);
  for (const char* loop : {"j.0", "i.0", "i.2", "j.2"})
    absl::StrAppend(&steps, "bind C ", loop, " thread\n");
  for (const char* loop : {"k.1", "i.1", "j.1", "j.3"})
    absl::StrAppend(&steps, "unroll C ", loop, "\n");
  for (const char* tile : {"A.cache", "B.cache"}) {
    absl::SubstituteAndAppend(
        &steps, "compute_at $0 C k.0\nsplit $0 d1 8\nbind $0 d0 thread\nvectorize $0 d1.1\n", tile);
  }
  steps += "tensorize C k.2\n";
  if (depth > 1) absl::StrAppend(&steps, "pipeline C k.0 ", depth);
  return LoopsOf(source, steps, "sm_90");
}

TEST(GpuGroups, AGroupOfWarpsMultipliesTilesThatLieEitherWay) {
  EXPECT_THAT(GroupTile("f16", "i, k", "k, j", 1), HasSubstr("group multiply 64"));
  EXPECT_THAT(GroupTile("bf16", "k, i", "j, k", 2), HasSubstr("group multiply 64"));
}

TEST(GpuGroups, AGroupsMultipliesRunOnWhereThePipelineHasABufferToSpare) {
  EXPECT_THAT(GroupTile("i8", "i, k", "j, k", 3),
              AllOf(HasSubstr("group wait 4"), HasSubstr("group wait 0")));
}

TEST(GpuGroups, BytesThatDoNotLieAlongTheTermsAreLeftToEachWarp) {
  EXPECT_THAT(GroupTile("i8", "i, k", "k, j", 1),
              AllOf(HasSubstr("multiply"), Not(HasSubstr("group"))));
}

TEST(GpuSteps, AnyNumberOfThreadsMayShareAReduction) {
  const char* source =
      R"(kernel k(X: f32[5, 333]) -> (Y: i64[5]) { Y[i] = argmax[j < 333](X[i, j]) })";
  for (const auto& [lanes, rows] : {std::pair(32, 1), {64, 3}, {24, 2}, {7, 5}}) {
    for (const char* order : {"i.1 j.1", "j.1 i.1"}) {
      const std::string loops = LoopsOf(
          source, absl::Substitute(
                      "split Y.argmax j $0\nsplit Y.argmax i $1\nreorder Y.argmax i.0 j.0 $2\n"
                      "bind Y.argmax i.0 block\nbind Y.argmax i.1 thread\nbind Y.argmax j.1 thread",
                      lanes, rows, order));
      EXPECT_THAT(loops, testing::AnyOf(HasSubstr("exchange"), HasSubstr(".parts")));
    }
  }
}

TEST(GpuSteps, AValueStaysInRegistersOnlyIfItsOwnThreadReadsIt) {
  const auto loops = [](const char* index) {
    return LoopsOf(
        absl::Substitute(
            "kernel k(X: f32[3, 64]) -> (Y: f32[3, 64]) { let P[i < 3, j < 64] = exp(X[i, j]) "
            "Y[i, j] = P[i, $0] }",
            index),
        "bind Y i block\nbind Y j thread\ncompute_at P Y i\nbind P j thread");
  };
  EXPECT_THAT(loops("j"), AllOf(HasSubstr("stack P: f32[1]"), Not(HasSubstr("barrier"))));
  EXPECT_THAT(loops("63 - j"), AllOf(HasSubstr("block P: f32[1, 64]"), HasSubstr("barrier")));
}

TEST(GpuRefusal, NamesTheLoopAndTheReason) {
  const ir::Program program = ProgramOf(Matmul("f16", 4096));
  const std::string tile = kWarpTile;
  for (const auto& [steps, reason] : std::vector<std::pair<std::string, std::string>>{
           {"bind C k block", "loop `k` of `C` cannot be bound to blocks: it is a reduction's"},
           {"bind C j block",
            "loop `j` of `C` cannot be bound to blocks: it is inside a loop that is not"},
           {"bind C i warp", "a loop is bound to `block` or to `thread`"},
           {"bind C k thread",
            "loop `k` of `C` cannot be bound: that makes 4096 threads in a block, and sm_80 allows "
            "1024"},
           {"split C k 8\nreorder C k.1 j k.0\nbind C k.1 thread",
            "`k.1` of `C` cannot be bound to threads"},
           {"cache_read C A\nbind C i thread\ncompute_at A.cache C j\nbind A.cache d0 thread",
            "inside another's threads"},
           {"cache_read C A\ncompute_at A.cache C i\nsplit A.cache d1 2\nbind A.cache d1.1 "
            "thread\npitch A.cache 99999",
            "with `A.cache`, a block would have 208192 bytes of shared memory, and sm_80 allows "
            "166912"},
           {"bind C i thread\npipeline C k 2", "loop `k` of `C` cannot be pipelined"},
           {"pipeline C k 9", "2 to 8 buffers"},
           {"parallel C i", "`C` has the step `parallel`, which is for a CPU"},
           {"pitch C 4", "`C` is an output"},
           {"split C k 8\ntensorize C k.1", "it must run 16 times"},
           {absl::StrReplaceAll(tile, {{"j 2 4 2", "j 2 2 2"}}) + "tensorize C k.1", "8 by 4"},
           {absl::StrReplaceAll(tile, {{"i 2 8", "i 6 8"}}) + "tensorize C k.1",
            "its tiles must be whole"},
           {absl::StrReplaceAll(tile, {{"i.1 j.1 j.3", "j.1 i.1 j.3"}}) + "tensorize C k.1",
            "move only one factor"}}) {
    EXPECT_THAT(RefusalOf(program, steps, "sm_80"), HasSubstr(reason)) << steps;
  }
  EXPECT_THAT(RefusalOf(program, "bind C i block"),
              HasSubstr("which is for a GPU, and x86-64-v3 is not one"));
  EXPECT_THAT(RefusalOf(program, "reorder C k j\nvectorize C j\ntensorize C k"),
              HasSubstr("only a GPU"));
}

TEST(GpuRefusal, SaysThatADeviceLacksDoubles) {
  target::Target target = TargetOf("opencl");
  target.gpu.doubles = false;
  const ir::Program program =
      ProgramOf("kernel k(X: f32[4]) -> (Y: f32[4]) { Y[i] = f32(exp(f64(X[i]))) }");
  EXPECT_EQ(lower::Lower(DefaultOf(program, target), target).status(),
            absl::InvalidArgumentError("kernel k uses f64, which opencl lacks"));
}

TEST(GpuRefusal, SaysWhyAStageIsNoMatrixProduct) {
  const ir::Program program =
      ProgramOf(R"(kernel k(A: f32[8, 8], B: f32[8, 8]) -> (Y: f32[8, 8], Z: f32[8]) {
    Y[i, j] = sum[k < i + 1](A[i, k] * B[k, j])
    Z[i] = sum[k < 8](A[i, k] * B[i, k]) })");
  EXPECT_THAT(RefusalOf(program, "matrix Y 8 8 8"), HasSubstr("its length varies"));
  EXPECT_THAT(RefusalOf(program, "matrix Z 8 8 8"),
              HasSubstr("no two axes that move different operands"));
}

}  // namespace
}  // namespace hone
