// What the generators of kernels draw their choices with.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <string>

#include "core/language/language.h"

namespace hone {

// A number, or an expression that grows with one open dimension.
struct Extent {
  // NOLINTNEXTLINE(google-explicit-constructor): a number is an extent.
  Extent(int64_t value) : least(value), most(value), text(std::to_string(value)) {}
  Extent(int64_t least, int64_t most, const std::string& text);

  bool open() const { return least < most; }
  bool operator==(const Extent&) const = default;

  int64_t least;
  int64_t most;
  std::string text;
};

Extent operator+(const Extent& extent, int64_t more);
Extent operator*(const Extent& extent, int64_t factor);
Extent operator/(const Extent& extent, int64_t divisor);

class Picker {
 public:
  // Some extents are left open if there are `ranges` to fill in.
  explicit Picker(std::mt19937_64& random, language::Ranges* ranges = nullptr)
      : random_(random), ranges_(ranges) {}

 protected:
  template <typename T>
  T Pick(std::initializer_list<T> options) {
    return options.begin()[random_() % options.size()];
  }

  // `most` itself, or a dimension that is never larger.
  Extent UpTo(int64_t most);

  // Makes a kernel's signature suit its open dimensions: no const input has one, and some tensor
  // gives each.
  std::string Finish(std::string source) const;

  std::mt19937_64& random_;

 private:
  language::Ranges* ranges_;
};

}  // namespace hone
