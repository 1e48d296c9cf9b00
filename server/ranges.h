// Named ranges, which the API, the compiler and the database each keep in a type of their own.
#pragma once

#include <map>
#include <string>

#include "hone/v1/hone.pb.h"

namespace hone::server {

template <typename To, typename From>
std::map<std::string, To> RangesAs(const std::map<std::string, From>& ranges) {
  std::map<std::string, To> converted;
  for (const auto& [name, range] : ranges) converted[name] = {range.min, range.max};
  return converted;
}

template <typename To>
std::map<std::string, To> RangesAs(const google::protobuf::Map<std::string, v1::Range>& ranges) {
  std::map<std::string, To> converted;
  for (const auto& [name, range] : ranges) converted[name] = {range.min(), range.max()};
  return converted;
}

// `ranges` has pairs of a name and a range.
template <typename Ranges, typename Message>
void SetRanges(const Ranges& ranges, Message& message) {
  for (const auto& [name, range] : ranges) {
    v1::Range& entry = (*message.mutable_ranges())[name];
    entry.set_min(static_cast<int32_t>(range.min));
    entry.set_max(static_cast<int32_t>(range.max));
  }
}

// The `dims` and the `ranges` of a kernel or a row.
template <typename Sized, typename Message>
void SetDimensions(const Sized& sized, Message& message) {
  for (const auto& [name, size] : sized.dims) (*message.mutable_dims())[name] = size;
  SetRanges(sized.ranges, message);
}

}  // namespace hone::server
