// What steps do and refuse, from their text to the loop program.
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "core/ir/canonical.h"
#include "core/language/language.h"
#include "core/lower/lower.h"
#include "core/reference/inputs.h"
#include "core/reference/interpreter.h"
#include "core/schedule/text.h"
#include "core/status/macros.h"
#include "gmock/gmock.h"

namespace hone::schedule {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr char kDense[] = R"(
  kernel dense(A: f32[50, 2000], B: const f32[2000, 37]) -> (Y: f32[50, 37], Top: f32[50]) {
    let Z[i < 50, j < 37] = sum[k < 2000](A[i, k] * B[k, j])
    let R[i < 50, j < 37] = max(Z[i, j], 0)
    Y[i, j] = R[i, j] + 1
    Top[i] = max[j < 37](R[i, j])
  })";

constexpr char kBlur[] = R"(
  kernel blur(X: i32[40, 64]) -> (Y: i32[38, 64], Twice: i32[38, 64]) {
    let H[y < 40, x < 64] = sum[s < 3](pad(X[y, x + s - 1], 0))
    Y[y, x] = H[y, x] + H[y + 1, x] + H[y + 2, x]
    Twice[y, x] = 2 * X[y, x]
  })";

constexpr char kRagged[] = R"(
  kernel ragged(X: f32[4, 9], Pick: i64[4], Length: i32[4]) -> (Y: f32[4], Count: i64[4]) {
    let Half[r < 4] = Length[r] / 2
    let Row[r < 4] = X[r, 0] * 2
    Y[r] = Row[Pick[r]]
    Count[r] = sum[n < Half[r]](n)
  })";

ir::Program ProgramOf(const char* source) { return language::Compile(source)->program; }

absl::StatusOr<lower::LoopProgram> LoopsOf(const char* source, const std::string& steps) {
  HONE_ASSIGN_OR_RETURN(const Schedule schedule, Parse(ProgramOf(source), steps, "my.steps"));
  return lower::Lower(schedule, *target::Named("x86-64-v3"));
}

std::string TextOf(const char* source, const std::string& steps) {
  const absl::StatusOr<lower::LoopProgram> loops = LoopsOf(source, steps);
  return loops.ok() ? lower::Print(*loops) : loops.status().ToString();
}

