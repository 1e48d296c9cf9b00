// The calls that only read the database. hone.proto says what each does.
#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "hone/v1/hone.pb.h"
#include "server/subject.h"

namespace hone::server {

// Of a request for a list.
template <typename Request>
absl::StatusOr<std::optional<int64_t>> LimitOf(const Request& request) {
  if (!request.has_limit()) return std::nullopt;
  if (request.limit() >= 1) return request.limit();
  return absl::InvalidArgumentError(
      absl::StrCat("--limit must be at least 1, not ", request.limit()));
}

// Those of the records that are there. The ones of the kernels `asked` get their names.
absl::StatusOr<v1::ListRecordsResponse> Describe(const Call& call, absl::Span<const int64_t> ids,
                                                 absl::Span<const Kernel> asked = {});

absl::StatusOr<v1::ListRecordsResponse> ListRecords(const Call& call,
                                                    const v1::ListRecordsRequest& request);
absl::StatusOr<v1::Record> GetBestRecord(const Call& call, const v1::GetBestRecordRequest& request);
absl::StatusOr<v1::Record> GetRecord(const Call& call, const v1::GetRecordRequest& request);
absl::StatusOr<v1::ListDevicesResponse> ListDevices(const Call& call,
                                                    const v1::ListDevicesRequest& request);

}  // namespace hone::server
