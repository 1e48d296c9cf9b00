// Between gRPC's types and the server's own.
#pragma once

#include <grpcpp/support/status.h>

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "core/status/macros.h"
#include "server/waiters.h"

namespace hone::server {

inline constexpr size_t kPieceBytes = 1 << 20;

inline grpc::Status ToGrpc(const absl::Status& status) {
  // An error travels in a header, and clients refuse long ones.
  constexpr size_t kLongestError = 4000;
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kLongestError))};
}

// Sends `bytes` in messages whose `field` holds a piece each.
template <typename Message, typename Stream>
absl::Status WritePieces(Stream& stream, std::string* (Message::*field)(), std::string_view bytes,
                         const Wanted& wanted) {
  Message message;
  for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
    HONE_RETURN_IF_ERROR(wanted());
    *(message.*field)() = bytes.substr(at, kPieceBytes);
    if (!stream.Write(message)) return absl::CancelledError("cancelled");
  }
  return absl::OkStatus();
}

}  // namespace hone::server
