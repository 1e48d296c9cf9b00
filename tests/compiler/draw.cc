#include "tests/compiler/draw.h"

#include <array>
#include <cmath>

#include "tests/compiler/execute.h"
#include "tests/compiler/random_chain.h"
#include "tests/compiler/random_convolution.h"
#include "tests/compiler/random_kernel.h"
#include "tests/compiler/random_product.h"
#include "tests/compiler/random_schedule.h"

namespace hone {
namespace {

constexpr std::array kGpus = {"sm_90", "opencl", "sm_80"};

std::string SourceOf(int number, bool gpu, std::mt19937_64& random,
                     language::Ranges* ranges = nullptr) {
  if (number % 7 == 0) return RandomConvolution(random, ranges);
  if (number % (gpu ? 5 : 11) == 0) return RandomChain(random, ranges);
  const bool product = gpu ? number % 4 == 1 : ranges != nullptr && number % 8 == 1;
  return product ? RandomProduct(random, ranges) : RandomKernel(random, ranges);
}

std::string OpenSourceOf(int number, bool gpu, std::mt19937_64& random, language::Ranges& ranges) {
  std::string source;
  while (ranges.empty()) source = SourceOf(number, gpu, random, &ranges);
  return source;
}

absl::StatusOr<schedule::Schedule> FromFamilies(const ir::Program& program,
                                                const target::Target& target,
                                                std::mt19937_64& random) {
  const int threads = 1 + random() % 3;
  if (random() % 8 == 0) return rules::PlainSchedule(program, target, threads);
  const rules::Space space(program, target, {.threads = threads});
  return space.Build(RandomPoint(space, random));
}

}  // namespace

rules::Point RandomPoint(const rules::Space& space, std::mt19937_64& random) {
  const std::vector<rules::Point> starts = space.Starts();
  rules::Point point = starts[random() % 2 * (random() % starts.size())];
  for (size_t changes = random() % 4 * point.size() / 2; changes > 0; --changes) {
    rules::Point next = point;
    const size_t n = random() % point.size();
    next[n] = space.parameters()[n]
                  .values[random() % std::min<size_t>(space.parameters()[n].values.size(), 8)];
    if (std::isfinite(space.Estimate(next))) point = next;
  }
  return point;
}

bool Draw::IsFromFamilies(int number, bool gpu) {
  if (gpu) return number % 8 % 3 == 0 || number % 4 == 1;
  return number % 3 == 0 || ((number % 7 == 0 || number % 11 == 0) && number % 3 == 1);
}

Draw::Draw(int number, bool gpu, Sizes sizes)
    : random(number),
      source(sizes == Sizes::kOpen ? OpenSourceOf(number, gpu, random, ranges)
                                   : SourceOf(number, gpu, random)),
      program(ProgramOf(source, ranges)),
      target(gpu ? TargetOf(kGpus[number % kGpus.size()])
                 : RunnableTargets()[std::max(number % 5 - 2, 0) % RunnableTargets().size()]),
      schedule(IsFromFamilies(number, gpu) ? FromFamilies(program, target, random)
                                           : RandomSchedule(program, target, random)) {}

}  // namespace hone
