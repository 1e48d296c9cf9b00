// Messages between the worker and a child, over a socket that keeps their boundaries.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <type_traits>

#include "absl/status/statusor.h"
#include "worker/process/file.h"

namespace hone::worker {

// Both ends come from one build, so fixed fields travel as a plain struct's bytes.
struct Message {
  template <typename Fields>
  static Message Of(const Fields& fields, std::string text = "", File file = {}) {
    static_assert(std::is_trivially_copyable_v<Fields>);
    return {
        {reinterpret_cast<const char*>(&fields), sizeof(fields)}, std::move(text), std::move(file)};
  }

  template <typename Fields>
  Fields As() const {
    Fields value;
    std::memcpy(static_cast<void*>(&value), fields.data(), std::min(sizeof(value), fields.size()));
    return value;
  }

  std::string fields;
  std::string text;  // Cut at 32 KiB.
  File file;         // For anything larger.
};

// Sends a message, or a failure for Receive to return. If the other end is closed, the next
// Receive says so.
void Send(int socket, const absl::StatusOr<Message>& message);

// Unavailable if the other end is closed.
absl::StatusOr<Message> Receive(int socket);

}  // namespace hone::worker
