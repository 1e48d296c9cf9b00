// A data directory's own server as a process: reaching its socket, starting it and seeing it leave.
// The contract is at the top of proto/hone/v1/hone.proto.
#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace hone::client {

// Owns a file descriptor, or none.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.Release()) {}
  ~Descriptor();

  bool valid() const { return number_ >= 0; }
  int get() const { return number_; }
  int Release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

struct LocalServer {
  // Creates the directory if need be, and locks it until the result is dropped. Clients take turns
  // to find the server, so that none replaces the one that another has just settled on.
  absl::StatusOr<Descriptor> TakeTurn() const;

  // A connected socket. Unavailable if no server listens.
  absl::StatusOr<Descriptor> Connect() const;

  // Starts `program` in a session of its own, with none of this process's descriptors, and returns
  // once some server listens.
  absl::Status Start() const;

  // Returns once no server lives, or fails after several seconds.
  absl::Status AwaitExit() const;

  // What a server started now would give as GetServerResponse.build.
  absl::StatusOr<std::string> Build() const;

  std::filesystem::path log() const { return directory / "server.log"; }

  std::filesystem::path directory;  // Absolute.
  std::filesystem::path program;    // hone-server.
};

}  // namespace hone::client
