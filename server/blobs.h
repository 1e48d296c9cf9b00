// Bytes that workers download, because they are too long to travel in a message.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "hone/v1/worker.pb.h"

namespace hone::server {

// Thread-safe. An id cannot be guessed, so only a worker that was given the work has it.
class BlobStore {
 public:
  // Null if no live BlobSet has it.
  std::shared_ptr<const std::string> Find(const std::string& id) const;

 private:
  friend class BlobSet;

  mutable absl::Mutex mutex_;
  std::map<std::string, std::shared_ptr<const std::string>> blobs_ ABSL_GUARDED_BY(mutex_);
};

// Keeps some blobs on offer for as long as it lives. Several threads may add at once.
class BlobSet {
 public:
  explicit BlobSet(BlobStore& store) : store_(store) {}
  BlobSet(const BlobSet&) = delete;
  BlobSet& operator=(const BlobSet&) = delete;
  ~BlobSet();

  // Holds short bytes itself, and names long ones.
  v1::Blob Add(std::string bytes);

 private:
  BlobStore& store_;
  std::vector<std::string> ids_;
};

}  // namespace hone::server
