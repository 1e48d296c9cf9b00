// Transposes, interleaves, strided and reversed accesses, and streaming stores. Every tensor lies
// against a page that faults, so none of these may stray.
#include <random>

#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/compiler/execute.h"

namespace hone {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kTypes[] = {"f32", "u8", "f32", "bf16", "f64", "i16", "bool"};

// Y is written down its columns, and Z is read so.
ir::Program Transposes(const char* type, int rows, int columns) {
  return ProgramOf(
      absl::Substitute("kernel k(A: $0[$2, $1], B: $0[$1, $2]) -> (Y: $0[$1, $2], Z: $0[$2, $1]) {"
                       "  Y[r, c] = A[c, r]\n Z[c, r] = B[r, c] }",
                       type, rows, columns));
}

std::string Tiles(int rows, int columns) {
  std::string steps;
  for (const char* stage : {"Y", "Z"}) {
    absl::SubstituteAndAppend(&steps,
                              "split $0 r $1\nsplit $0 c $2\nreorder $0 r.0 c.0 c.1 r.1\n"
                              "unroll $0 c.1\nvectorize $0 r.1\n",
                              stage, rows, columns);
  }
  return steps;
}

class Movement : public testing::TestWithParam<target::Target> {};

TEST_P(Movement, ATileOfAnyShapeIsTransposed) {
  std::mt19937_64 random(1);
  for (int draw = 0; draw < 21; ++draw) {
    const int rows = 1 + random() % 40;
    const int columns = 5 + random() % 30;
    const int height = 2 << random() % 5;
    const std::string steps = Tiles(height, 2 + random() % 16);
    EXPECT_EQ(
        Discrepancy(ScheduleOf(Transposes(kTypes[draw % 7], rows, columns), steps), GetParam()), "")
        << kTypes[draw % 7] << " " << rows << " " << columns << "\n"
        << steps;
  }
}

TEST_P(Movement, ChannelsAreInterleavedAndTakenApart) {
  std::mt19937_64 random(2);
  for (int draw = 0; draw < 21; ++draw) {
    const int rows = 1 + random() % 100;
    const std::string steps = Tiles(4 << random() % 4, 4);
    EXPECT_EQ(Discrepancy(ScheduleOf(Transposes(kTypes[draw % 7], rows, 2 + draw % 3), steps),
                          GetParam()),
              "")
        << draw << " " << rows << "\n"
        << steps;
  }
}

TEST_P(Movement, StridedReversedAndPaddedReadsStayInTheirTensor) {
  for (const char* type : {"f32", "u8", "f16"}) {
    const ir::Program program = ProgramOf(absl::Substitute(
        R"(kernel k(X: $0[5, 75]) -> (Y: f32[5, 37], R: $0[5, 75], P: $0[7, 9, 5]) {
          Y[n, i] = f32(X[n, 2 * i]) - f32(X[n, 2 * i + 1]) * f32(X[n, 2 * i + 2]) + f32(X[n, 74 - 2 * i])
          R[n, i] = X[n, 74 - i]
          P[y, x, c] = pad(X[c, y * 15 + x - 16], 1) })",
        type));
    EXPECT_EQ(Discrepancy(ScheduleOf(program,
                                     "split Y i 16\nvectorize Y i.1\nvectorize R i\n"
                                     "split P x 3\nunroll P x.1\nvectorize P c"),
                          GetParam()),
              "")
        << type;
  }
}

TEST_P(Movement, StreamedStoresTakeAnyAlignment) {
  for (const char* type : {"f32", "u8"}) {
    const ir::Program program = ProgramOf(
        absl::Substitute("kernel k(X: $0[70, 131]) -> (Y: $0[70, 131]) {"
                         "  let T[i < 70, j < 131] = X[i, j] + 1\n Y[i, j] = T[69 - i, j] * 2 }",
                         type));
    EXPECT_EQ(Discrepancy(ScheduleOf(program,
                                     "parallel T i\nvectorize T j\nstream T\n"
                                     "parallel Y i\nvectorize Y j\nstream Y"),
                          GetParam()),
              "")
        << type;
  }
}

INSTANTIATE_TEST_SUITE_P(Target, Movement, testing::ValuesIn(RunnableTargets()), NameOfTarget);

TEST(Shuffles, LeaveNoAccessToSingleLanes) {
  for (const char* name : {"x86-64-v3", "x86-64-v4", "armv8-a"}) {
    for (const int columns : {2, 3, 4, 7, 8, 14}) {
      EXPECT_THAT(AssemblyOf(ScheduleOf(Transposes("f32", 32, columns), Tiles(16, columns)),
                             target::Named(name).value()),
                  Not(ContainsRegex("gather|scatter|vinsertps|vextractps|vmovss|\\.s }\\[")))
          << name << " " << columns;
    }
  }
}

TEST(Stream, StoresPastTheCachesAndFences) {
  const ir::Program program = ProgramOf("kernel k(X: f32[64]) -> (Y: f32[64]) { Y[i] = X[i] * 2 }");
  EXPECT_THAT(AssemblyOf(ScheduleOf(program, "vectorize Y i\nstream Y"),
                         target::Named("x86-64-v3").value()),
              testing::AllOf(HasSubstr("vmovnt"), HasSubstr("sfence")));
}

TEST(Stream, IsRefusedForAReduction) {
  EXPECT_THAT(RefusalOf(ProgramOf("kernel k(X: f32[4]) -> (Y: f32[]) { Y[] = sum[i < 4](X[i]) }"),
                        "stream Y"),
              HasSubstr("`Y` cannot be streamed"));
}

}  // namespace
}  // namespace hone
