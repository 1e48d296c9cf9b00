// What both a job and an import do with a row, within a transaction.
#pragma once

#include "database/database.h"

namespace hone::database {

// As Database::ForEachRecord.
absl::Status ReadRecords(Connection& connection, const Filter& filter,
                         absl::FunctionRef<void(Record)> visit);

// Gives the record its id. Unless its job already has one of that number: then it has that one's,
// and the result is false.
absl::StatusOr<bool> Insert(Connection& connection, Record& record);

// Replaces a stored record's measurement by that of a final timing (Database::AddFinal).
absl::Status Confirm(Connection& connection, const Record& record);

absl::Status Insert(Connection& connection, const Workload& workload);
absl::StatusOr<Workload> ReadWorkload(Connection& connection, const std::string& hash);

// As Database::AddDevice.
absl::StatusOr<v1::Device> Insert(Connection& connection, v1::Device device, bool rename);
absl::StatusOr<std::vector<v1::Device>> ReadDevices(Connection& connection);

}  // namespace hone::database
