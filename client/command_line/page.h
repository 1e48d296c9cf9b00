// What `hone report` writes.
#pragma once

#include <string>

#include "hone/v1/hone.pb.h"

namespace hone::command_line {

// One HTML page, with no script and nothing to fetch.
std::string Page(const v1::GetReportResponse& report);

}  // namespace hone::command_line
