// The messages that a library's functions return.
#pragma once

#include <stdint.h>

#define HONE_RETURN_IF_MESSAGE(expression)                            \
  do {                                                                \
    if (const char* hone_message = (expression)) return hone_message; \
  } while (false)

namespace hone::runtime {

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
  Message& operator<<(const char* text);
  Message& operator<<(int64_t number);
  Message& operator<<(List list);
  Message& operator<<(ElementType type);

  // NOLINTNEXTLINE(google-explicit-constructor): so that a message can be returned.
  operator const char*() const;

 private:
  int size_ = 0;
};

}  // namespace hone::runtime
