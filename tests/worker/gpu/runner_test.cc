// Gives a real hone-runner libraries for a real OpenCL driver, and for a stand-in for CUDA's.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "core/ir/serialize.h"
#include "core/language/language.h"
#include "tests/worker/gpu/sample.h"
#include "worker/gpus.h"
#include "worker/process/child.h"
#include "worker/runner/protocol.h"

namespace hone::worker {
namespace {

using absl::StatusCode;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using Verb = RunnerRequest::Verb;

constexpr Plan kTimed = {.timing_seconds = 1e-3, .best_seconds = 0.25};

// 0 if it has none.
pid_t ChildOf(pid_t process) {
  pid_t child = 0;
  std::ifstream(absl::StrCat("/proc/", process, "/task/", process, "/children")) >> child;
  return child;
}

std::string Ramp(int32_t first, int32_t step) {
  std::vector<int32_t> values(kSampleCount);
  for (int i = 0; i < kSampleCount; ++i) values[i] = first + i * step;
  return {reinterpret_cast<const char*>(values.data()), 4 * values.size()};
}

class GpuRunner : public testing::Test {
 protected:
  absl::StatusOr<Message> Ask(const RunnerRequest& request, const std::string& file = "",
                              const std::string& text = "") {
    runner_.Request(Message::Of(request, text, file.empty() ? File() : *File::InMemory(file)));
    return runner_.Reply();
  }

  void Load(const Sample& sample, int ordinal = 0) {
    runner_.Stop();
    right_ = sample.Library(kCandidateName);
    EXPECT_TRUE(Ask({Verb::kProgram, 1 << 30, 1, static_cast<int>(sample.target.isa), ordinal},
                    ir::Serialize(sample.program))
                    .ok());
  }

  absl::Status Prepare(const Sample& sample, int ordinal = 0) {
    Load(sample, ordinal);
    return Ask({Verb::kExpect}).status();
  }

  absl::StatusOr<Timing> Measure(const std::string& library, const Plan& plan = kTimed) {
    const absl::StatusOr<Message> reply = Ask({.verb = Verb::kMeasure, .plan = plan}, library);
    if (!reply.ok()) return reply.status();
    return reply->As<Timing>();
  }

  static pid_t ContextsProcess() { return ChildOf(ChildOf(getpid())); }

  // Also expects a right library to pass straight after it, in a new process.
  void ExpectFailure(const Sample& sample, StatusCode code, const std::string& message,
                     const Plan& plan = kTimed) {
    SCOPED_TRACE(sample.code.run.back().name);
    const pid_t before = ContextsProcess();
    const absl::Status status = Measure(sample.Library(kCandidateName), plan).status();
    EXPECT_EQ(status.code(), code) << status;
    EXPECT_THAT(std::string(status.message()), ContainsRegex(message));
    EXPECT_EQ(Measure(right_).status(), absl::OkStatus());
    EXPECT_NE(ContextsProcess(), before);
  }

  Child runner_{"hone-runner"};
  std::string right_;
};

class OpenClRunner : public GpuRunner {
 protected:
  void SetUp() override {
    if (!UseOpenCl()) GTEST_SKIP() << "needs an OpenCL device";
    ASSERT_EQ(Prepare(Sample("opencl")), absl::OkStatus());
  }

