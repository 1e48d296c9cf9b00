// The subcommands of `records`, and `report`. Each returns what goes to standard output.
#pragma once

#include <string>

#include "client/client.h"
#include "client/command_line/arguments.h"

namespace hone::command_line {

absl::StatusOr<std::string> ListRecords(client::Client& client, const Arguments& arguments);
absl::StatusOr<std::string> BestRecord(client::Client& client, const Arguments& arguments);
absl::StatusOr<std::string> ShowRecord(client::Client& client, const Arguments& arguments);
absl::StatusOr<std::string> DiffRecords(client::Client& client, const Arguments& arguments);
absl::StatusOr<std::string> ExportRecords(client::Client& client, const Arguments& arguments);
absl::StatusOr<std::string> ImportRecords(client::Client& client, const Arguments& arguments);
absl::StatusOr<std::string> PruneRecords(client::Client& client, const Arguments& arguments);
absl::StatusOr<std::string> WriteReport(client::Client& client, Arguments arguments);

}  // namespace hone::command_line
