// The inline maths against the C library's long doubles, over each function's whole range.
#include <bit>
#include <cmath>
#include <iostream>
#include <limits>
#include <random>

#include "absl/strings/substitute.h"
#include "gtest/gtest.h"
#include "tests/compiler/execute.h"

namespace hone {
namespace {

struct Function {
  const char* call;
  long double (*exact)(long double, long double);
  double ulps;  // The bound that docs/architecture.md gives.
};

constexpr Function kFunctions[] = {
    {"exp(X[i])", [](long double x, long double) { return std::exp(x); }, 2.5},
    {"log(X[i])", [](long double x, long double) { return std::log(x); }, 1.5},
    {"tanh(X[i])", [](long double x, long double) { return std::tanh(x); }, 3},
    {"erf(X[i])", [](long double x, long double) { return std::erf(x); }, 6},
    {"sin(X[i])", [](long double x, long double) { return std::sin(x); }, 1},
    {"cos(X[i])", [](long double x, long double) { return std::cos(x); }, 1},
    {"pow(X[i], P[i])", [](long double x, long double y) { return std::pow(x, y); }, 1},
};

// Every pair of special values, then any bits at all, then moderate values of many sizes.
template <typename T, typename Bits>
std::pair<std::vector<T>, std::vector<T>> Arguments(size_t count) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> special = {0,
                            0.5,
                            1,
                            2,
                            3,
                            1e4,
                            Limits::denorm_min(),
                            Limits::min(),
                            Limits::max(),
                            Limits::infinity(),
                            Limits::quiet_NaN()};
  for (size_t n = 0, size = special.size(); n < size; ++n) special.push_back(-special[n]);
  std::vector<T> first;
  std::vector<T> second;
  for (T x : special) {
    first.insert(first.end(), special.size(), x);
    second.insert(second.end(), special.begin(), special.end());
  }
  std::mt19937_64 random(count);
  std::uniform_real_distribution<T> unit(-1, 1);
  while (first.size() < count) {
    const T bits = std::bit_cast<T>(static_cast<Bits>(random()));
    first.push_back(first.size() % 2 == 0 && !std::isnan(bits)
                        ? bits
                        : std::ldexp(unit(random), random() % 13 - 2));
    second.push_back(std::ldexp(unit(random), random() % 6));
  }
  return {first, second};
}

template <typename T>
double Ulps(T got, long double exact) {
  const T rounded = static_cast<T>(exact);
  if (!std::isfinite(rounded) || !std::isfinite(got))
    return got == rounded || (std::isnan(got) && std::isnan(rounded)) ? 0 : HUGE_VAL;
  const int exponent = std::max(std::ilogb(exact), std::numeric_limits<T>::min_exponent - 1);
  return std::ldexp(std::abs(got - exact), std::numeric_limits<T>::digits - 1 - exponent);
}

template <typename T, typename Bits>
void ExpectAccurate(const char* type, const target::Target& target) {
  constexpr int kCount = 200003;
  const auto [first, second] = Arguments<T, Bits>(kCount);
  for (const auto& [call, exact, bound] : kFunctions) {
    const ir::Program program = ProgramOf(absl::Substitute(
        "kernel k(X: $0[$1], P: $0[$1]) -> (Y: $0[$1]) { Y[i] = $2 }", type, kCount, call));
    const auto outputs = Execute(ScheduleOf(program, "split Y i 16\nvectorize Y i.1"), target,
                                 {TensorOf(first), TensorOf(second)});
    ASSERT_TRUE(outputs.ok()) << outputs.status();
    const std::vector<T> got = ElementsOf<T>((*outputs)[0]);
    std::pair<double, int> worst;
    for (int n = 0; n < kCount; ++n)
      worst = std::max(worst, {Ulps(got[n], exact(first[n], second[n])), n});
    std::cout << type << " " << call << ": " << worst.first << " ulp\n";
    EXPECT_LE(worst.first, bound) << call << " at " << first[worst.second] << ", "
                                  << second[worst.second];
  }
}

class Maths : public testing::TestWithParam<target::Target> {};

TEST_P(Maths, SinglePrecisionIsWithinItsBound) {
  ExpectAccurate<float, uint32_t>("f32", GetParam());
}
TEST_P(Maths, DoublePrecisionIsWithinItsBound) {
  ExpectAccurate<double, uint64_t>("f64", GetParam());
}

INSTANTIATE_TEST_SUITE_P(Target, Maths, testing::ValuesIn(RunnableTargets()), NameOfTarget);

}  // namespace
}  // namespace hone
