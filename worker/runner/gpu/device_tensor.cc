#include "worker/runner/gpu/device_tensor.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "core/status/macros.h"

namespace hone::worker {
namespace {

constexpr int64_t kMarginBytes = 64 << 10;
constexpr size_t kComparedAtOnce = 4 << 20;

}  // namespace

absl::StatusOr<DeviceTensor> DeviceTensor::Of(runtime::Driver& driver, const Argument& argument,
                                              bool output) {
  void* memory = nullptr;
  HONE_RETURN_IF_ERROR(CallStatus(
      driver.Allocate(argument.buffer.size() + 2 * kMarginBytes, &memory), argument.stage->name));
  DeviceTensor tensor;
  tensor.memory_ = {memory, Free{&driver}};
  tensor.argument_ = &argument;
  tensor.output_ = output;
  return tensor;
}

absl::Status DeviceTensor::Place(bool aligned) {
  const int64_t start = kMarginBytes + (aligned ? 0 : ir::Bits(argument_->stage->types[0]) / 8);
  if (start == start_) return absl::OkStatus();
  start_ = start;
  HONE_RETURN_IF_ERROR(CallStatus(driver().Fill(At(0), size() + 2 * kMarginBytes, margin_byte()),
                                  argument_->stage->name));
  if (output_) return absl::OkStatus();
  return CallStatus(driver().Write(At(start_), argument_->buffer.data(), size()));
}

absl::Status DeviceTensor::Fill(uint8_t byte) const {
  return CallStatus(driver().Fill(At(start_), size(), byte));
}

absl::Status DeviceTensor::Download() const {
  return CallStatus(driver().Read(At(start_), argument_->buffer.data(), size()));
}

absl::Status DeviceTensor::CheckIntact() const {
  const std::string& name = argument_->stage->name;
  const std::vector<std::byte> margins(2 * kMarginBytes, std::byte{margin_byte()});
  HONE_ASSIGN_OR_RETURN(const bool before, Holds(0, std::span(margins).first(start_)));
  HONE_ASSIGN_OR_RETURN(const bool after,
                        Holds(start_ + size(), std::span(margins).subspan(start_)));
  if (!before || !after) return absl::DataLossError("the program wrote outside " + name);
  if (output_) return absl::OkStatus();
  HONE_ASSIGN_OR_RETURN(const bool same,
                        Holds(start_, {argument_->buffer.data(), static_cast<size_t>(size())}));
  return same ? absl::OkStatus() : absl::DataLossError("the program wrote to the input " + name);
}

runtime::DlTensor DeviceTensor::Describe() const {
  runtime::DlTensor tensor = worker::Describe(*argument_);
  const runtime::Home home = driver().home();
  tensor.device_type = home.device_type;
  tensor.device_id = home.device_id;
  tensor.data = memory_.get();
  tensor.byte_offset = start_;
  return tensor;
}

runtime::Address DeviceTensor::At(int64_t offset) const {
  return {memory_.get(), static_cast<uint64_t>(offset)};
}

// An input's is NaN, which spoils any result that uses it.
uint8_t DeviceTensor::margin_byte() const {
  return output_ ? static_cast<uint8_t>(Buffer::kMarginByte) : kPoison;
}

absl::StatusOr<bool> DeviceTensor::Holds(int64_t offset,
                                         std::span<const std::byte> expected) const {
  std::vector<std::byte> part(std::min(expected.size(), kComparedAtOnce));
  for (size_t done = 0; done < expected.size(); done += part.size()) {
    const size_t count = std::min(part.size(), expected.size() - done);
    HONE_RETURN_IF_ERROR(CallStatus(driver().Read(At(offset) + done, part.data(), count)));
    if (std::memcmp(part.data(), &expected[done], count) != 0) return false;
  }
  return true;
}

}  // namespace hone::worker
