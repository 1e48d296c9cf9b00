#include "core/runtime/library/arguments.h"

namespace hone::runtime {
namespace {

constexpr int kMessageBytes = 512;
thread_local char message_text[kMessageBytes];

struct List {
  const int64_t* values;
  int32_t size;
};

struct ElementType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
};

// Writes this thread's message, and drops what does not fit.
class Message {
 public:
  Message& operator<<(const char* text) {
    while (*text != '\0' && size_ < kMessageBytes - 1) message_text[size_++] = *text++;
    message_text[size_] = '\0';
    return *this;
  }

  Message& operator<<(int64_t number) {
    char digits[21] = {};
    char* first = digits + sizeof(digits) - 1;
    uint64_t rest = number < 0 ? -static_cast<uint64_t>(number) : number;
    do {
      *--first = static_cast<char>('0' + rest % 10);
    } while ((rest /= 10) != 0);
    if (number < 0) *--first = '-';
    return *this << first;
  }

  Message& operator<<(List list) {
    *this << "[";
    for (int32_t i = 0; i < list.size; ++i) *this << (i > 0 ? ", " : "") << list.values[i];
    return *this << "]";
  }

  Message& operator<<(ElementType type) {
    constexpr const char* kPrefixes[] = {"i", "u", "f", nullptr, "bf"};
    if (type.code == 6 && type.bits == 8) {
      *this << "bool";
    } else if (type.code <= 4 && kPrefixes[type.code] != nullptr) {
      *this << kPrefixes[type.code] << type.bits;
    } else {
      *this << "DLPack code " << type.code << " with " << type.bits << " bits";
    }
    return type.lanes == 1 ? *this : *this << " in " << type.lanes << " lanes";
  }

  // NOLINTNEXTLINE(google-explicit-constructor): so that a message can be returned.
  operator const char*() const { return message_text; }

 private:
  int size_ = 0;
};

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

const char* CheckTensor(const char* argument, int32_t index, const DlTensor& tensor,
                        const HoneTensorInfo& info) {
  const auto fault = [&] {
    return Message() << argument << "[" << index << "] (" << info.name << "): ";
  };
  if (tensor.device_type != kDlCpu) {
    return fault() << "device type is " << tensor.device_type << ", expected kDLCPU";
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
  const uintptr_t alignment = info.bits / 8;
  if (((reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset) & (alignment - 1)) != 0) {
    return fault() << "data is not aligned to its elements' " << info.bits / 8 << " bytes";
  }
  return nullptr;
}

}  // namespace

const char* CheckTensors(const char* argument, const DlTensor* given, int32_t count,
                         const HoneTensorInfo* expected, int32_t expected_count,
                         int32_t output_count, void** addresses) {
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
    if (const char* message = CheckTensor(argument, i, given[i], expected[i])) return message;
    addresses[i] = static_cast<char*>(given[i].data) + given[i].byte_offset;
  }
  for (int32_t output = count - output_count; output < count; ++output) {
    const auto begin = reinterpret_cast<uintptr_t>(addresses[output]);
    const uintptr_t end = begin + ByteCount(expected[output]);
    for (int32_t other = 0; other < output; ++other) {
      const auto other_begin = reinterpret_cast<uintptr_t>(addresses[other]);
      if (other_begin < end && begin < other_begin + ByteCount(expected[other])) {
        return Message() << argument << "[" << output << "] (" << expected[output].name
                         << "): this output overlaps " << expected[other].name;
      }
    }
  }
  return nullptr;
}

}  // namespace hone::runtime
