#include "server/blobs.h"

#include <utility>

#include "access/token.h"

namespace hone::server {
namespace {

// A full batch of these stays within gRPC's default limit on a message.
constexpr size_t kInlineBytes = 128 << 10;

}  // namespace

std::shared_ptr<const std::string> BlobStore::Find(const std::string& id) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = blobs_.find(id);
  return found == blobs_.end() ? nullptr : found->second;
}

BlobSet::~BlobSet() {
  const absl::MutexLock lock(&store_.mutex_);
  for (const std::string& id : ids_) store_.blobs_.erase(id);
}

v1::Blob BlobSet::Add(std::string bytes) {
  v1::Blob blob;
  if (bytes.size() <= kInlineBytes) {
    blob.set_data(std::move(bytes));
    return blob;
  }
  const absl::MutexLock lock(&store_.mutex_);
  blob.set_id(ids_.emplace_back(access::NewSecret()));
  store_.blobs_[blob.id()] = std::make_shared<const std::string>(std::move(bytes));
  return blob;
}

}  // namespace hone::server
