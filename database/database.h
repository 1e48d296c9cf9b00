// All that a server remembers: workloads, devices, jobs, records and tokens.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "database/connection.h"
#include "hone/v1/device.pb.h"
#include "hone/v1/outcome.pb.h"

namespace hone::database {

// "ok", "wrong_result" and so on: what is stored, and what users see.
std::string OutcomeName(v1::Outcome outcome);
v1::Outcome OutcomeNamed(const std::string& name);  // Unspecified if there is none.

// Whether the outcome may be the machine's fault at that moment, and not the code's.
bool IsTransient(v1::Outcome outcome);

// The sizes of an open dimension, both ends included.
struct Range {
  int64_t min = 0;
  int64_t max = 0;

  bool operator==(const Range&) const = default;
};

struct Workload {
  std::string hash;
  std::string source;
  std::string kernel;
  std::map<std::string, int64_t> dims;
  std::map<std::string, Range> ranges;  // The open dimensions, which are not in `dims`.
};

// Times are comparable only under one key and one compiler version.
struct Key {
  std::string workload;  // Its canonical hash.
  std::string device;    // Its fingerprint.
  int threads = 0;
  std::string timing;   // Names supplied inputs, or constants that were out of cache; else empty.
  bool cold = false;    // Whether the inputs were out of cache.
  bool direct = false;  // Whether Winograd's algorithm was ruled out.

  auto operator<=>(const Key&) const = default;
};

inline constexpr char kRunning[] = "running";

struct Job {
  Key key;
  uint64_t seed = 0;
  std::optional<double> budget_seconds;
  std::optional<int64_t> trial_limit;
  std::string user;
  std::optional<int64_t> token;
  std::optional<std::string> request_id;  // No two jobs of a user share one.
  std::optional<int64_t> parent;          // The job of the model whose kernel this is.
};

// What it takes to go on with a job after a restart.
struct Request {
  bool farm = false;  // The kind of server that is to.
  std::string start;
  std::map<std::string, std::string> inputs;
};

// How a job stands.
struct JobState {
  std::string name = kRunning;  // Or "done", "failed", "cancelled" or "interrupted".
  int64_t trials = 0;
  std::string summary;  // Of one that is done.
  absl::Status error;   // Of one that failed or was cancelled.
};

struct JobRow {
  int64_t id = 0;
  std::string user;
  int64_t token = 0;  // 0 for none.
  std::string kernel;
  std::map<std::string, int64_t> dims;
  std::map<std::string, Range> ranges;
  std::string fingerprint;
  std::string device;   // Its name.
  int64_t started = 0;  // In seconds since 1970.
  int64_t parent = 0;   // 0 for none.
  JobState state;       // Its trials include its children's.
};

// Each field that is set narrows it. A job that has a parent is found only by its id.
struct JobFilter {
  std::optional<int64_t> id;
  std::optional<std::string> user;
  std::optional<std::string> request_id;
  std::optional<bool> resumed_by_farm;  // False for those that a local server resumes.
  std::optional<int64_t> limit;
};

struct Token {
  int64_t id = 0;
  std::string hash;
  std::string role;
  std::string name;
  int64_t created = 0;  // In seconds since 1970.
  bool revoked = false;
};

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
  std::string worker;
  int64_t number = 0;  // Within its job, from 1.
};

// Each field that is set narrows it.
struct Filter {
  std::optional<int64_t> id;
  std::optional<int64_t> before;  // An id.
  std::optional<int64_t> job;
  std::optional<int64_t> family;  // A job, with its children.
  std::optional<std::string> workload;
  std::optional<std::string> device;
  std::optional<int64_t> threads;
  bool winners_only = false;
  std::optional<int64_t> limit;
};

// The records that a user means. Each field that is set narrows it.
struct Scope {
  std::optional<int64_t> job;  // With its children.
  std::optional<std::string> workload;
  std::set<std::string> parts;          // More workloads that count as that one: a model's kernels.
  std::optional<std::string> kernel;    // The name that it was first tuned under,
  std::map<std::string, int64_t> dims;  // and some of its dimensions,
  std::map<std::string, Range> ranges;  // and of its open ones, each with just that range.
  std::optional<std::string> device;
  std::optional<int64_t> threads;
  std::optional<bool> cold;
  std::optional<int64_t> since;  // When their jobs started, in seconds since 1970.
  std::optional<int64_t> until;
  std::optional<std::string> outcome;
  bool without_winograd = false;

  bool operator==(const Scope&) const = default;
};

