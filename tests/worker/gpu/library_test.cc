// Builds a GPU's library and its header as an export does, and calls them from fixtures/caller.c:
// on a real OpenCL driver, and on a stand-in for CUDA's.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "core/runtime/header.h"
#include "tests/worker/gpu/sample.h"
#include "worker/builder/build.h"

namespace hone::worker {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

class GpuLibrary : public testing::Test {
 protected:
  GpuLibrary() { EXPECT_NE(mkdtemp(folder_.data()), nullptr); }
  ~GpuLibrary() override { std::filesystem::remove_all(folder_); }

  testing::AssertionResult Shell(const std::string& command) {
    // NOLINTNEXTLINE(bugprone-command-processor): the commands are the test's own.
    const int status = std::system(("cd '" + folder_ + "' && (" + command + ") >log 2>&1").c_str());
    if (status == 0) return testing::AssertionSuccess();
    return testing::AssertionFailure() << command << ": " << status << "\n" << Log();
  }

  std::string Log() {
    std::ifstream file(folder_ + "/log");
    return {std::istreambuf_iterator<char>(file), {}};
  }

  void Export(const Sample& sample) {
    std::ofstream(folder_ + "/libadd.so") << sample.Library("add");
    for (const auto& [name, isa] : {std::pair<std::string, target::Isa>("add", sample.target.isa),
                                    {"other", target::Isa::kCuda},
                                    {"a_cpu_kernel", target::Isa::kAvx2}}) {
      std::ofstream(folder_ + "/" + name + ".h") << *runtime::Header(name, sample.program, isa);
    }
  }

  // Leaves the caller as a.out.
  testing::AssertionResult Compile(const Sample& sample, const std::string& flags) {
    Export(sample);
    return Shell(HONE_C_COMPILER " -Wall -Wextra -Werror -I. '" HONE_SOURCE_DIR
                                 "/tests/worker/gpu/fixtures/caller.c' -L. -ladd -Wl,-rpath,. " +
                 flags);
  }

 private:
  std::string folder_ = testing::TempDir() + "hone-gpu-library-XXXXXX";
};

TEST_F(GpuLibrary, ExportsOnlyItsOwnNamesAndLinksOnlyTheCLibraryOnEitherHost) {
  for (const char* triple : {"x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"}) {
    Sample sample("opencl");
    sample.target.triple = triple;
    Export(sample);
    ASSERT_TRUE(Shell("nm -Dj --defined-only libadd.so"));
    EXPECT_EQ(Log(), "add_clone\nadd_create\nadd_describe\nadd_destroy\nadd_run\nadd_set_stream\n");
    ASSERT_TRUE(Shell("readelf -d libadd.so | grep NEEDED | grep -o 'lib[a-zA-Z]*.so.[0-9]'"));
    EXPECT_EQ(Log(), "libc.so.6\n");
  }
}

TEST_F(GpuLibrary, HeadersCompileTogetherAsCxxAndWithoutDlpack) {
  Export(Sample("opencl"));
  for (const std::string language : {"-std=c99 -xc", "-xc++"}) {
    EXPECT_TRUE(
        Shell("echo 'int types = kDLCUDA + kDLOpenCL; HoneGpuOptions options;' | " HONE_C_COMPILER
              " -pedantic -Werror -ffreestanding -nostdinc -isystem $(" HONE_C_COMPILER
              " -print-file-name=include) -fsyntax-only"
              " -include a_cpu_kernel.h -include add.h -include other.h " +
              language + " -"));
  }
}

class OpenClLibrary : public GpuLibrary {
 protected:
  void SetUp() override {
    if (!UseOpenCl() || !Shell("echo '#include <CL/cl.h>' | " HONE_C_COMPILER " -E -")) {
      GTEST_SKIP() << "needs an OpenCL device, and OpenCL's headers";
    }
  }
};

TEST_F(OpenClLibrary, RunsClonesAndNamesTheArgumentAtFault) {
  ASSERT_TRUE(Compile(Sample("opencl"), "-lOpenCL"));
  EXPECT_TRUE(Shell("./a.out QueuedRuns Clones Streams Arguments Buffers Queues"));
}

TEST_F(OpenClLibrary, ReportsAFailedCheckAndStillWorks) {
  ASSERT_TRUE(Compile(Sample("opencl", /*checks=*/true), "-lOpenCL"));
  EXPECT_TRUE(Shell("./a.out Checks"));
}

#ifdef HONE_CUDA_INCLUDE_DIR
class CudaLibrary : public GpuLibrary {
 protected:
  void SetUp() override {
    if (!UseFakeCuda()) GTEST_SKIP() << "needs NVRTC";
  }

