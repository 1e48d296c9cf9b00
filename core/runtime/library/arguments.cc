#include "core/runtime/library/arguments.h"

#include "core/runtime/library/message.h"
#include "core/runtime/library/sizes.h"

namespace hone::runtime {
namespace {

// These two are for a tensor whose shape is right.
uintptr_t ByteCount(const DlTensor& tensor) {
  uintptr_t bytes = tensor.bits / 8;
  for (int32_t axis = 0; axis < tensor.rank; ++axis) bytes *= tensor.shape[axis];
  return bytes;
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

// The tensors of one call, beside what the library expects of them.
struct Arguments {
  // The last `output_count` are written.
  const char* Check(int32_t expected_count, int32_t output_count) const {
    if (count != expected_count) {
      Message message;
      message << "count is " << count << ", expected " << expected_count << " " << name;
      for (int32_t i = 0; i < expected_count; ++i) {
        message << (i > 0 ? ", " : ": ") << expected[i].name;
      }
      return message;
    }
    if (count > 0 && given == nullptr) return Message() << name << " is NULL";
    for (int32_t i = 0; i < count; ++i) HONE_RETURN_IF_MESSAGE(CheckKind(i));
    if (list.dimension_count > 0 && !HasTheLastSizes()) EvaluateSizes(list, given, sizes);
    for (int32_t id = 0; id < list.dimension_count; ++id) HONE_RETURN_IF_MESSAGE(CheckRange(id));
    for (int32_t i = 0; i < count; ++i) {
      if (const int32_t axis = WrongAxis(i); axis >= 0) return WrongExtent(i, axis);
      HONE_RETURN_IF_MESSAGE(CheckMemory(i));
    }
    for (int32_t i = count - output_count; i < count; ++i) HONE_RETURN_IF_MESSAGE(CheckOverlap(i));
    return nullptr;
  }

  [[gnu::cold]] Message Fault(int32_t index) const {
    return Message() << name << "[" << index << "] (" << expected[index].name << "): ";
  }

  Place Locate(int32_t index) const {
    return home.locate != nullptr ? home.locate(home.driver, given[index])
                                  : AtItsAddress(given[index]);
  }

  const char* CheckKind(int32_t index) const {
    const DlTensor& tensor = given[index];
    const HoneTensorInfo& info = expected[index];
    if (tensor.device_type != home.device_type) {
      return Fault(index) << "device type is " << tensor.device_type << ", expected "
                          << (home.device_type == kDlCpu    ? "kDLCPU"
                              : home.device_type == kDlCuda ? "kDLCUDA"
                                                            : "kDLOpenCL");
    }
    if (home.device_type == kDlCuda && tensor.device_id != home.device_id) {
      return Fault(index) << "device id is " << tensor.device_id << ", expected " << home.device_id;
    }
    if (tensor.code != info.code || tensor.bits != info.bits || tensor.lanes != 1) {
      return Fault(index) << "type is " << ElementType{tensor.code, tensor.bits, tensor.lanes}
                          << ", expected " << ElementType{info.code, info.bits, 1};
    }
    if (tensor.rank != info.rank) {
      Message message = Fault(index) << "ndim is " << tensor.rank << ", expected shape ";
      return info.entries != nullptr ? message << info.shape_text
                                     : message << List{info.shape, info.rank};
    }
    if (tensor.rank > 0 && tensor.shape == nullptr) return Fault(index) << "shape is NULL";
    return nullptr;
  }

  const char* CheckRange(int32_t id) const {
    const auto& [dimension, min, max, tensor] = list.dimensions[id];
    if (sizes[id] >= min && sizes[id] <= max) return nullptr;
    return Fault(tensor) << dimension << " is " << sizes[id] << ", outside its range " << min
                         << ".." << max;
  }

  // The first axis whose extent is not what `sizes` says; -1 if there is none.
  int32_t WrongAxis(int32_t index) const {
    const HoneTensorInfo& info = expected[index];
    for (int32_t axis = 0; axis < info.rank; ++axis) {
      const int32_t entry = info.entries != nullptr ? info.entries[axis] : -1;
      if (given[index].shape[axis] != (entry < 0 ? info.shape[axis] : sizes[entry])) return axis;
    }
    return -1;
  }

  // Shapes fix the sizes, so if they fit the list that the last call left, all of it holds again.
  bool HasTheLastSizes() const {
    for (int32_t i = 0; i < count; ++i) {
      if (WrongAxis(i) >= 0) return false;
    }
    return sizes[0] != 0;
  }

  [[gnu::cold]] const char* WrongExtent(int32_t index, int32_t axis) const {
    const DlTensor& tensor = given[index];
    const HoneTensorInfo& info = expected[index];
    const int32_t entry = info.entries != nullptr ? info.entries[axis] : -1;
    Message message = Fault(index);
    if (entry >= 0 && entry < list.dimension_count) {
      const auto& [dimension, min, max, source] = list.dimensions[entry];
      return message << dimension << " is " << tensor.shape[axis] << " here and " << sizes[entry]
                     << " in " << expected[source].name << "; its range is " << min << ".." << max;
    }
    message << "shape is " << List{tensor.shape, tensor.rank} << ", expected ";
    if (info.entries == nullptr) return message << List{info.shape, info.rank};
    message << info.shape_text;
    if (entry < 0) return message;
    message << " with " << sizes[entry] << " on axis " << axis;
    for (int32_t id = 0; id < list.dimension_count; ++id) {
      const auto& [dimension, min, max, source] = list.dimensions[id];
      message << "; " << dimension << " is " << sizes[id] << " in " << expected[source].name
              << ", and its range is " << min << ".." << max;
    }
    return message;
  }

  const char* CheckMemory(int32_t index) const {
    const DlTensor& tensor = given[index];
    if (!IsCompact(tensor)) {
      return Fault(index) << "strides " << List{tensor.strides, tensor.rank}
                          << " are not compact and row-major";
    }
    if (tensor.data == nullptr) return Fault(index) << "data is NULL";
    const Place place = Locate(index);
    if (place.fault != nullptr) return Fault(index) << place.fault;
    if (place.buffer != nullptr && place.room < ByteCount(tensor)) {
      return Fault(index) << "the buffer has " << place.room
                          << " bytes after byte_offset, expected " << ByteCount(tensor);
    }
    if ((place.start & (tensor.bits / 8 - 1)) != 0) {
      return Fault(index) << "data is not aligned to its elements' " << tensor.bits / 8 << " bytes";
    }
    return nullptr;
  }

  const char* CheckOverlap(int32_t output) const {
    const Place place = Locate(output);
    const uint64_t end = place.start + ByteCount(given[output]);
    for (int32_t other = 0; other < output; ++other) {
      const Place other_place = Locate(other);
      if (other_place.buffer == place.buffer && other_place.start < end &&
          place.start < other_place.start + ByteCount(given[other])) {
        return Fault(output) << "this output overlaps " << expected[other].name;
      }
    }
    return nullptr;
  }

  const char* name;  // Of the argument, in the header.
  const DlTensor* given;
  int32_t count;
  const HoneTensorInfo* expected;
  const Home& home;
  const HoneSizes& list;
  int64_t* sizes;
};

}  // namespace

const char* CheckOptions(const Options* options) {
  if (options == nullptr) return nullptr;
  if (options->size < sizeof(Options)) return "options->size must be sizeof(HoneOptions)";
  return options->threads < 0 ? "options->threads is negative" : nullptr;
}

const char* CheckConstants(const HoneProgram& program, const DlTensor* given, int32_t count,
                           const Home& home) {
  return Arguments{"constants", given, count, program.tensors, home, {}, nullptr}.Check(
      program.constant_count, 0);
}

const char* CheckTensors(const HoneProgram& program, const DlTensor* given, int32_t count,
                         const Home& home, int64_t* sizes) {
  const HoneTensorInfo* expected = program.tensors + program.constant_count;
  return Arguments{"tensors", given, count, expected, home, program.sizes, sizes}.Check(
      program.input_count + program.output_count, program.output_count);
}

}  // namespace hone::runtime
