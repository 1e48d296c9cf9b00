// All that a server remembers: workloads, devices, jobs and records.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "database/connection.h"
#include "hone/v1/device.pb.h"
#include "hone/v1/outcome.pb.h"

namespace hone::database {

// "ok", "wrong_result" and so on: what is stored, and what users see.
std::string OutcomeName(v1::Outcome outcome);

// Whether the outcome may be the machine's fault at that moment, and not the code's.
bool IsTransient(v1::Outcome outcome);

struct Workload {
  std::string hash;
  std::string source;
  std::string kernel;
  std::map<std::string, int64_t> dims;
};

// Times are comparable only under one key and one compiler version.
struct Key {
  std::string workload;  // Its canonical hash.
  std::string device;    // Its fingerprint.
  int threads = 0;
  std::string timing;   // Names the inputs that were supplied; empty if all were seeded.
  bool cold = false;    // Whether the inputs were out of cache.
  bool direct = false;  // Whether Winograd's algorithm was ruled out.

  bool operator==(const Key&) const = default;
};

struct Job {
  Key key;
  uint64_t seed = 0;
  std::optional<double> budget_seconds;
  std::optional<int64_t> trial_limit;
};

enum class JobEnd : uint8_t { kDone, kFailed, kCancelled };

struct Record {
  int64_t id = 0;  // 0 until it is stored.
  int64_t job = 0;
  Key key;
  std::string steps;      // In the names of the anonymous program.
  bool winograd = false;  // Whether the steps use Winograd's algorithm.
  std::string point;
  std::string compiler_version;
  std::string code_hash;
  v1::Outcome outcome = v1::OUTCOME_UNSPECIFIED;
  std::optional<double> seconds;  // Present if and only if the program was right.
  std::vector<double> samples;
  std::string message;
  bool confirmed = false;                 // Whether the measurement is from a final timing.
  std::optional<double> elapsed_seconds;  // From its job's first trial until it was stored.
};

// Each field that is set narrows it.
struct Filter {
  std::optional<int64_t> id;
  std::optional<std::string> workload;
  std::optional<std::string> device;
  std::optional<int64_t> threads;
  std::optional<bool> cold;
  bool without_winograd = false;
  bool winners_only = false;
  std::optional<int64_t> limit;
};

// Thread-safe. A change is committed, whole, when its call returns, and outlives the process
// however that ends. A power cut may lose the last few, and leaves the file sound.
class Database {
 public:
  // Creates or migrates the file. Jobs that were left running become `interrupted`.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::string& path);

  // Returns the device as it is stored. It keeps its first name, which gains part of the
  // fingerprint if another device has it.
  absl::StatusOr<v1::Device> AddDevice(v1::Device device);
  absl::StatusOr<std::vector<v1::Device>> Devices();  // By name.

  // A hash keeps the first definition that it was given.
  absl::Status AddWorkload(const Workload& workload);
  absl::StatusOr<Workload> GetWorkload(const std::string& hash);

  // The key's workload and device must have been added. Returns the job's id.
  absl::StatusOr<int64_t> StartJob(const Job& job);
  absl::Status EndJob(int64_t id, JobEnd end);  // Also checkpoints.

  // Empties the write-ahead log into the file, so that a copy of the file alone is whole.
  absl::Status Checkpoint();

  // Whether the file is no longer at its path. No record can be stored then.
  bool WasDeleted();

  // Gives each record its id.
  absl::Status AddRecords(absl::Span<Record> records);

  // Stores a final, interleaved timing: it replaces the measurement of each record that has an id,
  // unless the new outcome is transient, and adds the others. A wrong result or a crash discredits
  // every record of the same code on the device.
  absl::Status AddFinal(absl::Span<Record> records, std::optional<size_t> winner);

  // The newest first. `visit` may not call the database.
  absl::Status ForEachRecord(const Filter& filter, absl::FunctionRef<void(Record)> visit);
  absl::StatusOr<std::vector<Record>> Records(const Filter& filter);

  // The winner of the latest final timing, since one lucky sample proves little. With no winner,
  // the fastest among those of the latest compiler version and way of timing. Records that
  // differ from the key in `timing`, then in `direct`, then in `cold`, count only if no nearer one
  // is right. A direct key never finds one that uses Winograd's algorithm.
  absl::StatusOr<std::optional<Record>> Standing(const Key& key);

  // The standing record, unless a comparable trial made since its victory is clearly faster.
  absl::StatusOr<std::optional<Record>> Best(const Key& key);

  // Whether this very code passed a final timing for the key's workload on its device.
  absl::StatusOr<bool> WasChecked(const Key& key, const std::string& code_hash);

 private:
  explicit Database(Connection connection) : connection_(std::move(connection)) {}

  absl::Status Insert(Record& record);
  absl::StatusOr<std::optional<Record>> Find(const std::string& query_for_id,
                                             const std::vector<Value>& values);

  std::recursive_mutex mutex_;
  Connection connection_;  // Guarded by mutex_.
};

}  // namespace hone::database
