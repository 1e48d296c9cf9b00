#include "core/emit/gpu/fields.h"

#include <cmath>

#include "absl/strings/substitute.h"
#include "core/emit/gpu/expressions.h"

namespace hone::emit {
namespace {

using ir::Expr;
using ir::Op;

constexpr int kMantissaBits = 23;
constexpr int kExponentBias = 127;

// If `value` is `op` with a constant on the right, it becomes the left side, and this gives the
// right.
std::optional<int64_t> Strip(Op op, Expr& value) {
  const std::optional<int64_t> right = value->op == op ? ir::AsInteger(value[1]) : std::nullopt;
  if (right) value = Expr(value[0]);
  return right;
}

}  // namespace

std::optional<std::string> PrintField(const lower::LoopProgram& program, const Expr& cast) {
  Expr value = cast[0];
  if (cast->type != ir::Type::kF32 || value->type != ir::Type::kI32) return std::nullopt;
  const int64_t zero = Strip(Op::kSub, value).value_or(0);
  const int64_t mask = Strip(Op::kBitAnd, value).value_or(-1) & 0xff;
  const int64_t shift = Strip(Op::kShiftRight, value).value_or(0);
  if (zero < 0 || zero > 0xff || shift < 0 || shift > 7 || value->op != Op::kCast)
    return std::nullopt;
  const Expr load = value[0];
  if (load->op != Op::kLoad || load->type != ir::Type::kU8 || !ir::IsTrue(load[1]))
    return std::nullopt;
  const lower::Buffer& bytes = program.buffers[load->id];
  const std::optional<int64_t> index = ir::AsInteger(load[0]);
  if (!index || bytes.scope != lower::Scope::kRegister || bytes.elements() % 4 != 0)
    return std::nullopt;

  const int position = static_cast<int>(*index % 2 * 8 + shift);
  return absl::Substitute(
      "(f32_of_bits(and_or(((w4*)$0)[$1] >> $2, $3, $4)) - $5)", BufferName(load->id), *index / 4,
      *index / 2 % 2 * 16, (mask & (0xff >> shift)) << position,
      (kExponentBias + kMantissaBits - position) << kMantissaBits,
      PrintConstant(ir::Real(ir::Type::kF32, std::ldexp(1, kMantissaBits - position) + zero)));
}

}  // namespace hone::emit
