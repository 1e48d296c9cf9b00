// Dimensions as people write them: "K=64,M=1..512".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "hone/v1/hone.pb.h"

namespace hone::command_line {

struct Dim {
  std::string name;
  int64_t size = 0;            // The smallest, if it is open.
  std::optional<int32_t> max;  // Only if it is open.
};

using Dims = std::vector<Dim>;

// The values of --dim and of --at, which takes no range, in the order typed. InvalidArgument names
// the flag.
absl::StatusOr<Dims> ParseDims(absl::Span<const std::string> values);
absl::StatusOr<Dims> ParseAt(absl::Span<const std::string> values);

// By name.
Dims Sorted(const google::protobuf::Map<std::string, double>& sizes,
            const google::protobuf::Map<std::string, v1::Range>& ranges);

std::string Joined(const Dims& dims);

// Of a Record or a Job.
std::string DimsText(const auto& message) {
  return Joined(Sorted(message.dims(), message.ranges()));
}

}  // namespace hone::command_line
