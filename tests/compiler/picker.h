// What the generators of kernels draw their choices with.
#pragma once

#include <initializer_list>
#include <random>

namespace hone {

class Picker {
 public:
  explicit Picker(std::mt19937_64& random) : random_(random) {}

 protected:
  template <typename T>
  T Pick(std::initializer_list<T> options) {
    return options.begin()[random_() % options.size()];
  }

  std::mt19937_64& random_;
};

}  // namespace hone
