// A server's hold on its data directory. hone.proto states the contract.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace hone::server {

// Relative to the directory, which is the working directory: a socket's path holds only 107 bytes.
inline constexpr char kSocketFile[] = "server.sock";
inline constexpr char kLogFile[] = "server.log";
inline constexpr char kDatabaseFile[] = "hone.db";

// The lock lasts as long as the process.
class DataDirectory {
 public:
  // Creates the directory, enters it, takes its lock, and removes a stale socket. All that the
  // process creates from then on is private to the user. None if another server is serving it.
  static absl::StatusOr<std::optional<DataDirectory>> Claim(const std::string& path);

  // Sends standard output and error to the directory's log.
  absl::Status OpenLog() const;

  // Whether the lock is no longer where clients look for it.
  bool WasDeleted() const;

  // Sends clients to start another server, which waits for this one to end.
  void RemoveSocket() const;

  const std::string& path() const { return path_; }  // Absolute.

 private:
  DataDirectory(std::string path, int lock) : path_(std::move(path)), lock_(lock) {}

  std::string path_;
  int lock_;
};

}  // namespace hone::server
