// The inline maths against the C library's long doubles, over each function's whole range.
#include <dlfcn.h>

#include <bit>
#include <cmath>
#include <iostream>
#include <limits>
#include <random>
#include <thread>

#include "absl/strings/substitute.h"
#include "core/emit/llvm.h"
#include "core/lower/lower.h"
#include "core/runtime/interface.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/compiler/execute.h"
#include "worker/builder/build.h"
#include "worker/process/file.h"

namespace hone {
namespace {

struct Function {
  const char* call;
  long double (*exact)(long double, long double);
  double ulps;              // The bound that docs/architecture.md gives.
  double (*quick)(double);  // Exact enough for f32; null for a function of two arguments.
};

constexpr Function kFunctions[] = {
    {"exp(X[i])", [](long double x, long double) { return std::exp(x); }, 2, std::exp},
    {"log(X[i])", [](long double x, long double) { return std::log(x); }, 1.5, std::log},
    {"tanh(X[i])", [](long double x, long double) { return std::tanh(x); }, 3, std::tanh},
    {"erf(X[i])", [](long double x, long double) { return std::erf(x); }, 6, std::erf},
    {"sin(X[i])", [](long double x, long double) { return std::sin(x); }, 1, std::sin},
    {"cos(X[i])", [](long double x, long double) { return std::cos(x); }, 1, std::cos},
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
  for (const auto& [call, exact, bound, quick] : kFunctions) {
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

TEST_P(Maths, LimitsAreExact) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const ir::Program program = ProgramOf(R"(kernel k(X: f32[5]) -> (Y: f32[3, 5]) {
    Y[n, i] = n == 0 ? exp(X[i]) : n == 1 ? tanh(X[i]) : erf(X[i]) })");
  const auto outputs = Execute(ScheduleOf(program, "vectorize Y i"), GetParam(),
                               {TensorOf<float>({-kInfinity, -104, 0, 88.72284F, kInfinity})});
  ASSERT_TRUE(outputs.ok()) << outputs.status();
  EXPECT_THAT(
      ElementsOf<float>((*outputs)[0]),
      testing::ElementsAre(0, 0, 1, kInfinity, kInfinity, -1, -1, 0, 1, 1, -1, -1, 0, 1, 1));
}

// A lane out of the usual range sends its whole vector down another path.
TEST_P(Maths, AValueDoesNotDependOnItsNeighbours) {
  const ir::Program program = ProgramOf(R"(kernel k(X: f32[4096]) -> (Y: f32[2, 4096]) {
    Y[n, i] = n == 0 ? exp(X[i]) : log(X[i]) })");
  const reference::Tensor arguments = TensorOf(Arguments<float, uint32_t>(4096).first);
  const auto results = [&](const char* steps) {
    return ElementsOf<float>(
        Execute(ScheduleOf(program, steps), GetParam(), {arguments}).value()[0]);
  };
  const std::vector<float> alone = results("");
  const std::vector<float> together = results("split Y i 32\nvectorize Y i.1");
  for (size_t n = 0; n < alone.size(); ++n)
    ASSERT_TRUE(alone[n] == together[n] || (std::isnan(alone[n]) && std::isnan(together[n]))) << n;
}

INSTANTIATE_TEST_SUITE_P(Target, Maths, testing::ValuesIn(RunnableTargets()), NameOfTarget);

// The greatest error of an f32 function, and where, over every `step`-th run of arguments.
std::pair<double, float> Sweep(const Function& function, uint64_t step) {
  constexpr int64_t kRun = 4096;
  const target::Target& target = RunnableTargets()[0];
  const ir::Program program = ProgramOf(
      absl::Substitute("kernel k(X: f32[$0]) -> (Y: f32[$0]) { Y[i] = $1 }", kRun, function.call));
  const lower::LoopProgram loops =
      lower::Lower(ScheduleOf(program, "split Y i 16\nvectorize Y i.1"), target).value();
  const worker::File file =
      worker::File::InMemory(
          worker::BuildLibrary(emit::EmitBitcode(loops, target, 1).bitcode, "k").value())
          .value();
  void* library = dlopen(file.path().c_str(), RTLD_NOW);
  const auto create = reinterpret_cast<decltype(&HoneCreate)>(dlsym(library, "k_create"));
  const auto run = reinterpret_cast<decltype(&HoneRun)>(dlsym(library, "k_run"));
  const auto destroy = reinterpret_cast<decltype(&HoneDestroy)>(dlsym(library, "k_destroy"));
  const bool periodic = std::isnan(function.quick(HUGE_VAL));

  std::vector<std::pair<double, float>> worst(std::thread::hardware_concurrency());
  const auto work = [&](uint64_t thread) {
    std::vector<float> arguments(kRun);
    std::vector<float> results(kRun);
    const auto describe = [&](std::vector<float>& data) {
      return runtime::DlTensor{data.data(), runtime::kDlCpu, 0, 1, 2, 32, 1, &kRun};
    };
    const runtime::DlTensor tensors[] = {describe(arguments), describe(results)};
    runtime::Instance* instance = nullptr;
    ASSERT_EQ(create(nullptr, 0, nullptr, &instance), nullptr);
    std::pair<double, float> own;
    for (uint64_t turn = thread; turn * step * kRun >> 32 == 0; turn += worst.size()) {
      for (int n = 0; n < kRun; ++n)
        arguments[n] = std::bit_cast<float>(static_cast<uint32_t>(turn * step * kRun + n));
      // There both sides call the C library, which is slow.
      if (periodic && std::abs(arguments[0]) > 0x1p30 && turn % 61 != 0) continue;
      ASSERT_EQ(run(instance, tensors, 2), nullptr);
      for (int n = 0; n < kRun; ++n) {
        const double exact = function.quick(arguments[n]);
        const double binade =
            std::bit_cast<double>(std::bit_cast<uint64_t>(exact) & 0x7ffULL << 52);
        if (results[n] == static_cast<float>(exact) ||
            std::abs(results[n] - exact) <= own.first * 0x1p-23 * std::max(binade, 0x1p-126) ||
            (std::isnan(results[n]) && std::isnan(exact)))
          continue;
        own = std::max(own, {Ulps(results[n], exact), arguments[n]});
      }
    }
    worst[thread] = own;
    destroy(instance);
  };
  std::vector<std::thread> threads(worst.size());
  for (size_t n = 0; n < threads.size(); ++n) threads[n] = std::thread(work, n);
  for (std::thread& thread : threads) thread.join();
  dlclose(library);
  return std::ranges::max(worst);
}

class MathsSweep : public testing::TestWithParam<int> {
 protected:
  static void ExpectWithinBound(uint64_t step) {
    const Function& function = kFunctions[GetParam()];
    const auto [error, argument] = Sweep(function, step);
    std::cout << function.call << ": " << error << " ulp at " << argument << "\n";
    EXPECT_LE(error, function.ulps);
  }
};

TEST_P(MathsSweep, ASampleOfEveryBinadeIsWithinItsBound) { ExpectWithinBound(509); }

// All 2^32 arguments take minutes: run this with --gtest_also_run_disabled_tests.
TEST_P(MathsSweep, DISABLED_EveryArgumentIsWithinItsBound) { ExpectWithinBound(1); }

// All but `pow`, which has two arguments.
INSTANTIATE_TEST_SUITE_P(Function, MathsSweep, testing::Range<int>(0, std::size(kFunctions) - 1));

}  // namespace
}  // namespace hone
