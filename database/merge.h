// Decides between what one export brings and what the database had.
#pragma once

#include <map>

#include "database/database.h"

namespace hone::database {

// It lives within one transaction.
class Merge {
 public:
  static absl::StatusOr<Merge> Begin(Connection& connection);

  // Call it before adding a record with this key.
  absl::Status Expect(const Key& key);

  // Makes the record the latest winner, which any record that is added from now on may challenge.
  absl::Status Crown(int64_t record);

  // Code that was known to be wrong stays so, and a best stays so unless the new one is better.
  absl::Status Finish();

 private:
  Merge(Connection& connection, int64_t last_record, int64_t last_victory)
      : connection_(&connection), last_record_(last_record), last_victory_(last_victory) {}

  Connection* connection_;
  int64_t last_record_;  // From before.
  int64_t last_victory_;
  std::map<Key, std::optional<int64_t>> earlier_bests_;
};

}  // namespace hone::database
