// Builds a library and its header as an export does, and calls them from fixtures/caller.c.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/runtime/header.h"
#include "worker/builder/build.h"

namespace hone::runtime {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr target::Isa kCpu = target::Isa::kAvx2;

std::string Read(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::string Bitcode(const std::string& name) { return Read(HONE_BITCODE_DIR "/" + name + ".bc"); }

// The signature of fixtures/lookup.cc.
ir::Program Lookup() {
  const ir::Axis elements = {"d0", ir::Integer(ir::Type::kI64, 1000)};
  const std::vector<ir::Axis> table = {{"d0", ir::Integer(ir::Type::kI64, 3)},
                                       {"d1", ir::Integer(ir::Type::kI64, 1)},
                                       {"d2", ir::Integer(ir::Type::kI64, 4)}};
  return {.stages = {{"W", ir::Role::kConstantInput, {ir::Type::kF32}, table},
                     {"Row", ir::Role::kInput, {ir::Type::kI64}, {elements}},
                     {"Y", ir::Role::kOutput, {ir::Type::kF32}, {elements}},
                     {"Odd", ir::Role::kOutput, {ir::Type::kBool}, {elements}}},
          .parameters = {0, 1, 2, 3}};
}

class Library : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  testing::AssertionResult Shell(const std::string& command) {
    // NOLINTNEXTLINE(bugprone-command-processor): the commands are the test's own.
    const int status = std::system(("cd '" + folder_ + "' && (" + command + ") >log 2>&1").c_str());
    if (status == 0) return testing::AssertionSuccess();
    return testing::AssertionFailure() << command << ": " << status << "\n" << Log();
  }

  std::string Log() { return Read(folder_ + "/log"); }

  void Export(const std::string& bitcode) {
    std::ofstream(folder_ + "/liblookup.so")
        << worker::BuildLibrary(Bitcode(bitcode), "lookup").value();
    for (const std::string name : {"lookup", "other"}) {
      std::ofstream(folder_ + "/" + name + ".h") << Header(name, Lookup(), kCpu).value();
    }
  }

  testing::AssertionResult Compile(const std::string& compiler) {
    return Shell(compiler + " -Wall -Wextra -Werror -I. '" HONE_SOURCE_DIR
                            "/tests/core/runtime/fixtures/caller.c' -L. -llookup -Wl,-rpath,.");
  }

  testing::AssertionResult Play(const std::string& scenario) {
    Export("native");
    testing::AssertionResult compiled = Compile(HONE_C_COMPILER);
    return compiled ? Shell("./a.out " + scenario) : compiled;
  }

 private:
  std::string folder_ = testing::TempDir() + "hone-library-XXXXXX";
};

TEST_F(Library, AnyThreadCountRunsEachIndexOnce) { EXPECT_TRUE(Play("Threads")); }
TEST_F(Library, ACloneOutlivesTheOriginalAndTheCallersConstants) { EXPECT_TRUE(Play("Clones")); }
TEST_F(Library, CreateNamesTheArgumentAtFault) { EXPECT_TRUE(Play("CreateArguments")); }
TEST_F(Library, RunNamesTheArgumentAtFaultAndStillWorks) { EXPECT_TRUE(Play("RunArguments")); }
TEST_F(Library, IdleThreadsSleep) { EXPECT_TRUE(Play("Idle")); }
TEST_F(Library, AnInstanceWorksInAForkedChild) { EXPECT_TRUE(Play("Fork")); }

TEST_F(Library, HeadersCompileTogetherAsCxxAndWithoutDlpack) {
  Export("native");
  EXPECT_TRUE(Compile(HONE_C_COMPILER " -x c++"));
  EXPECT_TRUE(
      Shell(HONE_C_COMPILER
            " -std=c99 -pedantic -Werror -ffreestanding -nostdinc -isystem $(" HONE_C_COMPILER
            " -print-file-name=include)"
            " -fsyntax-only -include lookup.h -include other.h -xc /dev/null"));
}

TEST_F(Library, ExportsOnlyItsOwnNamesAndNeedsOnlyTheCLibrary) {
  Export("native");
  ASSERT_TRUE(Shell("nm -Dj --defined-only liblookup.so"));
  EXPECT_EQ(Log(), "lookup_clone\nlookup_create\nlookup_describe\nlookup_destroy\nlookup_run\n");
  ASSERT_TRUE(Shell("readelf -d liblookup.so | grep NEEDED | grep -o 'lib[a-z]*.so.6'"));
  EXPECT_EQ(Log(), "libm.so.6\nlibc.so.6\n");
  EXPECT_TRUE(Shell("readelf -lW liblookup.so | grep 'GNU_STACK.* RW '"));
}

TEST_F(Library, WorksOnAarch64) {
  if (!Shell("command -v qemu-aarch64 && command -v aarch64-linux-gnu-gcc")) {
    GTEST_SKIP() << "needs qemu-user and a compiler for aarch64";
  }
  Export("aarch64");
  ASSERT_TRUE(Compile("aarch64-linux-gnu-gcc"));
  for (const std::string scenario : {"Threads", "Clones", "CreateArguments", "RunArguments"}) {
    EXPECT_TRUE(Shell("qemu-aarch64 -L /usr/aarch64-linux-gnu ./a.out " + scenario));
  }
}

#if defined(__x86_64__)
TEST_F(Library, RefusesAProcessorThatLacksItsInstructions) {
  if (!Shell("command -v qemu-x86_64")) GTEST_SKIP() << "needs qemu-user";
  Export("native");
  ASSERT_TRUE(Compile(HONE_C_COMPILER));
  EXPECT_TRUE(Shell("qemu-x86_64 -cpu Nehalem ./a.out OldProcessor"));
  EXPECT_TRUE(Shell("qemu-x86_64 -cpu SandyBridge ./a.out OldProcessor"));
}
#endif

TEST(Build, GivesTheSameBytesEveryTime) {
  const std::string first = worker::BuildLibrary(Bitcode("x86_64"), "a").value();
  ASSERT_TRUE(worker::BuildLibrary(Bitcode("aarch64"), "b").ok());
  EXPECT_TRUE(worker::BuildLibrary(Bitcode("x86_64"), "a").value() == first);
}

TEST(Header, ListsTheTensorsInTheOrderOfEachCall) {
  const std::string header = Header("lookup", Lookup(), kCpu).value();
  EXPECT_THAT(header, HasSubstr("[0] W: f32[3, 1, 4]\n"));
  EXPECT_THAT(header, HasSubstr("[0] Row: i64[1000]\n *   [1] Y: f32[1000], an output\n"));
}

TEST(Header, ListsOpenDimensionsByNameWithTheirRanges) {
  ir::Program program = Lookup();
  EXPECT_THAT(Header("lookup", program, kCpu).value(), Not(HasSubstr("these sizes")));
  program.dimensions = {{"*/", {1, 512}}};
  program.stages[1].axes[0].extent = ir::Open(0, 1, 512) + 2;
  const std::string header = Header("lookup", program, kCpu).value();
  EXPECT_THAT(header, HasSubstr(R"([0] Row: i64[\052/ + 2])"));
  EXPECT_THAT(header, HasSubstr("these sizes from the tensors' shapes:\n *   \\052/: 1..512\n"));
}

TEST(Header, KeepsAnyTensorsNameWithinItsComment) {
  ir::Program program = Lookup();
  program.stages[program.parameters.back()].name = "/a/b:0 */ ?\?/\n";
  EXPECT_THAT(Header("lookup", program, kCpu).value(),
              HasSubstr(R"([2] /a/b:0 \052/ \077\077/\n: bool)"));
}

TEST(Header, RefusesANameThatIsNotAFreeIdentifier) {
  for (const char* name : {"", "3d", "a-b", "a b", "../a", "a;b", "pthread", "timer", "aio",
                           "features", "m", "c", "math", "time", "stdint", "stdio", "wordexp"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(Header(name, Lookup(), kCpu).status())) << name;
  }
  EXPECT_FALSE(CheckLibraryName(std::string(129, 'a')).ok());
  for (const char* name : {"matmul", "linear", "softmax", "norm", "transpose", "attention",
                           "nearest", "kernel", "model", "k", "time_kernel"}) {
    EXPECT_TRUE(CheckLibraryName(name).ok()) << name;
  }
}

}  // namespace
}  // namespace hone::runtime
