#include "core/runtime/header.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/ir/printer.h"
#include "core/ir/sizes.h"
#include "core/status/macros.h"

namespace hone::runtime {
namespace {

constexpr size_t kLongestName = 128;

// With `_create`, `_destroy` or `_run`, these would replace a function of the C library.
constexpr std::string_view kTakenNames[] = {"cnd", "epoll", "memfd", "mtx", "sem",
                                            "svc", "thrd",  "timer", "tss"};

// With -I or -L, NAME.h or libNAME.so would be found in place of the C implementation's own.
constexpr char kSystemFiles[] =
    " aio aliases alloca anl ar argp argz assert byteswap c complex cpio ctype dirent dl dlfcn elf "
    "endian envz err errno error execinfo fcntl features fenv float fmtmsg fnmatch fstab fts ftw "
    "gcc gcc_eh gcc_s gconv getopt glob grp gshadow iconv ifaddrs inttypes iso646 langinfo "
    "lastlog libgen libintl limits link locale m malloc math mcheck memory mntent monetary mqueue "
    "mvec netdb nl_types nss obstack paths poll printf pty pwd regex resolv rt sched search "
    "semaphore setjmp shadow signal spawn stdalign stdarg stdatomic stdbit stdbool stdckdint "
    "stddef stdint stdio stdio_ext stdlib stdnoreturn string strings syscall sysexits syslog tar "
    "termios tgmath threads time uchar ucontext ulimit unistd util utime utmp utmpx wait wchar "
    "wctype wordexp ";

constexpr char kTemplate[] = R"(/* The interface of lib@NAME@.so, written by Hone.
 *
 * The constants of @NAME@_create:
@CONSTANTS@ *
 * The tensors of @NAME@_run:
@TENSORS@ *
@DIMENSIONS@ * Tensors are compact and row-major, @MEMORY@.
 * A function that returns a string, but for @NAME@_describe, returns NULL or a message that lasts
 * until the thread's next call. */
#ifndef HONE_LIBRARY_@NAME@_H_
#define HONE_LIBRARY_@NAME@_H_

#include <stddef.h>
#include <stdint.h>

#ifndef HONE_TYPES_
#define HONE_TYPES_

#if !defined(DLPACK_DLPACK_H_) && defined(__has_include)
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif
#endif

#ifndef DLPACK_DLPACK_H_
/* The part of DLPack that is needed here. */
typedef enum { kDLCPU = 1, kDLCUDA = 2, kDLOpenCL = 4 } DLDeviceType;
typedef enum { kDLInt = 0, kDLUInt = 1, kDLFloat = 2, kDLBfloat = 4, kDLBool = 6 } DLDataTypeCode;
typedef struct {
  DLDeviceType device_type;
  int32_t device_id;
} DLDevice;
typedef struct {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} DLDataType;
typedef struct {
  void* data;
  DLDevice device;
  int32_t ndim;
  DLDataType dtype;
  int64_t* shape;
  int64_t* strides;
  uint64_t byte_offset;
} DLTensor;
#endif

typedef struct {
  uint32_t size;   /* sizeof(HoneOptions) */
  int32_t threads; /* 0 for the count that the library was tuned for */
  int32_t device;  /* the number of a CUDA device; otherwise 0 */
} HoneOptions;

#endif /* HONE_TYPES_ */
@GPU_TYPES@
#ifdef __cplusplus
extern "C" {
#endif

/* Serves one call at a time. Instances are independent. */
typedef struct @NAME@_instance @NAME@_instance;

/* The instance keeps its own copy of the constants. @OPTIONS@ */
const char* @NAME@_create(const DLTensor* constants, int32_t count, const HoneOptions* options,
    @NAME@_instance** instance);

/* Another instance that shares the constants. Either may be destroyed first. */
const char* @NAME@_clone(const @NAME@_instance* original, @NAME@_instance** instance);

/* No output may overlap another tensor. */
const char* @NAME@_run(@NAME@_instance* instance, const DLTensor* tensors, int32_t count);
@SET_STREAM@
/* Accepts NULL. */
void @NAME@_destroy(@NAME@_instance* instance);

/* The tensors, the target and the version, as JSON. */
const char* @NAME@_describe(void);

#ifdef __cplusplus
}
#endif

#endif /* HONE_LIBRARY_@NAME@_H_ */
)";

constexpr char kGpuTypes[] = R"(
#ifndef HONE_GPU_TYPES_
#define HONE_GPU_TYPES_
/* Pass the address of `options`, with sizeof(HoneGpuOptions) as its size. */
typedef struct {
  HoneOptions options;
  void* stream; /* A cudaStream_t, NULL for the default one; or an in-order cl_command_queue */
} HoneGpuOptions;
#endif
)";

