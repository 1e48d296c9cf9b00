// A GPU's copy of an argument, which shows when code strays outside it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "core/runtime/library/gpu/driver.h"
#include "worker/runner/library.h"

namespace hone::worker {

// It lies between margins of known bytes. The driver and the argument must outlive it.
class DeviceTensor {
 public:
  // It has no contents until it is placed.
  static absl::StatusOr<DeviceTensor> Of(runtime::Driver& driver, const Argument& argument,
                                         bool output);

  // Starts it on a multiple of 256 bytes, or one element after one. An input gets its elements.
  absl::Status Place(bool aligned);

  absl::Status Fill(uint8_t byte) const;

  // Brings an output's elements to its argument.
  absl::Status Download() const;

  // Fails if its margins have changed, or an input's elements.
  absl::Status CheckIntact() const;

  runtime::DlTensor Describe() const;

 private:
  struct Free {
    void operator()(void* memory) const { driver->Free(memory); }
    runtime::Driver* driver;
  };

  runtime::Driver& driver() const { return *memory_.get_deleter().driver; }
  runtime::Address At(int64_t offset) const;
  int64_t size() const { return argument_->buffer.size(); }
  uint8_t margin_byte() const;
  absl::StatusOr<bool> Holds(int64_t offset, std::span<const std::byte> expected) const;

  std::unique_ptr<void, Free> memory_;
  const Argument* argument_ = nullptr;
  bool output_ = false;
  int64_t start_ = 0;
};

}  // namespace hone::worker
