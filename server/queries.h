// The calls that only read the database. hone.proto says what each does.
#pragma once

#include "absl/status/statusor.h"
#include "hone/v1/hone.pb.h"
#include "server/call.h"

namespace hone::server {

absl::StatusOr<v1::ListRecordsResponse> ListRecords(const Call& call,
                                                    const v1::ListRecordsRequest& request);
absl::StatusOr<v1::Record> GetBestRecord(const Call& call, const v1::GetBestRecordRequest& request);
absl::StatusOr<v1::Record> GetRecord(const Call& call, const v1::GetRecordRequest& request);
absl::StatusOr<v1::ListDevicesResponse> ListDevices(const Call& call,
                                                    const v1::ListDevicesRequest& request);

}  // namespace hone::server