constexpr char kSetStream[] = R"(
/* A run only queues its work on the stream, unless it has indices to check. This gives later runs
 * another stream of the same device, which the caller must make wait for earlier runs. */
const char* @NAME@_set_stream(@NAME@_instance* instance, void* stream);
)";

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// A model's names are any bytes. These are escaped if they could open or close a comment, form a
// trigraph or upset a compiler.
std::string InComment(const std::string& name) {
  return absl::StrReplaceAll(absl::CEscape(name), {{"*", "\\052"}, {"?", "\\077"}});
}

// Lines of a comment, one for each parameter that is, or is not, a constant.
std::string ListTensors(const ir::Program& program, bool constants) {
  std::vector<ir::Dimension> dimensions = program.dimensions;
  for (ir::Dimension& dimension : dimensions) dimension.name = InComment(dimension.name);
  std::string lines;
  int position = 0;
  for (const int id : program.parameters) {
    const ir::Stage& stage = program.stages[id];
    if ((stage.role == ir::Role::kConstantInput) != constants) continue;
    absl::StrAppend(&lines, " *   [", position++, "] ", InComment(stage.name), ": ",
                    std::string(ir::Name(stage.types[0])), "[",
                    ir::PrintShape(ir::Extents(stage), dimensions), "]",
                    stage.role == ir::Role::kOutput ? ", an output\n" : "\n");
  }
  return lines.empty() ? " *   none\n" : lines;
}

std::string ListDimensions(const ir::Program& program) {
  if (program.dimensions.empty()) return "";
  std::string lines = " * Each run reads these sizes from the tensors' shapes:\n";
  for (const auto& [name, range] : program.dimensions)
    absl::StrAppend(&lines, " *   ", InComment(name), ": ", ir::RangeText(range), "\n");
  return lines + " *\n";
}

}  // namespace

absl::Status CheckLibraryName(std::string_view name) {
  const auto refuse = [&](const std::string& reason) {
    const std::string shown = absl::CEscape(std::string(name.substr(0, kLongestName)));
    return absl::InvalidArgumentError(absl::StrCat("the library's name '", shown, "' ", reason));
  };
  if (name.empty() || absl::ascii_isdigit(name[0]) || !std::ranges::all_of(name, IsNameCharacter)) {
    return refuse("is not a C identifier: use letters, digits and '_', and no digit first");
  }
  if (name.size() > kLongestName) {
    return refuse(absl::StrCat("is longer than ", kLongestName, " characters"));
  }
  if (name == "pthread" || name.starts_with("pthread_") ||
      std::ranges::count(kTakenNames, name) > 0) {
    return refuse("would clash with functions of the C library");
  }
  if (absl::StrContains(kSystemFiles, absl::StrCat(" ", std::string(name), " "))) {
    return refuse(absl::StrCat("would hide a header or a library of C's own; try ",
                               std::string(name), "_kernel"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Header(std::string_view name, const ir::Program& program,
                                   target::Isa isa) {
  HONE_RETURN_IF_ERROR(CheckLibraryName(name));
  const bool opencl = isa == target::Isa::kOpenCl;
  const bool gpu = opencl || isa == target::Isa::kCuda;
  const std::string text = absl::StrReplaceAll(
      kTemplate,
      {{"@MEMORY@", opencl ? "and each one's `data` is a cl_mem (kDLOpenCL)"
                    : gpu  ? "in the GPU's memory (kDLCUDA)"
                           : "in the CPU's memory"},
       {"@OPTIONS@", opencl ? "`options` must give a command queue." : "`options` may be NULL."},
       {"@GPU_TYPES@", gpu ? kGpuTypes : ""},
       {"@SET_STREAM@", gpu ? kSetStream : ""}});
  return absl::StrReplaceAll(text, {{"@NAME@", std::string(name)},
                                    {"@CONSTANTS@", ListTensors(program, true)},
                                    {"@TENSORS@", ListTensors(program, false)},
                                    {"@DIMENSIONS@", ListDimensions(program)}});
}

}  // namespace hone::runtime
