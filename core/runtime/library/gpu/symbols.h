// Finds a GPU driver's functions at run time.
#pragma once

#include "core/runtime/library/libc.h"
#include "core/runtime/library/message.h"

namespace hone::runtime {

// The file stays loaded for good, since drivers leave threads behind.
class Symbols {
 public:
  Symbols(const char* driver, const char* file) : driver_(driver), file_(dlopen(file, kBindNow)) {
    if (file_ == nullptr) failure_ = Message() << "there is no " << driver << ": " << dlerror();
  }

  template <typename Function>
  void Find(const char* name, Function*& function) {
    if (failure_ != nullptr) return;
    function = reinterpret_cast<Function*>(dlsym(file_, name));
    if (function != nullptr) return;
    failure_ = Message() << "the " << driver_ << " is too old: it lacks " << name;
  }

  const char* failure() const { return failure_; }

 private:
  const char* driver_;
  void* file_;
  const char* failure_ = nullptr;
};

}  // namespace hone::runtime
