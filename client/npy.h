// NumPy's .npy files.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/output_file.h"

namespace hone::client {

// Reads one array in pieces. Whatever the file's layout, the pieces are row-major and
// little-endian. Every error is InvalidArgument and starts with the path.
class NpyReader {
 public:
  // Reads the header. The path may be a pipe's.
  static absl::StatusOr<NpyReader> Open(const std::string& path);

  // In the kernel language's spelling, such as "f32".
  std::string_view type() const { return type_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t remaining_bytes() const { return bytes_ - position_; }

  // The next whole elements, in at most `limit` bytes. Only a file in Fortran order is ever held in
  // memory whole.
  absl::StatusOr<std::string> Read(int64_t limit);

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  NpyReader() = default;
  absl::Status ReadHeader();
  absl::Status CheckLength();
  absl::StatusOr<std::string> ReadExactly(int64_t count, std::string_view part);
  absl::StatusOr<std::string> GatherRowMajor(int64_t count);
  absl::Status Refuse(std::string_view reason) const;

  std::string path_;
  std::unique_ptr<std::FILE, Close> file_;
  std::string_view type_;
  std::vector<int64_t> shape_;
  int element_bytes_ = 0;
  bool big_endian_ = false;
  bool column_major_ = false;
  int64_t bytes_ = 0;
  int64_t position_ = 0;
  std::vector<std::string> column_major_blocks_;
};

// Writes one array in pieces, with OutputFile's promises.
class NpyWriter {
 public:
  explicit NpyWriter(OutputFile file) : file_(std::move(file)) {}

  absl::Status WriteHeader(std::string_view type, absl::Span<const int64_t> shape);
  int64_t remaining_bytes() const { return remaining_bytes_; }

  // The next row-major, little-endian bytes.
  absl::Status Write(std::string_view bytes);

  // Fails unless the bytes written are those that the header announced.
  absl::Status Commit();

 private:
  OutputFile file_;
  int64_t remaining_bytes_ = 0;
};

}  // namespace hone::client
