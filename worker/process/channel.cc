#include "worker/process/channel.h"

#include <sys/socket.h>

namespace hone::worker {
namespace {

constexpr size_t kLongestPart = 32 << 10;

// Followed by the fields, then the text.
struct Header {
  absl::StatusCode code;
  uint32_t field_bytes;
};

}  // namespace

void Send(int socket, const absl::StatusOr<Message>& message) {
  std::string fields = message.ok() ? message->fields : "";
  std::string text = message.ok() ? message->text : std::string(message.status().message());
  Header header = {message.status().code(), static_cast<uint32_t>(fields.size())};
  iovec parts[] = {{&header, sizeof(header)},
                   {fields.data(), fields.size()},
                   {text.data(), std::min(text.size(), kLongestPart)}};
  msghdr packet = {.msg_iov = parts, .msg_iovlen = std::size(parts)};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  if (const int descriptor = message.ok() ? message->file.descriptor() : -1; descriptor >= 0) {
    packet.msg_control = control;
    packet.msg_controllen = sizeof(control);
    cmsghdr* rights = CMSG_FIRSTHDR(&packet);
    *rights = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), &descriptor, sizeof(int));
  }
  sendmsg(socket, &packet, MSG_NOSIGNAL);
}

absl::StatusOr<Message> Receive(int socket) {
  Header header = {};
  char body[2 * kLongestPart];
  iovec parts[] = {{&header, sizeof(header)}, {body, sizeof(body)}};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr packet = {.msg_iov = parts,
                   .msg_iovlen = std::size(parts),
                   .msg_control = control,
                   .msg_controllen = sizeof(control)};
  const ssize_t size = recvmsg(socket, &packet, MSG_CMSG_CLOEXEC);
  if (size < static_cast<ssize_t>(sizeof(header))) return absl::UnavailableError("closed");
  Message message;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&packet)) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof(int));
    message.file = File(descriptor);
  }
  const std::string_view received(body, size - sizeof(header));
  message.fields = received.substr(0, header.field_bytes);
  message.text = received.substr(message.fields.size());
  if (header.code != absl::StatusCode::kOk) return absl::Status(header.code, message.text);
  return message;
}

}  // namespace hone::worker
