#include "core/runtime/library/arguments.h"

#include "core/runtime/library/message.h"

namespace hone::runtime {
namespace {

uintptr_t ByteCount(const HoneTensorInfo& info) {
  uintptr_t bytes = info.bits / 8;
  for (int32_t axis = 0; axis < info.rank; ++axis) bytes *= info.shape[axis];
  return bytes;
}

bool HasShape(const DlTensor& tensor, const HoneTensorInfo& info) {
  for (int32_t axis = 0; axis < info.rank; ++axis) {
    if (tensor.shape[axis] != info.shape[axis]) return false;
  }
  return true;
}

// The stride of an axis with one element is never used, and frameworks leave anything there.
bool IsCompact(const DlTensor& tensor) {
  if (tensor.strides == nullptr) return true;
  int64_t stride = 1;
  for (int32_t axis = tensor.rank - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != stride) return false;
    stride *= tensor.shape[axis];
  }
  return true;
}

Place Locate(const DlTensor& tensor, const Home& home) {
  return home.locate != nullptr ? home.locate(home.driver, tensor) : AtItsAddress(tensor);
}

const char* CheckTensor(const char* argument, int32_t index, const DlTensor& tensor,
                        const HoneTensorInfo& info, const Home& home) {
  const auto fault = [&] {
    return Message() << argument << "[" << index << "] (" << info.name << "): ";
  };
  if (tensor.device_type != home.device_type) {
    return fault() << "device type is " << tensor.device_type << ", expected "
                   << (home.device_type == kDlCpu    ? "kDLCPU"
                       : home.device_type == kDlCuda ? "kDLCUDA"
                                                     : "kDLOpenCL");
  }
  if (home.device_type == kDlCuda && tensor.device_id != home.device_id) {
    return fault() << "device id is " << tensor.device_id << ", expected " << home.device_id;
  }
  if (tensor.code != info.code || tensor.bits != info.bits || tensor.lanes != 1) {
    return fault() << "type is " << ElementType{tensor.code, tensor.bits, tensor.lanes}
                   << ", expected " << ElementType{info.code, info.bits, 1};
  }
  const List shape = {info.shape, info.rank};
  if (tensor.rank != info.rank) {
    return fault() << "ndim is " << tensor.rank << ", expected shape " << shape;
  }
  if (tensor.rank > 0 && tensor.shape == nullptr) return fault() << "shape is NULL";
  if (!HasShape(tensor, info)) {
    return fault() << "shape is " << List{tensor.shape, tensor.rank} << ", expected " << shape;
  }
  if (!IsCompact(tensor)) {
    return fault() << "strides " << List{tensor.strides, tensor.rank}
                   << " are not compact and row-major";
  }
  if (tensor.data == nullptr) return fault() << "data is NULL";
  const Place place = Locate(tensor, home);
  if (place.fault != nullptr) return fault() << place.fault;
  if (place.buffer != nullptr && place.room < ByteCount(info)) {
    return fault() << "the buffer has " << place.room << " bytes after byte_offset, expected "
                   << ByteCount(info);
  }
  if ((place.start & (info.bits / 8 - 1)) != 0) {
    return fault() << "data is not aligned to its elements' " << info.bits / 8 << " bytes";
  }
  return nullptr;
}

}  // namespace

const char* CheckOptions(const Options* options) {
  if (options == nullptr) return nullptr;
  if (options->size < sizeof(Options)) return "options->size must be sizeof(HoneOptions)";
  return options->threads < 0 ? "options->threads is negative" : nullptr;
}

const char* CheckTensors(const char* argument, const DlTensor* given, int32_t count,
                         const HoneTensorInfo* expected, int32_t expected_count,
                         int32_t output_count, const Home& home) {
  if (count != expected_count) {
    Message message;
    message << "count is " << count << ", expected " << expected_count << " " << argument;
    for (int32_t i = 0; i < expected_count; ++i) {
      message << (i > 0 ? ", " : ": ") << expected[i].name;
    }
    return message;
  }
  if (count > 0 && given == nullptr) return Message() << argument << " is NULL";
  for (int32_t i = 0; i < count; ++i) {
    if (const char* message = CheckTensor(argument, i, given[i], expected[i], home)) return message;
  }
  for (int32_t output = count - output_count; output < count; ++output) {
    const Place place = Locate(given[output], home);
    const uint64_t end = place.start + ByteCount(expected[output]);
    for (int32_t other = 0; other < output; ++other) {
      const Place other_place = Locate(given[other], home);
      if (other_place.buffer == place.buffer && other_place.start < end &&
          place.start < other_place.start + ByteCount(expected[other])) {
        return Message() << argument << "[" << output << "] (" << expected[output].name
                         << "): this output overlaps " << expected[other].name;
      }
    }
  }
  return nullptr;
}

}  // namespace hone::runtime
