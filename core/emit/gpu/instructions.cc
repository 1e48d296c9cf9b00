#include "core/emit/gpu/instructions.h"

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "core/emit/gpu/expressions.h"
#include "core/lower/gpu/matrix.h"

namespace hone::emit {
namespace {

using absl::Substitute;

std::string PtxType(ir::Type type) {
  return type == ir::Type::kI8 ? "s8" : std::string(ir::Name(type));
}

}  // namespace

std::string PrintAsyncCopy(const std::string& to, const std::string& from,
                           const std::string& condition, int bytes) {
  // Only the widest may go round the first cache.
  return Substitute(
      R"(asm volatile("cp.async.$0.shared.global [%0], [%1], $1, %2;" :: "r"(in_shared($2)), )"
      R"("l"(__cvta_generic_to_global($3)), "r"($4 ? $1 : 0) : "memory");)",
      bytes == target::kWidestAccess ? "cg" : "ca", bytes, to, from, condition);
}

std::string PrintLoadMatrix(const lower::Statement& load, const std::string& to,
                            const std::string& from) {
  std::vector<std::string> places;
  std::vector<std::string> words;
  for (int n = 0; n < load.lanes; ++n) {
    places.push_back(absl::StrCat("%", n));
    words.push_back(Substitute(R"("=r"(((w4*)$0)[$1]))", to, n));
  }
  return Substitute(
      R"(asm volatile("ldmatrix.sync.aligned.m8n8.x$0$1.shared.b16 {$2}, [%$0];" : $3 )"
      R"(: "r"(in_shared($4)) : "memory");)",
      load.lanes, load.kind == lower::Statement::Kind::kLoadTransposed ? ".trans" : "",
      absl::StrJoin(places, ", "), absl::StrJoin(words, ", "), from);
}

std::vector<std::string> PrintMultiply(const lower::LoopProgram& program,
                                       const lower::Statement& multiply, const std::string& first) {
  const lower::Buffer& left = program.buffers[multiply.operands[0]];
  const lower::Buffer& right = program.buffers[multiply.operands[1]];
  const bool is_float = ir::IsFloat(left.type);
  const std::string instruction =
      Substitute("mma.sync.aligned.m16n8k$0.row.col.$1.$2.$3.$1", is_float ? 16 : 32,
                 is_float ? "f32" : "s32", PtxType(left.type), PtxType(right.type));
  const int64_t columns = 2 * lower::PairsOf(right);
  std::vector<std::string> lines;
  for (int64_t row = 0; row < lower::PairsOf(left); row += 2) {
    for (int64_t column = 0; column < columns; column += 2) {
      std::vector<std::string> sums;
      std::vector<std::string> words;
      const auto add_word = [&](int side, int64_t word) {
        words.push_back(
            Substitute(R"("r"(((w4*)$0)[$1]))", BufferName(multiply.operands[side]), word));
      };
      for (int n = 0; n < 4; ++n) {
        sums.push_back(Substitute(R"("+$0"($1[$2 + $3]))", is_float ? "f" : "r",
                                  BufferName(multiply.id), first,
                                  (row + n / 2) * columns + column + n % 2));
        add_word(0, (row + n % 2) * 2 + n / 2);
      }
      for (int half : {0, 1}) add_word(1, column + half);
      lines.push_back(Substitute(
          R"(asm volatile("$0 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : $1 : $2);)",
          instruction, absl::StrJoin(sums, ", "), absl::StrJoin(words, ", ")));
    }
  }
  return lines;
}

std::string PrintGroupMultiply(const lower::LoopProgram& program, const lower::Statement& multiply,
                               const std::string& first,
                               const std::array<std::string, 2>& operands) {
  const bool is_float = ir::IsFloat(multiply.value->type);
  const int count = multiply.lanes / 2;
  std::vector<std::string> places;
  std::vector<std::string> sums;
  for (int n = 0; n < count; ++n) {
    const int columns = count / 2;
    places.push_back(absl::StrCat("%", n));
    sums.push_back(Substitute(R"("+$0"($1[$2 + $3]))", is_float ? "f" : "r",
                              BufferName(multiply.id), first,
                              n / 2 % 2 * columns + n / 4 * 2 + n % 2));
  }
  const auto descriptor = [&](int side, const ir::Expr& load) {
    return Substitute(R"("l"(describe($0, $1)))", operands[side],
                      program.buffers[load->id].panels->rows * lower::kPanelBytes);
  };
  return absl::StrCat(
      Substitute(R"(asm volatile("wgmma.fence.sync.aligned; )"
                 "wgmma.mma_async.sync.aligned.m64n$0k$1.$2.$3.$4 {$5}, %$6, %$7, 1",
                 multiply.lanes, is_float ? 16 : 32, is_float ? "f32" : "s32",
                 PtxType(multiply.value->type), PtxType(multiply.mask->type),
                 absl::StrJoin(places, ", "), count, count + 1),
      is_float ? Substitute(", 1, 1, $0, $1", multiply.operands[0], multiply.operands[1]) : "",
      Substitute(R"(; wgmma.commit_group.sync.aligned;" : $0 : $1, $2 : "memory");)",
                 absl::StrJoin(sums, ", "), descriptor(0, multiply.value),
                 descriptor(1, multiply.mask)));
}

std::string PrintGroupWait(const lower::LoopProgram& program, const lower::Statement& wait) {
  const lower::Buffer& buffer = program.buffers[wait.id];
  // Naming the sums keeps the compiler from reading them earlier.
  std::vector<std::string> sums;
  for (int64_t n = 0; wait.lanes == 0 && n < buffer.elements(); ++n) {
    sums.push_back(Substitute(R"("+$0"($1[$2]))", ir::IsFloat(buffer.type) ? "f" : "r",
                              BufferName(wait.id), n));
  }
  return Substitute(R"(asm volatile("wgmma.wait_group.sync.aligned $0;" : $1 :: "memory");)",
                    wait.lanes, absl::StrJoin(sums, ", "));
}

}  // namespace hone::emit
