#include "core/reference/checker.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/ir/work.h"
#include "core/reference/interpreter.h"
#include "core/reference/latitude.h"
#include "core/reference/milestones.h"
#include "core/reference/sample.h"
#include "core/status/macros.h"

namespace hone::reference {
namespace {

using ir::Type;

// In expression nodes.
constexpr double kSmallProgram = 1e7;
constexpr int64_t kSampleWork = 10'000'000;

// Elements are compared this many at a time, and singly only where that finds a difference.
constexpr int64_t kBlock = 1024;

double Tolerance(Type type) {
  if (type == Type::kF64) return 1e-12;
  if (type == Type::kF32) return 1e-4;
  if (type == Type::kF16) return 4e-3;
  return type == Type::kBF16 ? 3e-2 : 0;
}

// A bool is its byte, since only 0 and 1 are right.
ir::Scalar LoadRaw(const TensorView& tensor, int64_t offset) {
  return Load(tensor.type == Type::kBool ? Type::kU8 : tensor.type, tensor.data, offset);
}

// Of the finite ones among `count` values.
template <typename Values>
double RootMeanSquare(Type type, int64_t count, Values value_at) {
  if (!IsFloat(type)) return 0;
  double largest = 1;  // Only the square of an f64 can leave a double's range.
  if (type == Type::kF64) {
    largest = std::numeric_limits<double>::min();
    for (int64_t n = 0; n < count; ++n) {
      const double size = std::fabs(ir::ToReal(value_at(n)));
      if (std::isfinite(size)) largest = std::max(largest, size);
    }
  }
  const double scale = 1 / largest;
  double squares = 0;
  int64_t finite = 0;
  for (int64_t n = 0; n < count; ++n) {
    const double value = ir::ToReal(value_at(n)) * scale;
    if (!std::isfinite(value)) continue;
    squares += value * value;
    ++finite;
  }
  return largest * std::sqrt(squares / static_cast<double>(std::max<int64_t>(finite, 1)));
}

bool IsClose(Type type, ir::Scalar value, const Range& right, double rms) {
  const Number number = ToNumber(type, value);
  if (std::isnan(number)) return right.nan;
  if (right.contains(number)) return true;
  const auto near = [&](Number end) {
    return std::isfinite(end) &&
           std::fabs(number - end) <= Tolerance(type) * (std::fabs(end) + rms);
  };
  return near(right.low) || near(right.high);
}

// False wherever either side is not finite.
template <typename T>
bool AllClose(const void* got, const void* expected, int64_t count, T tolerance, T rms) {
  const auto* a = static_cast<const T*>(got);
  const auto* b = static_cast<const T*>(expected);
  int far = 0;
  for (int64_t n = 0; n < count; ++n)
    far |= !(std::fabs(a[n] - b[n]) - tolerance * std::fabs(b[n]) <= tolerance * rms);
  return far == 0;
}

bool BlockMatches(const TensorView& got, const Tensor& expected, int64_t start, int64_t count,
                  double rms) {
  const Type type = expected.type;
  const void* a = static_cast<const std::byte*>(got.data) + start * Bytes(type);
  const void* b = &expected.bytes[start * Bytes(type)];
  if (std::memcmp(a, b, count * Bytes(type)) == 0) return true;
  if (type == Type::kF64) return AllClose<double>(a, b, count, Tolerance(type), rms);
  return type == Type::kF32 && AllClose<float>(a, b, count, Tolerance(type), rms);
}

std::string Show(Type type, ir::Scalar value) {
  if (IsFloat(type)) return absl::StrFormat("%.*g", type == Type::kF64 ? 17 : 9, ir::ToReal(value));
  return absl::StrFormat("%.0f", ToNumber(type, value));
}

}  // namespace

struct Checker::State {
  State(const ir::Program& program, absl::Span<const TensorView> inputs,
        std::vector<Tensor> outputs, std::vector<double> known_rms = {})
      : program(program),
        ids(OutputIds(program)),
        expected(std::move(outputs)),
        rms(std::move(known_rms)),
        latitude(program, inputs) {
    if (!rms.empty()) return;
    for (const TensorView& tensor : Views(expected)) {
      rms.push_back(RootMeanSquare(tensor.type, tensor.size(),
                                   [&](int64_t offset) { return LoadRaw(tensor, offset); }));
    }
  }

