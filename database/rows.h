// What both a job and an import do with a row, within a transaction.
#pragma once

#include "database/database.h"

namespace hone::database {

// As Database::ForEachRecord.
absl::Status ReadRecords(Connection& connection, const Filter& filter,
                         absl::FunctionRef<void(Record)> visit);

// Adds the record as `number` of its job, or else as its next, and gives it its id. If the job has
// that number already, the id is that record's, and the result is false.
absl::StatusOr<bool> Insert(Connection& connection, Record& record,
                            std::optional<int64_t> number = {});

// Replaces a stored record's measurement by that of a final timing (Database::AddFinal).
absl::Status Confirm(Connection& connection, const Record& record);

absl::Status Insert(Connection& connection, const Workload& workload);
absl::StatusOr<Workload> ReadWorkload(Connection& connection, const std::string& hash);

// As Database::AddDevice.
absl::StatusOr<v1::Device> Insert(Connection& connection, v1::Device device, bool rename);
absl::StatusOr<std::vector<v1::Device>> ReadDevices(Connection& connection);

}  // namespace hone::database
