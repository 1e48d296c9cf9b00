#include "worker/runner/library.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"
#include "worker/runner/cold.h"
#include "worker/runner/protocol.h"

namespace hone::worker {
namespace {

bool creating_instance = false;
// The runtime opens the arena of its constants last.
std::span<const std::byte> last_arena;

// A model reads from there the weights that it has not packed.
std::vector<std::span<const std::byte>> DataOf(void* handle) {
  link_map* map = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  const auto* base = std::bit_cast<const std::byte*>(map->l_addr);
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(base);
  std::vector<std::span<const std::byte>> data;
  for (const Elf64_Phdr& segment :
       std::span(reinterpret_cast<const Elf64_Phdr*>(base + header.e_phoff), header.e_phnum)) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) == 0)
      data.emplace_back(base + segment.p_vaddr, segment.p_memsz);
  }
  return data;
}

}  // namespace

runtime::DlTensor Describe(const Argument& argument) {
  const ir::Type type = argument.stage->types[0];
  return {.data = argument.buffer.data(),
          .device_type = runtime::kDlCpu,
          .rank = static_cast<int32_t>(argument.shape.size()),
          .code = ir::Info(type).dlpack_code,
          .bits = static_cast<uint8_t>(ir::Bits(type)),
          .lanes = 1,
          .shape = argument.shape.data()};
}

// The arguments are right, so any other message is an index check's.
absl::Status CallStatus(const char* message, std::string_view use) {
  if (message == nullptr) return absl::OkStatus();
  const std::string_view text = message;
  if (text == runtime::kOutOfMemory) {
    return absl::ResourceExhaustedError("there is no room for " + std::string(use));
  }
  if (text.starts_with(runtime::kCannotLoad)) return absl::FailedPreconditionError(message);
  if (text.starts_with(runtime::kDriverFailed)) return absl::AbortedError(message);
  return absl::OutOfRangeError(message);
}

absl::StatusOr<Entries> Entries::Of(const File& library) {
  void* handle = dlopen(library.path().c_str(), RTLD_NOW);
  if (handle == nullptr) return absl::FailedPreconditionError(dlerror());
  const auto find = [&](const char* suffix) {
    return dlsym(handle, absl::StrCat(kCandidateName, suffix).c_str());
  };
  return Entries{handle, reinterpret_cast<decltype(create)>(find("_create")),
                 reinterpret_cast<decltype(run)>(find("_run")),
                 reinterpret_cast<decltype(destroy)>(find("_destroy"))};
}

absl::StatusOr<Library> Library::Load(const File& file, const Arguments& arguments, int threads,
                                      const Sandbox& sandbox) {
  HONE_ASSIGN_OR_RETURN(const Entries entries, Entries::Of(file));
  Library library;
  library.run_ = entries.run;
  if (arguments.has_weights) library.constants_ = DataOf(entries.handle);
  HONE_RETURN_IF_ERROR(sandbox.Enter());

  std::vector<runtime::DlTensor> constants;
  for (const Argument& input : arguments.inputs) {
    const bool constant = input.stage->role == ir::Role::kConstantInput;
    (constant ? constants : library.tensors_).push_back(Describe(input));
    if (!constant) library.inputs_.emplace_back(input.buffer.data(), input.buffer.size());
  }
  for (const Argument& output : arguments.outputs) library.tensors_.push_back(Describe(output));
  const runtime::Options options = {.size = sizeof(options), .threads = threads};
  creating_instance = true;
  const char* message = entries.create(constants.data(), static_cast<int32_t>(constants.size()),
                                       &options, &library.instance_);
  creating_instance = false;
  HONE_RETURN_IF_ERROR(CallStatus(message));
  if (!constants.empty() || arguments.has_weights) library.constants_.push_back(last_arena);
  return library;
}

absl::Status Library::Run() const {
  return CallStatus(run_(instance_, tensors_.data(), static_cast<int32_t>(tensors_.size())));
}

void Library::EvictConstants() const {
  for (const std::span<const std::byte> constants : constants_) Evict(constants);
}

void Library::EvictInputs() const {
  for (const std::span<const std::byte> input : inputs_) Evict(input);
}

}  // namespace hone::worker

// Stands in for the C library's function, with which the runtime opens each of its arenas.
extern "C" int mprotect(void* address, size_t size, int protection) noexcept {
  const int result = static_cast<int>(syscall(SYS_mprotect, address, size, protection));
  if (result == 0 && hone::worker::creating_instance && (protection & PROT_WRITE) != 0) {
    std::memset(address, hone::worker::kPoison, size);
    hone::worker::last_arena = {static_cast<const std::byte*>(address), size};
  }
  return result;
}
