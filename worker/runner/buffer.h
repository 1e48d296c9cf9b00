// Memory for a tensor that shows when code strays outside it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "worker/process/file.h"

namespace hone::worker {

// The data starts on a multiple of 64 bytes and ends within 64 bytes of pages that fault. More such
// pages lie before it.
class Buffer {
 public:
  // Unlike any poison, so that a stray copy of unwritten memory shows too.
  static constexpr std::byte kMarginByte{0xa7};

  // A read-only copy.
  static absl::StatusOr<Buffer> CopyOf(std::span<const std::byte> bytes);

  // Writable, and shared with forked children.
  static absl::StatusOr<Buffer> Shared(int64_t size);

  // The file itself, which starts on a page wherever it ends.
  static absl::StatusOr<Buffer> Of(const File& file, bool writable);

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }

  // Makes the data end exactly at the pages that fault, or not. Only a copy keeps its contents.
  void SetFlush(bool flush);

  // Sets every byte of a writable buffer.
  void Fill(uint8_t byte) const;

  // The margins are the parts of its first and last pages that are not data.
  void MarkMargins() const;
  bool MarginsAreIntact() const;

  // Whether `address` is in its pages, or in those that fault.
  bool IsNear(uintptr_t address) const;

 private:
  struct Unmap {
    void operator()(std::byte* reservation) const;
    size_t size;
  };

  static absl::StatusOr<Buffer> Map(int64_t size, int protection, int flags, int descriptor);
  int64_t Offset(bool flush) const;

  std::unique_ptr<std::byte, Unmap> reservation_;
  std::span<std::byte> pages_;
  std::byte* data_ = nullptr;
  int64_t size_ = 0;
  bool read_only_ = false;
};

}  // namespace hone::worker
