// Records on their way into and out of the database. hone.proto says what each call does.
#pragma once

#include <string_view>

#include "absl/functional/function_ref.h"
#include "server/subject.h"

namespace hone::server {

// Returns how many it sent.
absl::StatusOr<int64_t> ExportRecords(const Call& call, const v1::ExportRecordsRequest& request,
                                      absl::FunctionRef<absl::Status(std::string_view)> send);
absl::StatusOr<v1::ImportRecordsResponse> ImportRecords(
    const Call& call, absl::FunctionRef<bool(v1::ImportRecordsRequest&)> read);
absl::StatusOr<v1::PruneRecordsResponse> PruneRecords(const Call& call,
                                                      const v1::PruneRecordsRequest& request);

// Imports `file` into a database in memory.
absl::StatusOr<Shelf> Shelve(const Call& call, const v1::RecordFile& file);

}  // namespace hone::server
