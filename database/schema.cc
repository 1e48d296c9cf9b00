#include "database/schema.h"

#include "absl/strings/str_cat.h"
#include "core/status/macros.h"

namespace hone::database {
namespace {

absl::Status CreateTables(Connection& connection) {
  return connection.Script(R"sql(
CREATE TABLE workloads (
  id INTEGER PRIMARY KEY,
  hash TEXT NOT NULL UNIQUE,  -- Canonical. The columns below are enough to compute it again.
  source BLOB NOT NULL,
  kernel TEXT NOT NULL,
  dims TEXT NOT NULL          -- M=128,N=64
);

CREATE TABLE devices (
  id INTEGER PRIMARY KEY,
  fingerprint TEXT NOT NULL UNIQUE,
  name TEXT NOT NULL UNIQUE,
  description BLOB NOT NULL   -- A hone.v1.Device.
);

CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  workload INTEGER NOT NULL REFERENCES workloads,
  device INTEGER NOT NULL REFERENCES devices,
  threads INTEGER NOT NULL,
  timing TEXT NOT NULL,
  seed INTEGER NOT NULL,
  budget_seconds REAL,
  trial_limit INTEGER,
  state TEXT NOT NULL,        -- running, done, failed, cancelled or interrupted.
  started INTEGER NOT NULL DEFAULT (strftime('%s'))
);

CREATE TABLE records (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  workload INTEGER NOT NULL REFERENCES workloads,
  device INTEGER NOT NULL REFERENCES devices,
  threads INTEGER NOT NULL,
  timing TEXT NOT NULL,       -- Empty, or name=value,... for each way that it was not the usual.
  job INTEGER REFERENCES jobs,
  point TEXT NOT NULL,        -- The search's parameters: name=value,...
  compiler_version TEXT NOT NULL,
  code_hash TEXT NOT NULL,
  outcome TEXT NOT NULL,
  seconds REAL,               -- Only for the outcomes ok and slow.
  samples TEXT NOT NULL,      -- Seconds, with commas between.
  message TEXT NOT NULL,
  confirmed INTEGER NOT NULL DEFAULT 0,  -- Whether the measurement is from a final timing.
  victory INTEGER             -- If it won a final timing: above its workload's ids and victories
                              -- at that time.
);
CREATE INDEX records_by_key ON records (workload, device, threads);

CREATE TABLE schedules (
  record INTEGER NOT NULL REFERENCES records ON DELETE CASCADE,
  dim_ranges TEXT NOT NULL,   -- Where these steps apply; empty for everywhere.
  steps TEXT NOT NULL,        -- In the names of the anonymous program.
  PRIMARY KEY (record, dim_ranges)
);
)sql");
}

// `cold` and `direct` join the key. `winograd` is whether the record's steps have that one, and
// `elapsed_seconds` runs from its job's first trial.
absl::Status AddColdAndDirect(Connection& connection) {
  return connection.Script(R"sql(
ALTER TABLE jobs ADD cold INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD direct INTEGER NOT NULL DEFAULT 0;
ALTER TABLE records ADD cold INTEGER NOT NULL DEFAULT 0;
ALTER TABLE records ADD direct INTEGER NOT NULL DEFAULT 0;
ALTER TABLE records ADD winograd INTEGER NOT NULL DEFAULT 0;
ALTER TABLE records ADD elapsed_seconds REAL;
)sql");
}

// A job that has a request goes on when a server of its kind, a farm's or a local one, next starts.
// `trials`, `summary` (a hone.v1.TuneSummary), `code` (gRPC's) and `message` are set at its end.
absl::Status AddFarm(Connection& connection) {
  return connection.Script(R"sql(
CREATE TABLE tokens (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  hash TEXT NOT NULL UNIQUE,  -- SHA-256 of the secret.
  role TEXT NOT NULL,
  name TEXT NOT NULL,         -- Empty for a user of its own.
  created INTEGER NOT NULL,
  revoked INTEGER NOT NULL DEFAULT 0
);

ALTER TABLE jobs ADD user TEXT NOT NULL DEFAULT 'local';
ALTER TABLE jobs ADD token INTEGER REFERENCES tokens;
ALTER TABLE jobs ADD request_id TEXT;
ALTER TABLE jobs ADD trials INTEGER;
ALTER TABLE jobs ADD summary BLOB;
ALTER TABLE jobs ADD code INTEGER;
ALTER TABLE jobs ADD message TEXT;
CREATE UNIQUE INDEX jobs_by_request ON jobs (user, request_id);

CREATE TABLE requests (
  job INTEGER PRIMARY KEY REFERENCES jobs,
  farm INTEGER NOT NULL,
  start BLOB NOT NULL         -- A hone.v1.TuneRequest.Start.
);

CREATE TABLE inputs (         -- In pieces, in the order of their rows.
  job INTEGER NOT NULL REFERENCES requests ON DELETE CASCADE,
  name TEXT NOT NULL,
  piece BLOB NOT NULL
);
CREATE INDEX inputs_by_job ON inputs (job);

ALTER TABLE records ADD worker TEXT NOT NULL DEFAULT '';
CREATE INDEX records_by_job ON records (job);
CREATE INDEX records_that_won ON records (id) WHERE victory IS NOT NULL;
)sql");
}

// A record is the same one in any database if its job's `uid` and its own `number` are.
absl::Status AddIdentities(Connection& connection) {
  return connection.Script(R"sql(
ALTER TABLE jobs ADD uid TEXT;
UPDATE jobs SET uid = lower(hex(randomblob(16)));
CREATE UNIQUE INDEX jobs_by_uid ON jobs (uid);

ALTER TABLE records ADD number INTEGER;
UPDATE records SET number = id;
DROP INDEX records_by_job;
CREATE UNIQUE INDEX records_by_job ON records (job, number);
CREATE INDEX records_by_outcome ON records (outcome, job, number);
CREATE INDEX records_by_time ON records (job, seconds);
CREATE INDEX winners_by_key ON records (workload, device, threads, victory) WHERE victory IS NOT NULL;
)sql");
}

// A job's records are all of its own workload, so a model's job has a child for each visit to one
// of its kernels.
absl::Status AddParents(Connection& connection) {
  return connection.Script(R"sql(
ALTER TABLE jobs ADD parent INTEGER REFERENCES jobs;
CREATE INDEX jobs_by_parent ON jobs (parent) WHERE parent IS NOT NULL;
)sql");
}

constexpr Migration kMigrations[] = {CreateTables, AddColdAndDirect, AddFarm, AddIdentities,
                                     AddParents};

}  // namespace

absl::Span<const Migration> Migrations() { return kMigrations; }

absl::Status Migrate(Connection& connection, absl::Span<const Migration> migrations) {
  return connection.Transaction([&]() -> absl::Status {
    HONE_ASSIGN_OR_RETURN(const std::optional<int64_t> version,
                          connection.QueryInteger("PRAGMA user_version", {}));
    const size_t applied = *version;
    if (applied == migrations.size()) return absl::OkStatus();
    if (applied > migrations.size()) {
      return absl::FailedPreconditionError(absl::StrCat(
          connection.path(), " has schema version ", *version, ", from a newer Hone; this one ",
          "knows versions up to ", migrations.size(), ". Upgrade, or use another data directory"));
    }
    for (const Migration migration : migrations.subspan(applied)) {
      HONE_RETURN_IF_ERROR(migration(connection));
    }
    return connection.Script(absl::StrCat("PRAGMA user_version = ", migrations.size()));
  });
}

}  // namespace hone::database
