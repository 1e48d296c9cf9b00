#include "worker/builder/nvrtc.h"

#include <dlfcn.h>

#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/status/macros.h"

namespace hone::worker {
namespace {

constexpr char kToolkit[] = "/usr/local/cuda/lib64/";

class Nvrtc {
 public:
  // The toolkit's first, since it is the one that was installed for the driver.
  static absl::StatusOr<Nvrtc> Load() {
    for (const char* folder : {kToolkit, ""}) {
      for (const char* file : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
        if (void* library = dlopen(absl::StrCat(folder, file).c_str(), RTLD_NOW)) {
          return Nvrtc(library, folder);
        }
      }
    }
    return absl::FailedPreconditionError(absl::StrCat(
        "compiling for CUDA needs NVRTC, from version 12 or 13 of the CUDA toolkit, and libnvrtc "
        "is neither in ",
        kToolkit, " nor on the worker's library path"));
  }

  // Every one of its functions that is called here returns 0 for success.
  template <typename... Arguments>
  int Call(const char* name, Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name))(arguments...);
  }

  // What the function `getter` gives, of the size that its partner gives.
  std::string Get(const char* getter, void* program) const {
    size_t size = 0;
    Call(absl::StrCat(getter, "Size").c_str(), program, &size);
    std::string bytes(size, '\0');
    Call(getter, program, bytes.data());
    return bytes;
  }

  // From 12.9 on it starts the driver to look in a cache, whose hits have no log.
  bool has_cache() const { return std::pair(major_, minor_) >= std::pair(12, 9); }

 private:
  Nvrtc(void* library, const char* folder) : library_(library) {
    Call("nvrtcVersion", &major_, &minor_);
    // NVRTC opens this by its name alone, which fails unless it is loaded or on the library path.
    dlopen(absl::StrCat(folder, "libnvrtc-builtins.so.", major_, ".", minor_).c_str(), RTLD_NOW);
  }

  void* library_;
  int major_ = 0;
  int minor_ = 0;
};

std::string UpToNull(const std::string& text) { return text.substr(0, text.find('\0')); }

}  // namespace

absl::StatusOr<CudaCode> CompileCuda(const std::string& source, int capability) {
  static const auto& nvrtc = *new absl::StatusOr<Nvrtc>(Nvrtc::Load());
  HONE_RETURN_IF_ERROR(nvrtc.status());
  void* program = nullptr;
  if (nvrtc->Call("nvrtcCreateProgram", &program, source.c_str(), "kernel.cu", 0, nullptr,
                  nullptr) != 0) {
    return absl::ResourceExhaustedError("NVRTC cannot make a program");
  }
  const absl::Cleanup destroy = [&] { nvrtc->Call("nvrtcDestroyProgram", &program); };

  // Code for sm_90a runs on no later GPU, so it is asked for only where it is needed.
  const std::string architecture =
      absl::StrCat("--gpu-architecture=sm_", capability, source.contains("wgmma.") ? "a" : "");
  std::vector<const char*> options = {architecture.c_str(), "--std=c++17", "--fmad=false",
                                      "--disable-warnings", "--ptxas-options=--verbose"};
  if (nvrtc->has_cache()) options.push_back("--no-cache");
  const int result =
      nvrtc->Call("nvrtcCompileProgram", program, static_cast<int>(options.size()), options.data());
  std::string log = UpToNull(nvrtc->Get("nvrtcGetProgramLog", program));
  absl::StripAsciiWhitespace(&log);
  if (result != 0) {
    return absl::InternalError(absl::StrCat("NVRTC cannot compile for sm_", capability, ": ", log));
  }
  return CudaCode{nvrtc->Get("nvrtcGetCUBIN", program),
                  UpToNull(nvrtc->Get("nvrtcGetPTX", program)), std::move(log)};
}

}  // namespace hone::worker
