#include "tests/worker/gpu/sample.h"

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "core/language/language.h"
#include "worker/builder/build.h"
#include "worker/builder/nvrtc.h"
#include "worker/process/child.h"
#include "worker/runner/protocol.h"

namespace hone::worker {
namespace {

constexpr char kCudaWords[] = R"(
#define KERNEL extern "C" __global__ void
#define PARAMETER(name) volatile int* name
#define AT(name, index) name[index]
#define I ((int)(blockIdx.x * blockDim.x + threadIdx.x))
)";

constexpr char kOpenClWords[] = R"(
#define KERNEL kernel void
#define PARAMETER(name) global char* name, ulong name##_offset
#define AT(name, index) ((global volatile int*)(name + name##_offset))[index]
#define I ((int)get_global_id(0))
)";

// Scratch memory starts as -1, so the element after the sums can count the calls.
constexpr char kKernels[] = R"(
#define N 1001
#define FAULT(name, fault) \
  KERNEL name(PARAMETER(from), PARAMETER(to), PARAMETER(a) CHECK) { \
    if (I < N) { int value = AT(from, I); fault; AT(to, I) = value; } }
KERNEL copy(PARAMETER(from), PARAMETER(to) CHECK) { if (I < N) AT(to, I) = AT(from, I); }
KERNEL sum(PARAMETER(a), PARAMETER(w), PARAMETER(to) CHECK) {
  if (I < N) { AT(to, I) = AT(a, I) + AT(w, I); FAIL_IF(AT(a, I) == 123456789); }
}
FAULT(writes_nothing, return)
FAULT(writes_half, if (I > N / 2) return)
FAULT(writes_past_the_end, AT(to, N) = 0)
FAULT(writes_before_the_start, AT(to, -1) = 0)
FAULT(writes_its_input, AT(a, 5) = 0)
FAULT(adds_to_its_output, value += AT(to, I))
FAULT(reads_scratch, value += AT(from, N))
FAULT(wrong_later, if (I == 0 && ++AT(from, N) > 0) ++value)
FAULT(needs_alignment, if ((unsigned long)&AT(to, 0) % 16 != 0) ++value)
FAULT(fails_a_check, FAIL_IF(I == 3))
FAULT(crashes, AT(to, 1L << 60) = 0)
FAULT(hangs_later, if (I == 0 && ++AT(from, N) > 0) while (AT(from, N) > 0) continue)
)";

constexpr char kWithChecks[] = R"(
#define CHECK , PARAMETER(failed)
#define FAIL_IF(condition) if (condition) AT(failed, 0) = 1
)";
constexpr char kWithoutChecks[] = "#define CHECK\n#define FAIL_IF(condition)\n";

enum BufferId { kGivenW, kA, kY, kKeptW, kSums };

emit::Launch Launch(const std::string& name, std::vector<int> buffers) {
  return {name, (kSampleCount + 63) / 64, 64, 0, std::move(buffers)};
}

}  // namespace

Sample::Sample(const std::string& target_name, bool checks)
    : target(target::Named(target_name).value()),
      program(language::Compile(
                  "kernel add(A: i32[N], W: const i32[N]) -> (Y: i32[N]) { Y[i] = A[i] + W[i] }",
                  {.dimensions = {{"N", kSampleCount}}})
                  ->program) {
  using lower::Scope;
  constexpr ir::Type kType = ir::Type::kI32;
  if (checks) program.checks = {kSampleCheck};
  loops = {.name = "add",
           .parameters = {{"W", ir::Role::kConstantInput, kType, {kSampleCount}},
                          {"A", ir::Role::kInput, kType, {kSampleCount}},
                          {"Y", ir::Role::kOutput, kType, {kSampleCount}}},
           .checks = program.checks,
           .buffers = {{"W", kType, Scope::kArgument, {}, 0},
                       {"A", kType, Scope::kArgument, {}, 0},
                       {"Y", kType, Scope::kArgument, {}, 1},
                       {"W", kType, Scope::kConstant, {}, 64},
                       {"Sums", kType, Scope::kShared, {}, 128}},
           .constant_bytes = 64 + 4 * kSampleCount,
           .scratch_bytes = 128 + 4 * (kSampleCount + 1)};
  code = {absl::StrCat(target.isa == target::Isa::kCuda ? kCudaWords : kOpenClWords,
                       checks ? kWithChecks : kWithoutChecks, kKernels),
          {Launch("copy", {kGivenW, kKeptW})},
          {Launch("sum", {kA, kKeptW, kSums}), Launch("copy", {kSums, kY})}};
}

Sample& Sample::EndingWith(const std::string& kernel) {
  code.run.back() = Launch(kernel, {kSums, kY, kA});
  return *this;
}

std::string Sample::Library(const std::string& name) const {
  return BuildLibrary(Module().bitcode, name).value();
}

bool HasNvrtc() { return !absl::IsFailedPrecondition(CompileCuda("", 80).status()); }

bool UseOpenCl() {
  setenv("POCL_CACHE_DIR", HONE_TEST_DIR "/pocl", 1);
  Child runner("hone-runner");
  runner.Request(Message::Of(RunnerRequest{.verb = RunnerRequest::Verb::kListGpus,
                                           .isa = static_cast<int>(target::Isa::kOpenCl)}));
  return runner.Reply().ok();
}

bool UseFakeCuda() {
#ifdef HONE_CUDA_INCLUDE_DIR
  setenv("LD_LIBRARY_PATH", HONE_TEST_DIR, 1);
  return HasNvrtc();
#else
  return false;
#endif
}

}  // namespace hone::worker
