// Gathers what a page about one job shows.
#pragma once

#include "hone/v1/hone.pb.h"
#include "server/call.h"

namespace hone::server {

absl::StatusOr<v1::GetReportResponse> GetReport(const Call& call,
                                                const v1::GetReportRequest& request);

}  // namespace hone::server
