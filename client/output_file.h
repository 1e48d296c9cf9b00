// A file that appears whole or not at all.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace hone::client {

// Bytes go to a new file beside the destination, which Commit renames into place, so a process that
// has the earlier file open or loaded keeps it intact. Without Commit nothing is left behind. A
// destination that is a pipe or a device is written directly.
class OutputFile {
 public:
  // InvalidArgument if `path` cannot be written. Nothing is on the disk before the first Write.
  // `mode` is for a file that does not exist yet.
  static absl::StatusOr<OutputFile> Create(const std::filesystem::path& path, mode_t mode = 0666);

  OutputFile(OutputFile&& other) noexcept;
  ~OutputFile();

  absl::Status Write(std::string_view bytes);
  // Follows at least one Write.
  absl::Status Commit();

 private:
  OutputFile() = default;
  bool OpenTemporary();
  void Discard();
  absl::Status Failure(absl::StatusCode code) const;

  std::filesystem::path path_;         // As the user gave it.
  std::filesystem::path destination_;  // With links resolved.
  std::string temporary_;              // Empty if there is none.
  mode_t mode_ = 0;
  bool replaces_ = false;  // If so, the umask does not apply to mode_.
  int descriptor_ = -1;
};

}  // namespace hone::client