  static Sample Faulty(const std::string& kernel) { return Sample("opencl").EndingWith(kernel); }
};

TEST_F(OpenClRunner, RightLibrariesAreCheckedAndTimedInOneContext) {
  const pid_t process = ContextsProcess();
  EXPECT_EQ(Measure(right_, {}).value().count, 0);
  for (const bool cold : {false, true}) {
    const Timing timing = Measure(right_, {.timing_seconds = 1e-3,
                                           .eviction = cold ? Eviction::kAll : Eviction::kNone})
                              .value();
    EXPECT_GT(timing.count, 0);
    EXPECT_GT(timing.samples[0], 0);
  }
  EXPECT_EQ(ContextsProcess(), process);
}

TEST_F(OpenClRunner, ALibraryThatLeavesWrongValuesIsAWrongResult) {
  for (const char* kernel :
       {"writes_nothing", "writes_half", "adds_to_its_output", "wrong_later"}) {
    ExpectFailure(Faulty(kernel), StatusCode::kDataLoss, "Y is not written in full, or changes");
  }
  ExpectFailure(Faulty("reads_scratch"), StatusCode::kDataLoss, "Y\\[0\\]");
}

TEST_F(OpenClRunner, ALibraryThatWritesWhereItMayNotIsCaught) {
  ExpectFailure(Faulty("writes_past_the_end"), StatusCode::kDataLoss, "outside Y");
  ExpectFailure(Faulty("writes_before_the_start"), StatusCode::kDataLoss, "outside Y", {});
  ExpectFailure(Faulty("writes_its_input"), StatusCode::kDataLoss, "wrote to the input A");
}

TEST_F(OpenClRunner, CheckingAloneTriesTensorsThatHaveOnlyTheirElementsAlignment) {
  EXPECT_TRUE(Measure(Faulty("needs_alignment").Library(kCandidateName)).ok());
  ExpectFailure(Faulty("needs_alignment"), StatusCode::kDataLoss, "Y", {});
}

TEST_F(OpenClRunner, ALibraryThatCrashesHangsOrDoesNotLoadCostsOneTrial) {
  ExpectFailure(Faulty("crashes"), StatusCode::kAborted, "died of SIG|the driver failed");
  ExpectFailure(Faulty("hangs_later"), StatusCode::kDeadlineExceeded, "the limit is 0.34 s",
                {.timing_seconds = 1e-3, .best_seconds = 0.01});
  Sample wide("opencl");
  wide.code.run[0].threads = 1 << 20;
  ExpectFailure(wide, StatusCode::kFailedPrecondition, "1048576 threads in a group");
  Sample greedy("opencl");
  greedy.loops.scratch_bytes = int64_t{1} << 45;
  ExpectFailure(greedy, StatusCode::kResourceExhausted, "scratch memory");
  Sample garbled("opencl");
  garbled.code.source = "constant int x = undeclared;";
  ExpectFailure(garbled, StatusCode::kFailedPrecondition, "undeclared");
}

TEST_F(OpenClRunner, AContextThatDiesBetweenTrialsCostsNone) {
  const pid_t process = ContextsProcess();
  ASSERT_GT(process, 0);
  kill(process, SIGKILL);
  // Once it has no other thread and no program, it has all but closed its files.
  while (access(absl::StrCat("/proc/", process, "/exe").c_str(), F_OK) == 0) usleep(5000);
  usleep(200'000);
  EXPECT_EQ(Measure(right_).status(), absl::OkStatus());
}

TEST_F(OpenClRunner, AProgramWithChecksIsTimedAndAFailedOneReported) {
  Sample sample("opencl", /*checks=*/true);
  ASSERT_EQ(Prepare(sample), absl::OkStatus());
  ExpectFailure(sample.EndingWith("fails_a_check"), StatusCode::kOutOfRange, "is out of range");
}

TEST_F(OpenClRunner, ALargeKernelIsCheckedAgainstAConfirmedPlainSchedule) {
  Sample sample("opencl");
  sample.program = language::Compile(
                       "kernel add(A: i32[1001], W: const i32[1001]) -> (Y: i32[1001]) {"
                       "  Y[i] = sum[k < 200000]((A[i] + W[i]) * i32(k % 199999 == 7)) }",
                       {})
                       ->program;
  EXPECT_TRUE(absl::IsFailedPrecondition(Prepare(sample)));
  ASSERT_EQ(Ask({Verb::kExpect}, right_).status(), absl::OkStatus());
  ExpectFailure(Faulty("reads_scratch"), StatusCode::kDataLoss, "Y");
}

TEST_F(OpenClRunner, RunsOnSuppliedInputs) {
  Load(Sample("opencl"));
  ASSERT_TRUE(Ask({Verb::kInput}, Ramp(5, 1), "A").ok() &&
              Ask({Verb::kInput}, Ramp(2, 3), "W").ok());
  ASSERT_EQ(Ask({Verb::kRun}, right_).status(), absl::OkStatus());
  EXPECT_TRUE(*Ask({Verb::kOutput})->file.Read() == Ramp(7, 4));
}

TEST_F(OpenClRunner, AnAbsentDeviceIsNoLibrarysFault) {
  const absl::Status status = Prepare(Sample("opencl"), /*ordinal=*/99);
  EXPECT_TRUE(absl::IsInternal(status));
  EXPECT_THAT(status.message(), HasSubstr("has no device 99"));
}

class CudaRunner : public GpuRunner {
 protected:
  void SetUp() override {
    if (!UseFakeCuda()) GTEST_SKIP() << "needs the CUDA toolkit";
  }
  void TearDown() override {
    unsetenv("FAKE_CHECKS");
    unsetenv("FAKE_CAPABILITY");
  }
};

// The stand-in's clock gives each kernel 5 us, and all else none.
TEST_F(CudaRunner, TimesTheKernelsAndNothingElse) {
  for (const bool checks : {false, true}) {
    if (checks) setenv("FAKE_CHECKS", "1", 1);
    ASSERT_EQ(Prepare(Sample("sm_80", checks), /*ordinal=*/1), absl::OkStatus());
    EXPECT_EQ(Measure(right_, {}).status(), absl::OkStatus());
    for (const Eviction eviction : {Eviction::kNone, Eviction::kAll}) {
      EXPECT_NEAR(Measure(right_, {1e-3, 0, eviction}).value().samples[0], 10e-6, 1e-9);
    }
  }
}

TEST_F(CudaRunner, TheTrialAfterAFaultHasAFreshContext) {
  ASSERT_EQ(Prepare(Sample("sm_80")), absl::OkStatus());
  ExpectFailure(Sample("sm_80").EndingWith("crashes"), StatusCode::kAborted, "ILLEGAL_ADDRESS");
  ExpectFailure(Sample("sm_80").EndingWith("writes_nothing"), StatusCode::kDataLoss, "Y");
}

TEST_F(CudaRunner, GpusOfOneModelAreOneDeviceWhateverTheirMemory) {
  setenv("FAKE_CAPABILITY", "86", 1);
  const FoundGpus found = FindGpus();
  ASSERT_GE(found.gpus.size(), 2);
  const v1::Device& device = found.gpus[1].device;
  EXPECT_EQ(found.gpus[1].local_name, "cuda:1");
  EXPECT_EQ(device.name(), "nvidia-fake-80gb");
  EXPECT_EQ(device.fingerprint(), found.gpus[0].device.fingerprint());
  EXPECT_NE(device.memory_bytes(), found.gpus[0].device.memory_bytes());
  EXPECT_EQ(device.target().name(), "sm_86");
  EXPECT_EQ(device.target().isa(), v1::ISA_CUDA);
  EXPECT_EQ(device.target().cores(), 7);
  EXPECT_EQ(device.target().gpu().shared_bytes(), 100 << 10);
  setenv("FAKE_CAPABILITY", "90", 1);
  EXPECT_NE(FindGpus().gpus.at(0).device.fingerprint(), device.fingerprint());
  setenv("FAKE_CAPABILITY", "0", 1);
  EXPECT_EQ(FindGpus().absences["cuda"], "the CUDA driver finds no device");
}

TEST(FindGpus, DescribesOpenClDevicesOrSaysWhyThereIsNone) {
  if (!UseOpenCl()) GTEST_SKIP() << "needs an OpenCL device";
  const FoundGpus found = FindGpus();
  const auto gpu = std::ranges::find(found.gpus, "opencl:0", &FoundGpu::local_name);
  ASSERT_NE(gpu, found.gpus.end());
  EXPECT_THAT(gpu->device.name(), testing::MatchesRegex("opencl-[a-z0-9-]+"));
  EXPECT_EQ(gpu->device.target().isa(), v1::ISA_OPENCL);
  EXPECT_GE(gpu->device.target().gpu().shared_bytes(), 16 << 10);
  EXPECT_GE(gpu->device.target().gpu().block_threads(), 64);
  EXPECT_FALSE(found.absences.contains("opencl"));

  setenv("OCL_ICD_VENDORS", HONE_SOURCE_DIR "/docs", 1);
  EXPECT_THAT(FindGpus().absences["opencl"], HasSubstr("no OpenCL driver has a device"));
  unsetenv("OCL_ICD_VENDORS");
}

}  // namespace
}  // namespace hone::worker