TEST(Steps, AnIllegalOneIsRefusedWithItsLoopAndTheReason) {
  const struct {
    const char* source;
    const char* steps;
    const char* message;
  } cases[] = {
      {kDense, "tile Z i 4", "my.steps:1: there is no step `tile`"},
      {kDense, "\n# note\nsplit Q i 4", "my.steps:3: there is no tensor `Q`"},
      {kDense, "split Z q 4", "`Z` has no loop `q`; it has i j k"},
      {kDense, "split Z i 4\nunroll Z i", "`Z` has no loop `i`; it has i.0 i.1 j k"},
      {kDense, "split A d0 4", "`A` is not computed"},
      {kDense, "split Z i", "`split` is written like"},
      {kDense, "split Z i four", "`split` is written like"},
      {kDense, "split Z i 99999999999999999999", "`split` is written like"},
      {kDense, "unroll Z i j", "`unroll` is written like"},
      {kDense, "split Z i 0", "a count must be from 1"},
      {kDense, "split Z i -4", "a count must be from 1"},
      {kDense, "parallel Z k", "loop `k` of `Z` cannot be parallel: it is a reduction's"},
      {kDense, "parallel Z i\nparallel Z j",
       "loop `j` of `Z` cannot be parallel: it is inside another"},
      {kDense, "parallel R i\ncompute_at Z R i\nparallel Z j",
       "loop `j` of `Z` cannot be parallel: it is inside another"},
      {kDense, "vectorize Z j", "loop `j` of `Z` cannot be vectorised: it is not innermost"},
      {kDense, "vectorize Y j\nreorder Y j i",
       "loop `j` of `Y` is vectorised, so it must stay innermost"},
      {kDense, "vectorize Y j\nsplit Y j 4", "loop `j` of `Y` is already"},
      {kDense, "unroll Z k", "loop `k` of `Z` is too long to unroll"},
      {kDense, "unroll Z i\nunroll Z j", "loop `j` of `Z` is too long to unroll"},
      {kDense, "reorder Z i i", "loop `i` of `Z` is listed twice"},
      {kDense, "reorder Z k j", "loop `k` of `Z` would add more than 1024 partial sums"},
      {kDense, "fuse Z j i", "loop `i` of `Z` is not directly inside `j`"},
      {kDense, "fuse Z j k", "only one of them is a reduction's"},
      {kDense, "inline Z", "`Z` cannot be inlined: it is a reduction"},
      {kDense, "inline Y", "`Y` cannot be inlined: it is an output"},
      {kDense, "inline R\nunroll R j", "`R` was inlined"},
      {kDense, "split R i 2\ninline R", "`R` has loop steps already"},
      {kDense, "factor Z i 4", "loop `i` of `Z` is not a reduction's"},
      {kDense, "pack Y B d0 d1", "`Y` does not read `B`"},
      {kDense, "pack Z B d1/16 d0", "must hold each element of `B` once"},
      {kDense, "pack Z B d1/16 d0 d1%8", "must hold each element of `B` once"},
      {kDense, "pack Z B d0 d1 d1", "must hold each element of `B` once"},
      {kDense, "pack Z B d0 d1 d2", "must hold each element of `B` once"},
      {kDense, "pack Z B d1/0 d0", "must hold each element of `B` once"},
      {kDense, "pack Z B j k", "`j` is not part of a layout"},
      {kDense, "pack Z B d1/1000000000000 d0 d1%1000000000000", "`B.pack` would be too large"},
      {kDense, "pad Z A", "`Z` has no `pad` of `A`"},
      {kDense, "compute_at Y Top i", "it is an output"},
      {kDense, "compute_at Z Z i", "that is its own loop"},
      {kDense, "compute_at R Y i",
       "`R` cannot be computed in loop `i` of `Y`: `Top` reads it outside that loop"},
      {kDense, "compute_at R Z i", "nothing in that loop reads it"},
      {kDense, "vectorize R j\ncompute_at Z R j", "the loop is vectorised"},
      {kDense, "compute_at Z R i\nsplit R i 2", "loop `i` of `R` holds a stage"},
      {kDense, "store_at Z R i", "`Z` needs `compute_at` before `store_at`"},
      {kDense, "compute_at Z R i\nstore_at Z R j", "`Z` cannot be stored in loop `j` of `R`"},
      {kDense, "compute_with Y Top i", "the two have different shapes"},
      {kDense, "compute_with R Y i", "`Y` reads it before that stage is done"},
      {kBlur, "parallel Y y\ncompute_at H Y y\nstore_at H", "threads would overwrite each other"},
      {kBlur, "compute_at H Y y\nfold_storage H y", "`H` needs `store_at` before `fold_storage`"},
      {kBlur, "compute_with Twice Y y", "swap the two"},
      {kBlur, "split Twice y 4\nreorder Twice y.1 y.0\ncompute_with Y Twice y.1",
       "tiles may overlap"},
      {kRagged, "inline Row", "it is read at an index that is checked at run time"},
      {kRagged, "compute_at Half Count r", "it is the bound of a reduction in `Count`"},
      {kRagged, "reorder Count n r",
       "loop `n` of `Count` has a bound that is known only at run time"},
  };
  for (const auto& [source, steps, message] : cases) {
    const absl::Status status = LoopsOf(source, steps).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument) << steps;
    EXPECT_THAT(std::string(status.message()), HasSubstr(message)) << steps;
  }
}

TEST(Steps, ARewriteLeavesAProgramWithTheSameMeaning) {
  const ir::Program program = ProgramOf(kBlur);
  const std::vector<reference::Tensor> inputs = reference::MakeInputs(program, 1);
  const auto result = [&](const char* steps) {
    return reference::Interpret(Parse(program, steps, "")->program(), reference::Views(inputs))
        ->at(0)
        .bytes;
  };
  for (const char* steps :
       {"pad H X", "pack H X d1/7 d0 d1%7", "pack Y H d0%3 d1/4%5 d0/3 d1/20 d1%4",
        "cache_read Y H", "cache_write H\ninline H", "factor H s 2", "pad H X\ninline X.pad"}) {
    EXPECT_EQ(result(steps), result("")) << steps;
  }
}

constexpr char kEveryStep[] = R"(pad H X
cache_read Y H
pack Twice X d1/8 d0 d1%8
cache_write Twice
factor H s 2
inline Twice.local
split Y x 2 8
fuse Y x.0 x.1
reorder H s.part x
unroll H.part s
vectorize Y x.2
parallel Twice y
compute_at H.cache Y y
store_at H.cache
fold_storage H.cache d0
compute_with Y Twice y
prefetch Twice X.pack y 2
)";

TEST(Text, IsPrintedAsItWasWritten) {
  EXPECT_EQ(Print(*Parse(ProgramOf(kBlur), kEveryStep, "")), kEveryStep);
}

