// Places tensors in one block of memory, each in the first gap that fits it.
#pragma once

#include <cstdint>
#include <map>

namespace hone::ir {

class Arena {
 public:
  // The offset of `bytes` that are in use from `now` to `last_use`. `now` never goes back.
  int64_t Take(int64_t bytes, int now, int last_use);
  int64_t size() const { return size_; }

 private:
  struct Range {
    int64_t begin;
    int64_t end;
  };

  void Free(Range range);

  std::multimap<int, Range> live_;                      // By last use.
  std::map<int64_t, int64_t> gaps_ = {{0, INT64_MAX}};  // The end of each, by its beginning.
  int64_t size_ = 0;
};

}  // namespace hone::ir
