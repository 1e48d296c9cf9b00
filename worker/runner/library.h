// Calls a built library through its public C interface.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/ir/program.h"
#include "core/runtime/interface.h"
#include "worker/process/file.h"
#include "worker/runner/buffer.h"
#include "worker/runner/sandbox.h"

namespace hone::worker {

// What outputs and scratch memory start as: NaN in every floating-point type.
inline constexpr uint8_t kPoison = 0xff;

// One of a program's parameters, with its elements.
struct Argument {
  const ir::Stage* stage;
  std::vector<int64_t> shape;
  Buffer buffer;
};

struct Arguments {
  std::vector<Argument> inputs;  // Const or not, in the signature's order.
  std::vector<Argument> outputs;
  bool has_weights = false;  // Whether the library brings constants of its own.
};

// The argument, in the CPU's memory.
runtime::DlTensor Describe(const Argument& argument);

// What a library's or a driver's function returned, in the codes of process/child.h; or
// FailedPrecondition for code that the device cannot load. The memory that ran out was for `use`.
absl::Status CallStatus(const char* message,
                        std::string_view use = "its constants and scratch memory");

struct Entries {
  // FailedPrecondition if the library cannot be loaded.
  static absl::StatusOr<Entries> Of(const File& library);

  void* handle = nullptr;
  decltype(&HoneCreate) create = nullptr;
  decltype(&HoneRun) run = nullptr;
  decltype(&HoneDestroy) destroy = nullptr;
};

// A CPU's instance, bound to its arguments. It lasts as long as the process, which loads no other.
class Library {
 public:
  // Enters `sandbox` before it calls anything. The instance's memory starts poisoned.
  static absl::StatusOr<Library> Load(const File& file, const Arguments& arguments, int threads,
                                      const Sandbox& sandbox);

  absl::Status Run() const;

  // Each puts out of every cache: the instance's constants with a model's weights, and the other
  // inputs.
  void EvictConstants() const;
  void EvictInputs() const;

 private:
  decltype(&HoneRun) run_ = nullptr;
  runtime::Instance* instance_ = nullptr;
  std::vector<runtime::DlTensor> tensors_;
  std::vector<std::span<const std::byte>> inputs_;
  std::vector<std::span<const std::byte>> constants_;
};

}  // namespace hone::worker