// The first two go job by job. The others leave out the records that have no time.
enum class Order : uint8_t { kNewest, kOldest, kFastest, kSlowest };

inline constexpr int kExportFormat = 1;

// What an import asks before it believes a line. A refusal is InvalidArgument.
struct Inspector {
  std::function<absl::Status(const v1::Device&)> device;
  std::function<absl::Status(const Workload&)> workload;
  // The record has its steps and its compiler's version.
  std::function<absl::Status(const Workload&, const Record&)> winner;
};

struct Imported {
  int64_t added = 0;
  int64_t present = 0;  // Records that were there already.
};

// Thread-safe. A change is committed, whole, when its call returns, and outlives the process
// however that ends. A power cut may lose the last few, and leaves the file sound.
class Database {
 public:
  // Creates or migrates the file. Jobs that were left running with no request become
  // `interrupted`.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::string& path);

  // Returns the device as it is stored. Unless it is to be renamed, it keeps its first name. A new
  // name gains part of the fingerprint if another device has it.
  absl::StatusOr<v1::Device> AddDevice(v1::Device device, bool rename = false);
  absl::StatusOr<std::vector<v1::Device>> Devices();  // By name.

  // A hash keeps the first definition that it was given.
  absl::Status AddWorkload(const Workload& workload);
  absl::StatusOr<Workload> GetWorkload(const std::string& hash);
  // Those with ranges that have a record on the device with that many threads, the most recently
  // tuned first.
  absl::StatusOr<std::vector<Workload>> OpenWorkloads(const std::string& device, int threads);

  // The key's workload and device must have been added. Returns the job's id.
  absl::StatusOr<int64_t> StartJob(const Job& job, const Request* request = nullptr);
  absl::StatusOr<Request> GetRequest(int64_t job);
  // Drops its request, and checkpoints.
  absl::Status EndJob(int64_t id, const JobState& state);
  absl::StatusOr<std::vector<JobRow>> Jobs(const JobFilter& filter);  // The newest first.

  // A change to the tokens outlives a power cut too. AddToken returns the id.
  absl::StatusOr<int64_t> AddToken(const Token& token);
  absl::Status RevokeToken(int64_t id);
  absl::StatusOr<std::vector<Token>> Tokens();  // The oldest first.

  // Writes a consistent copy at `path`, where there must be no file. It holds up no other call.
  absl::Status CopyTo(const std::string& path);

  // Empties the write-ahead log into the file, so that a copy of the file alone is whole.
  absl::Status Checkpoint();

  // Whether the file is no longer at its path. No record can be stored then. It never waits.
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

  absl::StatusOr<int64_t> CountRecords(const Key& key);

  // Their ids.
  absl::StatusOr<std::vector<int64_t>> List(const Scope& scope, Order order,
                                            std::optional<int64_t> limit = {}, int64_t offset = 0);

  // Those of the scope's jobs.
  absl::StatusOr<std::vector<Key>> Keys(const Scope& scope);

  // Of the scope's records with each key, drops all but the `keep` fastest, and returns how many.
  // It spares every record that is the best for someone, and every kernel that is being tuned.
  absl::StatusOr<int64_t> Prune(const Scope& scope, int64_t keep);

  // Writes the records as of one moment, with all that they refer to, and returns how many. It
  // holds up no other call.
  using WriteLine = absl::FunctionRef<absl::Status(std::string_view)>;
  absl::StatusOr<int64_t> Export(const Scope& scope, bool bests_only, WriteLine write);

  // Adds what an export has and this lacks, whole or not at all. `read` gives its next bytes, and
  // none at its end. A best that was here stays so unless the new one is faster.
  // InvalidArgument names `file` and the line. Neither callback may use the database.
  using ReadPiece = absl::FunctionRef<absl::StatusOr<std::string>()>;
  absl::StatusOr<Imported> Import(const std::string& file, ReadPiece read,
                                  const Inspector& inspector);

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
  explicit Database(Connection connection)
      : path_(connection.path()), connection_(std::move(connection)) {}

  // One statement, and one transaction.
  absl::Status Query(const std::string& sql, const std::vector<Value>& values,
                     absl::FunctionRef<void(Row)> visit);
  absl::Status Change(absl::FunctionRef<absl::Status(Connection&)> body);
  absl::Status ChangeDurably(absl::FunctionRef<absl::Status(Connection&)> body);

  const std::string path_;
  absl::Mutex mutex_;
  Connection connection_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace hone::database