TEST(Text, MayHaveAByteOrderMarkTabsCommentsAndCrlf) {
  const char* saved = "\xEF\xBB\xBFsplit\tY  x 8 # tiles\r\n\r\n  vectorize Y x.1";
  EXPECT_EQ(Print(*Parse(ProgramOf(kBlur), saved, "")), "split Y x 8\nvectorize Y x.1\n");
}

TEST(Text, SurvivesTheJourneyThroughCanonicalNames) {
  const ir::Program program = ProgramOf(kBlur);
  const ir::Program anonymous = ir::Anonymize(program);
  const std::string stored = Print(*Replay(anonymous, Parse(program, kEveryStep, "")->steps()));
  EXPECT_THAT(stored, Not(HasSubstr("Twice")));
  EXPECT_EQ(Print(*Replay(program, Parse(anonymous, stored, "")->steps())), kEveryStep);
}

TEST(Loops, ConstantsArePackedInCreate) {
  const std::vector<std::string> parts =
      absl::StrSplit(TextOf(kDense, "pack Z B d1/8 d0 d1%8"), "\nrun:\n");
  ASSERT_EQ(parts.size(), 2);
  EXPECT_THAT(parts[0], HasSubstr("constant B.pack: f32[5, 2000, 8]"));
  EXPECT_THAT(parts[0], Not(HasSubstr("B.kept")));
  EXPECT_THAT(parts[1], Not(HasSubstr(" B[")));
}

TEST(Loops, NoTermOfATileWithTailsIsTestedOrMasked) {
  const std::string text = TextOf(kDense,
                                  "pack Z B d1/16 d0 d1%16\nsplit Z i 6\nsplit Z j 16\nreorder Z "
                                  "j.0 i.0 k i.1 j.1\nunroll Z i.1\nvectorize Z j.1");
  int products = 0;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (!absl::StrContains(line, "fma(")) continue;
    ++products;
    EXPECT_FALSE(absl::StrContains(line, " if ") || absl::StrContains(line, " where ")) << line;
  }
  // Tiles of 6 and 2 rows, by 2 vectors and 1.
  EXPECT_EQ(products, (6 + 2) * (2 + 1));
}

TEST(Loops, AProducerIsStoredForItsRegionOnly) {
  EXPECT_THAT(TextOf(kBlur, "split Y y 4\ncompute_at H Y y.0"), HasSubstr("stack H: i32[6, 64]"));
  EXPECT_THAT(TextOf(kBlur, "compute_at H Y y\nstore_at H\nfold_storage H y"),
              HasSubstr("shared H: i32[4, 64]"));
}

TEST(Loops, ARegionIsNotWidenedByAnInnerSplitOrAClampedReader) {
  EXPECT_THAT(TextOf(kBlur, "split Y x 24\nsplit Y x.1 16\ncompute_at H Y x.0"),
              HasSubstr("H: i32[3, 24]"));
  const char* chain = R"(kernel chain(X: f32[999]) -> (Y: f32[999]) {
    let A[i < 999] = exp(X[i])
    let B[i < 999] = pad(A[i - 1], 0) + pad(A[i + 1], 0)
    Y[i] = pad(B[i - 1], 0) + pad(B[i + 1], 0) + A[i] })";
  EXPECT_THAT(TextOf(chain, "split Y i 8\ncompute_at B Y i.0\ncompute_at A Y i.0"),
              HasSubstr("A: f32[12]"));
  EXPECT_THAT(TextOf(chain,
                     "split Y i 8\ncache_read B A\ncompute_at B Y i.0\ncompute_at A.cache B "
                     "i\ncompute_at A Y i.0"),
              testing::ContainsRegex("A: f32.1[23]."));
}

TEST(Loops, IndexArithmeticThatWouldGrowWithoutEndIsRefused) {
  std::string steps;
  for (std::string loop = "k"; loop.size() < 5000; loop = absl::StrCat(loop, ".1*", loop, ".0")) {
    absl::SubstituteAndAppend(&steps, "split Z $0 7\nreorder Z $0.1 $0.0\nfuse Z $0.1 $0.0\n",
                              loop);
  }
  EXPECT_THAT(TextOf(kDense, steps), HasSubstr("split and fused too many times"));
}

TEST(Loops, ScratchMemoryIsReusedAlongAChain) {
  std::string source = "kernel chain(T0: f32[1024]) -> (Y: f32[1024]) {";
  for (int n = 1; n <= 100; ++n)
    absl::StrAppend(&source, " let T", n, "[i < 1024] = T", n - 1, "[i] + 1");
  EXPECT_EQ(LoopsOf((source + " Y[i] = T100[i] }").c_str(), "")->scratch_bytes, 2 * 4096);
}

}  // namespace
}  // namespace hone::schedule
