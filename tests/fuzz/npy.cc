// Any bytes are an array of just the size that its header gives, or are refused as the user's
// fault.
#include "client/npy.h"

#include <cstdint>
#include <cstdlib>

#include "worker/process/file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto file = hone::worker::File::InMemory({reinterpret_cast<const char*>(data), size});
  auto reader = hone::client::NpyReader::Open(file.value().path());
  if (!reader.ok()) {
    if (!absl::IsInvalidArgument(reader.status())) std::abort();
    return 0;
  }
  int64_t left = reader->remaining_bytes();
  while (reader->remaining_bytes() > 0) left -= std::ssize(reader->Read(24).value());
  if (left != 0) std::abort();
  return 0;
}
