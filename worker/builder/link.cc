#include "worker/builder/link.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/status/macros.h"
#include "lld/Common/Driver.h"
#include "worker/process/file.h"

LLD_HAS_DRIVER(elf)

// Defines the string `name` as the contents of a file that embed.cmake makes.
#define HONE_EMBED(name, file)                                                                    \
  __asm__(".pushsection .rodata\n" #name "Begin: .incbin \"" HONE_EMBED_DIR "/" file "\"\n" #name \
          "End:\n.popsection");                                                                   \
  extern "C" __attribute__((visibility("hidden"))) const char name##Begin[], name##End[];         \
  static const std::string_view name(name##Begin, name##End)

HONE_EMBED(kX86CpuRuntime, "x86_64-cpu-runtime.o");
HONE_EMBED(kX86GpuRuntime, "x86_64-gpu-runtime.o");
HONE_EMBED(kX86Libc, "x86_64-libc.so");
HONE_EMBED(kX86Libm, "x86_64-libm.so");
HONE_EMBED(kArmCpuRuntime, "aarch64-cpu-runtime.o");
HONE_EMBED(kArmGpuRuntime, "aarch64-gpu-runtime.o");
HONE_EMBED(kArmLibc, "aarch64-libc.so");
HONE_EMBED(kArmLibm, "aarch64-libm.so");

namespace hone::worker {
namespace {

constexpr std::pair<const char*, const char*> kExports[] = {{"_create", "HoneCreate"},
                                                            {"_clone", "HoneClone"},
                                                            {"_run", "HoneRun"},
                                                            {"_destroy", "HoneDestroy"},
                                                            {"_describe", "HoneDescribe"}};

// A linker script that gives the runtime's functions their public names and hides all else.
std::string ExportScript(const std::string& name, Runtime runtime) {
  std::vector exports(std::begin(kExports), std::end(kExports));
  if (runtime == Runtime::kGpu) exports.emplace_back("_set_stream", "HoneSetStream");
  std::string script;
  std::string exported;
  for (const auto& [suffix, function] : exports) {
    absl::StrAppend(&script, name, suffix, " = ", function, ";\n");
    absl::StrAppend(&exported, name, suffix, "; ");
  }
  return absl::StrCat(script, "VERSION { { global: ", exported, "local: *; }; }\n");
}

// LLD writes a named output through a temporary file beside it, which a file in memory cannot
// have, so it is told to write to standard output.
absl::StatusOr<std::string> RunLinker(const std::vector<const char*>& arguments) {
  HONE_ASSIGN_OR_RETURN(const File output, File::InMemory());
  std::fflush(stdout);
  const File original(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  dup2(output.descriptor(), STDOUT_FILENO);
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  const lld::Result result = lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}});
  dup2(original.descriptor(), STDOUT_FILENO);
  if (result.retCode != 0) return absl::InternalError(absl::StripAsciiWhitespace(messages));
  return output.Read();
}

}  // namespace

absl::StatusOr<std::string> Link(std::string_view object, std::string_view weights,
                                 Architecture architecture, Runtime runtime,
                                 std::string_view name) {
  const bool x86 = architecture == Architecture::kX86_64;
  std::string script = ExportScript(std::string(name), runtime);
  HONE_ASSIGN_OR_RETURN(const File data, File::InMemory(weights));
  const std::string data_path = data.path();
  if (!weights.empty())
    absl::StrAppend(&script, "HIDDEN(hone_weights = _binary_",
                    absl::StrReplaceAll(data_path, {{"/", "_"}}), "_start);\n");
  const std::string_view runtime_object = runtime == Runtime::kGpu
                                              ? (x86 ? kX86GpuRuntime : kArmGpuRuntime)
                                              : (x86 ? kX86CpuRuntime : kArmCpuRuntime);
  std::vector<File> inputs;
  std::vector<std::string> paths;
  for (const std::string_view contents : {object, runtime_object, std::string_view(script),
                                          x86 ? kX86Libm : kArmLibm, x86 ? kX86Libc : kArmLibc}) {
    HONE_ASSIGN_OR_RETURN(File input, File::InMemory(contents));
    paths.push_back(input.path());
    inputs.push_back(std::move(input));
  }
  const std::string soname = absl::StrCat("--soname=lib", std::string(name), ".so");
  // Code starts on a page of its own, so that the name's length does not change its alignment.
  std::vector<const char*> arguments = {
      "ld.lld",          "--shared",         "--threads=1", "--no-undefined",
      "--as-needed",     "--eh-frame-hdr",   "-znow",       "-znoexecstack",
      "-zseparate-code", "--hash-style=gnu", "-o",          "-",
      soname.c_str()};
  for (const std::string& path : paths) arguments.push_back(path.c_str());
  if (!weights.empty()) arguments.insert(arguments.end(), {"--format=binary", data_path.c_str()});
  return RunLinker(arguments);
}

}  // namespace hone::worker
