// The calls that use a schedule and never tune. hone.proto says what each does.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "hone/v1/hone.pb.h"
#include "server/call.h"

namespace hone::server {

struct Ran {
  v1::RunSummary summary;
  std::vector<std::string> outputs;  // In the summary's order.
};

struct Exported {
  v1::ExportSummary summary;
  std::string header;
  std::string library;
};

absl::StatusOr<Ran> Run(const Call& call, const v1::RunRequest::Start& request);
absl::StatusOr<v1::BenchResponse> Bench(const Call& call, const v1::BenchRequest::Start& request);
absl::StatusOr<Exported> Export(const Call& call, const v1::ExportRequest& request);
absl::StatusOr<v1::ShowResponse> Show(const Call& call, const v1::ShowRequest& request);

}  // namespace hone::server
