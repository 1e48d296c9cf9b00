// Descriptors, and the files in memory that carry bulk data between a worker's processes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace hone::worker {

// "`action`: " and errno's text; ResourceExhausted if memory or descriptors ran out.
absl::Status SystemError(std::string_view action);

// Owns a descriptor.
class File {
 public:
  File() = default;
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  // A file with no name on any disk, which goes with its last descriptor.
  static absl::StatusOr<File> InMemory(std::string_view contents = {});

  // Another descriptor of the same file.
  absl::StatusOr<File> Share() const;

  int descriptor() const { return descriptor_; }
  std::string path() const;  // For what will only open a file by name, in this process.
  int64_t size() const;

  absl::Status Append(std::string_view bytes) const;
  absl::Status ReadInto(void* destination, int64_t offset, int64_t size) const;
  absl::StatusOr<std::string> Read() const;

 private:
  int descriptor_ = -1;
};

}  // namespace hone::worker
