#include "core/runtime/library/message.h"

namespace hone::runtime {
namespace {

constexpr int kMessageBytes = 512;
thread_local char message_text[kMessageBytes];

}  // namespace

Message& Message::operator<<(const char* text) {
  while (*text != '\0' && size_ < kMessageBytes - 1) message_text[size_++] = *text++;
  message_text[size_] = '\0';
  return *this;
}

Message& Message::operator<<(int64_t number) {
  char digits[21] = {};
  char* first = digits + sizeof(digits) - 1;
  uint64_t rest = number < 0 ? -static_cast<uint64_t>(number) : number;
  do {
    *--first = static_cast<char>('0' + rest % 10);
  } while ((rest /= 10) != 0);
  if (number < 0) *--first = '-';
  return *this << first;
}

Message& Message::operator<<(List list) {
  *this << "[";
  for (int32_t i = 0; i < list.size; ++i) *this << (i > 0 ? ", " : "") << list.values[i];
  return *this << "]";
}

Message& Message::operator<<(ElementType type) {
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

Message::operator const char*() const { return message_text; }

}  // namespace hone::runtime
