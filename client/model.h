// An ONNX model's files, as the API takes them.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"
#include "hone/v1/hone.pb.h"

namespace hone::client {

// Reads the file and its external data, which must be regular files inside its folder. It finds and
// sizes them all before it reads any. Every failure is InvalidArgument. Whether the bytes are a
// valid model is for the server to say.
absl::StatusOr<v1::Model> ReadModel(const std::filesystem::path& path);

}  // namespace hone::client
