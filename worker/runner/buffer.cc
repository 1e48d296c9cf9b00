#include "worker/runner/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "core/status/macros.h"

namespace hone::worker {
namespace {

constexpr int64_t kGuardBytes = 1 << 20;
constexpr int64_t kAlignment = 64;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;

}  // namespace

void Buffer::Unmap::operator()(std::byte* reservation) const { munmap(reservation, size); }

absl::StatusOr<Buffer> Buffer::Map(int64_t size, int protection, int flags, int descriptor) {
  const int64_t page = getpagesize();
  const size_t page_bytes = (size + page - 1) / page * page;
  const size_t reserved = page_bytes + 2 * kGuardBytes;
  void* reservation = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reservation == MAP_FAILED) return SystemError("mapping a tensor");
  Buffer buffer;
  buffer.reservation_ = {static_cast<std::byte*>(reservation), Unmap{reserved}};
  buffer.pages_ = {buffer.reservation_.get() + kGuardBytes, page_bytes};
  buffer.size_ = size;
  buffer.data_ = buffer.pages_.data() + (descriptor < 0 ? buffer.Offset(false) : 0);
  if (mmap(buffer.pages_.data(), page_bytes, protection, flags | MAP_FIXED, descriptor, 0) ==
      MAP_FAILED) {
    return SystemError("mapping a tensor");
  }
  return buffer;
}

absl::StatusOr<Buffer> Buffer::CopyOf(std::span<const std::byte> bytes) {
  HONE_ASSIGN_OR_RETURN(Buffer buffer, Map(std::ssize(bytes), kReadWrite,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1));
  // As a float this is NaN, which spoils any result that uses a margin.
  std::fill(buffer.pages_.data(), buffer.data_, std::byte{0xff});
  std::fill(buffer.data_ + buffer.size_, std::to_address(buffer.pages_.end()), std::byte{0xff});
  std::ranges::copy(bytes, buffer.data_);
  mprotect(buffer.pages_.data(), buffer.pages_.size(), PROT_READ);
  buffer.read_only_ = true;
  return buffer;
}

absl::StatusOr<Buffer> Buffer::Shared(int64_t size) {
  return Map(size, kReadWrite, MAP_SHARED | MAP_ANONYMOUS, -1);
}

absl::StatusOr<Buffer> Buffer::Of(const File& file, bool writable) {
  return Map(file.size(), writable ? kReadWrite : PROT_READ, MAP_SHARED, file.descriptor());
}

int64_t Buffer::Offset(bool flush) const {
  const int64_t spare = std::ssize(pages_) - size_;
  return flush ? spare : spare / kAlignment * kAlignment;
}

void Buffer::SetFlush(bool flush) {
  std::byte* const destination = pages_.data() + Offset(flush);
  if (read_only_ && destination != data_) {
    mprotect(pages_.data(), pages_.size(), kReadWrite);
    std::memmove(destination, data_, size_);
    mprotect(pages_.data(), pages_.size(), PROT_READ);
  }
  data_ = destination;
}

void Buffer::Fill(uint8_t byte) const {
  // A forked child starts with none of a shared buffer's pages; this gets them in one step.
  madvise(pages_.data(), pages_.size(), MADV_POPULATE_WRITE);
  std::memset(data_, byte, size_);
}

void Buffer::MarkMargins() const {
  std::fill(pages_.data(), data_, kMarginByte);
  std::fill(data_ + size_, std::to_address(pages_.end()), kMarginByte);
}

bool Buffer::MarginsAreIntact() const {
  const auto intact = [](std::byte byte) { return byte == kMarginByte; };
  return std::all_of(pages_.data(), data_, intact) &&
         std::all_of(data_ + size_, std::to_address(pages_.end()), intact);
}

bool Buffer::IsNear(uintptr_t address) const {
  return address - reinterpret_cast<uintptr_t>(reservation_.get()) <
         reservation_.get_deleter().size;
}

}  // namespace hone::worker