  testing::AssertionResult Compile(const Sample& sample) {
    return GpuLibrary::Compile(
        sample, "-DUSE_CUDA -isystem '" HONE_CUDA_INCLUDE_DIR "' '" HONE_TEST_DIR "/libcuda.so.1'");
  }
};

TEST_F(CudaLibrary, KeepsTheDriversRules) {
  ASSERT_TRUE(Compile(Sample("sm_80")));
  EXPECT_TRUE(Shell("./a.out QueuedRuns Clones Streams Arguments Graph Capture Devices Frees"));
}

TEST_F(CudaLibrary, ReportsAFailedCheckAndSoCannotBeCaptured) {
  ASSERT_TRUE(Compile(Sample("sm_80", /*checks=*/true)));
  EXPECT_TRUE(Shell("FAKE_CHECKS=1 ./a.out Checks CaptureOfChecks Frees"));
}

TEST_F(CudaLibrary, UsesItsPtxOnALaterGpuAndRefusesAnEarlierOne) {
  ASSERT_TRUE(Compile(Sample("sm_80")));
  EXPECT_TRUE(Shell("FAKE_CAPABILITY=86 ./a.out Image"));
  EXPECT_EQ(Log(), "1 cubin, 0 PTX");
  EXPECT_TRUE(Shell("FAKE_CAPABILITY=90 ./a.out Image"));
  EXPECT_EQ(Log(), "0 cubin, 1 PTX");
  EXPECT_FALSE(Shell("FAKE_CAPABILITY=75 ./a.out Image"));
  EXPECT_THAT(Log(), HasSubstr("it is for sm_80, and this GPU is sm_75"));
}

TEST_F(CudaLibrary, AsksForLargeSharedMemoryUpToTheDevicesLimit) {
  Sample sample("sm_80");
  sample.code.run[0].shared_bytes = 100 << 10;
  ASSERT_TRUE(Compile(sample));
  EXPECT_TRUE(Shell("./a.out QueuedRuns"));
  ++sample.code.run[0].shared_bytes;
  Export(sample);
  EXPECT_FALSE(Shell("./a.out QueuedRuns"));
  EXPECT_THAT(Log(),
              HasSubstr("102401 bytes of shared memory in a block, and this GPU has 102400"));
}
#endif

TEST(GpuModule, ItsHashCoversTheSourceAndTheLaunchesButNoName) {
  const std::string hash = Sample("sm_80").Module().code_hash;
  const auto hash_after = [](void (*change)(Sample&)) {
    Sample sample("sm_80");
    change(sample);
    return sample.Module().code_hash;
  };
  EXPECT_EQ(hash_after([](Sample& s) { s.loops.name = s.loops.parameters[0].name = "V"; }), hash);
  EXPECT_NE(hash_after([](Sample& s) { s.code.source += "\n"; }), hash);
  EXPECT_NE(hash_after([](Sample& s) { ++s.code.run[1].blocks; }), hash);
  EXPECT_NE(hash_after([](Sample& s) { ++s.code.run[1].shared_bytes; }), hash);
  EXPECT_NE(hash_after([](Sample& s) { s.loops.buffers.back().offset = 0; }), hash);
  EXPECT_NE(hash_after([](Sample& s) { s.target.gpu.capability = 90; }), hash);
}

TEST(GpuBuild, CudasAssemblyIsThePtxAfterWhatPtxasSaid) {
  if (!HasNvrtc()) GTEST_SKIP() << "needs NVRTC";
  const std::string text = BuildAssembly(Sample("sm_90").Module().bitcode).value();
  EXPECT_THAT(text,
              ContainsRegex("^//.*\n//[^\n]* 0 bytes spill stores.*\n//[^\n]*Used [0-9]+ reg"));
  EXPECT_THAT(text, HasSubstr("\n.target sm_90\n"));
  EXPECT_TRUE(BuildAssembly(Sample("sm_90").Module().bitcode).value() == text);
}

TEST(GpuBuild, CudaGivesTheSameBytesEveryTimeAndQuotesItsCompilersErrors) {
  if (!HasNvrtc()) GTEST_SKIP() << "needs NVRTC";
  Sample sample("sm_80");
  EXPECT_TRUE(sample.Library("a") == sample.Library("a"));
  sample.code.source += "int x = undeclared;";
  EXPECT_THAT(BuildLibrary(sample.Module().bitcode, "a").status().message(),
              HasSubstr("undeclared"));
}

TEST(GpuBuild, OpenClHasNoAssembly) {
  const absl::Status status = BuildAssembly(Sample("opencl").Module().bitcode).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status));
  EXPECT_THAT(status.message(), HasSubstr("--as source"));
}

}  // namespace
}  // namespace hone::worker