  std::optional<std::string> Judge(size_t output, int64_t offset, ir::Scalar got,
                                   ir::Scalar wanted) {
    const Type type = expected[output].type;
    if (got == wanted || IsClose(type, got, Range::Of(type, wanted), rms[output]) ||
        IsClose(type, got, latitude.Element(ids[output], offset), rms[output]))
      return std::nullopt;
    return absl::StrFormat("%s[%s] is %s, but should be %s", program.stages[ids[output]].name,
                           absl::StrJoin(PositionOf(expected[output].shape, offset), ", "),
                           Show(type, got), Show(type, wanted));
  }

  const ir::Program& program;
  std::vector<int> ids;
  std::vector<Tensor> expected;
  std::vector<double> rms;
  Latitude latitude;
};

Checker::Checker(std::unique_ptr<State> state) : state_(std::move(state)) {}
Checker::Checker(Checker&&) noexcept = default;
Checker& Checker::operator=(Checker&&) noexcept = default;
Checker::~Checker() = default;

bool Checker::IsSmall(const ir::Program& program) {
  return CountWork(program).nodes <= kSmallProgram;
}

absl::StatusOr<Checker> Checker::FromInterpreter(const ir::Program& program,
                                                 absl::Span<const TensorView> inputs) {
  HONE_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, Interpret(program, inputs));
  return Checker(std::make_unique<State>(program, inputs, std::move(outputs)));
}

absl::StatusOr<Checker> Checker::FromOutputs(const ir::Program& program,
                                             absl::Span<const TensorView> inputs,
                                             std::vector<Tensor> outputs, uint64_t seed,
                                             int sizes) {
  HONE_RETURN_IF_ERROR(CheckFit(program, InputIds(program), inputs));
  const std::vector<int> milestones = Milestones(program);
  const ir::Program cut = CutAtMilestones(program, milestones);
  const std::vector<int> ids = OutputIds(cut);
  HONE_RETURN_IF_ERROR(CheckFit(cut, ids, Views(outputs)));
  std::vector<TensorView> given(inputs.begin(), inputs.end());
  for (int id : milestones)
    given.push_back(outputs[std::ranges::find(ids, id) - ids.begin()].view());

  State confirming(cut, given, std::move(outputs));
  Evaluator evaluator(cut, given);
  for (size_t n = 0; n < ids.size(); ++n) {
    const TensorView output = confirming.expected[n].view();
    HONE_ASSIGN_OR_RETURN(
        const std::vector<Sampled> samples,
        Sample(evaluator, cut, ids[n], seed, kSampleWork / sizes / std::ssize(ids)));
    // Huge wrong values must not widen the tolerance by which they are judged.
    const double sampled_rms = RootMeanSquare(output.type, static_cast<int64_t>(samples.size()),
                                              [&](int64_t at) { return samples[at].value; });
    confirming.rms[n] = std::min(confirming.rms[n], 4 * sampled_rms);
    for (const auto& [offset, value] : samples) {
      if (const auto mismatch = confirming.Judge(n, offset, LoadRaw(output, offset), value))
        return absl::DataLossError(*mismatch);
    }
  }
  confirming.expected.resize(OutputIds(program).size());
  return Checker(std::make_unique<State>(program, inputs, std::move(confirming.expected),
                                         std::move(confirming.rms)));
}

bool Checker::ExpectsOnlyNaN() const {
  return std::ranges::all_of(Views(state_->expected), [](const TensorView& tensor) {
    const int64_t size = tensor.size();
    for (int64_t offset = 0; offset < size; ++offset) {
      if (!std::isnan(ToNumber(tensor.type, LoadRaw(tensor, offset)))) return false;
    }
    return true;
  });
}

std::optional<std::string> Checker::FindMismatch(absl::Span<const TensorView> outputs) {
  if (const absl::Status fit = CheckFit(state_->program, state_->ids, outputs); !fit.ok())
    return std::string(fit.message());
  for (size_t n = 0; n < outputs.size(); ++n) {
    const TensorView expected = state_->expected[n].view();
    const int64_t size = expected.size();
    for (int64_t start = 0; start < size; start += kBlock) {
      const int64_t end = std::min(start + kBlock, size);
      if (BlockMatches(outputs[n], state_->expected[n], start, end - start, state_->rms[n]))
        continue;
      for (int64_t offset = start; offset < end; ++offset) {
        if (auto mismatch =
                state_->Judge(n, offset, LoadRaw(outputs[n], offset), LoadRaw(expected, offset)))
          return mismatch;
      }
    }
  }
  return std::nullopt;
}

}  // namespace hone::reference
