// What differs between CUDA C++ and OpenCL C.
#pragma once

#include "core/target/target.h"

namespace hone::emit {

struct Dialect {
  // Defines the types i8 to f64, w2 to w16 (that many bytes, of any type), FUNCTION, TABLE,
  // GLOBAL, SHARED, THREAD, BLOCK, barrier_all, raise, f16_to_f32 and so on.
  const char* prelude;
  const char* kernel;     // The head of kernel $0, which has $1 threads and the parameters $2.
  const char* parameter;  // For the address of buffer $1, whose elements are $0s.
  const char* address;    // What then defines $1 as a pointer, if that has not.
  const char* shared;     // Defines buffer $1 as $2 elements, at byte $3 of the shared memory.
};

const Dialect& DialectOf(target::Isa isa);

// What both dialects define in the same words, after their own preludes.
extern const char* const kSharedPrelude;

}  // namespace hone::emit
