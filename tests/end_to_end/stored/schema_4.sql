-- A data directory as schema 4 left it, after importing export_1.jsonl. Never edit either file: every
-- later version must open them.
PRAGMA user_version = 4;
BEGIN TRANSACTION;
CREATE TABLE devices (
  id INTEGER PRIMARY KEY,
  fingerprint TEXT NOT NULL UNIQUE,
  name TEXT NOT NULL UNIQUE,
  description BLOB NOT NULL   -- A hone.v1.Device.
);
INSERT INTO "devices" VALUES(1,'00000000000000000000000000000000','detached',X'0A08646574616368656412036370751A2030303030303030303030303030303030303030303030303030303030303030302208414D4420455059432A4A080112067A6E766572331A187838365F36342D756E6B6E6F776E2D6C696E75782D676E7522097838362D36342D76332A067A6E76657233302038104080800248808020508080801058023080E0CD945E');
CREATE TABLE inputs (         -- In pieces, in the order of their rows.
  job INTEGER NOT NULL REFERENCES requests ON DELETE CASCADE,
  name TEXT NOT NULL,
  piece BLOB NOT NULL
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
, cold INTEGER NOT NULL DEFAULT 0, direct INTEGER NOT NULL DEFAULT 0, user TEXT NOT NULL DEFAULT 'local', token INTEGER REFERENCES tokens, request_id TEXT, trials INTEGER, summary BLOB, code INTEGER, message TEXT, uid TEXT);
INSERT INTO "jobs" VALUES(1,1,1,2,'',0,NULL,2,'done',1799067596,0,0,'local',NULL,NULL,NULL,NULL,NULL,'','6259c3ad02906ca21d61986e225ed32f');
INSERT INTO "jobs" VALUES(2,1,1,2,'',0,NULL,1,'done',1799076353,1,1,'local',NULL,NULL,NULL,NULL,NULL,'','e2ab94c15dd6e867bbde1b14ade1c209');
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
, cold INTEGER NOT NULL DEFAULT 0, direct INTEGER NOT NULL DEFAULT 0, winograd INTEGER NOT NULL DEFAULT 0, elapsed_seconds REAL, worker TEXT NOT NULL DEFAULT '', number INTEGER);
INSERT INTO "records" VALUES(1,1,1,2,'',1,'0.0.form=0,0.0.rows=3,0.0.columns=3,0.0.width=1,0.0.pack_columns=2,0.0.pack_rows=0,0.0.row_blocks=2,0.0.column_blocks=1,0.0.rows_outer=0,0.0.unroll=4,0.0.parallel=1,1.0.form=0,1.0.rows=12,1.0.columns=1,1.0.row_blocks=1,1.0.column_blocks=1,1.0.rows_outer=0,1.0.unroll=3,1.0.pad=2,1.0.parallel=1,2.0.form=0,2.0.rows=1,2.0.columns=8,2.0.width=1,2.0.row_blocks=1,2.0.column_blocks=1,2.0.rows_outer=0,2.0.unroll=1,2.0.parallel=1','1','b54fb59b7def9f8c9b2e4a1aa9bb353bd6d3ff461c6a9b9a29b8cdbb422e9c26','ok',4.89392124046421e-06,'6.41249e-06,4.86853e-06,4.8195e-06,5.10853e-06,4.88903e-06,4.76246e-06,4.89881e-06,4.92516e-06,4.86565e-06,4.97301e-06,4.85023e-06,5.0129e-06','',1,3,0,0,0,NULL,'',1);
INSERT INTO "records" VALUES(2,1,1,2,'',1,'0.0.form=0,0.0.rows=2,0.0.columns=5,0.0.width=1,0.0.pack_columns=2,0.0.pack_rows=0,0.0.row_blocks=2,0.0.column_blocks=1,0.0.rows_outer=0,0.0.unroll=4,0.0.parallel=1,1.0.form=0,1.0.rows=12,1.0.columns=1,1.0.row_blocks=1,1.0.column_blocks=1,1.0.rows_outer=0,1.0.unroll=3,1.0.pad=2,1.0.parallel=1,2.0.form=0,2.0.rows=1,2.0.columns=8,2.0.width=1,2.0.row_blocks=1,2.0.column_blocks=1,2.0.rows_outer=0,2.0.unroll=1,2.0.parallel=1','1','9c7a88a3b02030abc839d588d9e891de80931c9a64afc7284278b93f35893d15','ok',4.96041985506610552279e-06,'4.89335e-06,4.93059e-06,5.01624e-06,5.22366e-06,4.87518e-06,4.91177e-06,4.93945e-06,4.89366e-06,4.98139e-06,5.10067e-06,5.16778e-06,5.02334e-06','',1,NULL,0,0,0,NULL,'',2);
INSERT INTO "records" VALUES(3,1,1,2,'',2,'0.0.form=0,0.0.rows=3,0.0.columns=3,0.0.width=1,0.0.pack_columns=2,0.0.pack_rows=0,0.0.row_blocks=2,0.0.column_blocks=1,0.0.rows_outer=0,0.0.unroll=4,0.0.parallel=1,1.0.form=0,1.0.rows=12,1.0.columns=1,1.0.pack_columns=2,1.0.row_blocks=1,1.0.column_blocks=1,1.0.rows_outer=0,1.0.unroll=3,1.0.pad=2,1.0.parallel=1,2.0.form=0,2.0.rows=1,2.0.columns=8,2.0.width=1,2.0.row_blocks=1,2.0.column_blocks=1,2.0.rows_outer=0,2.0.unroll=1,2.0.parallel=1','2','cf2e5670562772be10de79b996c86db8443356dfbb5b159cbcd9df18aab13179','ok',9.86294435278978368162e-06,'9.86294e-06,9.86294e-06,9.86294e-06,9.86294e-06,9.86294e-06','',1,4,1,1,0,1.47936899993510451167e-02,'',3);
CREATE TABLE requests (
  job INTEGER PRIMARY KEY REFERENCES jobs,
  farm INTEGER NOT NULL,
  start BLOB NOT NULL         -- A hone.v1.TuneRequest.Start.
);
CREATE TABLE schedules (
  record INTEGER NOT NULL REFERENCES records ON DELETE CASCADE,
  dim_ranges TEXT NOT NULL,   -- Where these steps apply; empty for everywhere.
  steps TEXT NOT NULL,        -- In the names of the anonymous program.
  PRIMARY KEY (record, dim_ranges)
);
INSERT INTO "schedules" VALUES(1,'','split t5 a0 12
split t5 a1 24
split t5 a0.1 3
reorder t5 a0.0 a1.0 a0.1.0 a0.1.1 a1.1
parallel t5 a0.0
vectorize t5 a1.1
split t4 a2 4
reorder t4 a2.0 a2.1 a0 a1
unroll t4 a2.1
unroll t4 a0
vectorize t4 a1
compute_at t4 t5 a0.1.0
pack t4 t1 d0/24 d1 d0%24
vectorize t1.pack d2
split t7 a1 8
split t7 a0 12
reorder t7 a1.0 a0.0 a0.1 a1.1
vectorize t7 a1.1
reorder t6 a2 a0 a1
unroll t6 a2
unroll t6 a0
vectorize t6 a1
compute_at t6 t7 a0.0
pad t6 t5
vectorize t5.pad d1
vectorize t9 a0
reorder t8 a1 a0
vectorize t8 a0
');
INSERT INTO "schedules" VALUES(2,'','split t5 a0 12
split t5 a0.1 2
parallel t5 a0.0
vectorize t5 a1
split t4 a2 4
split t4 a1 8
reorder t4 a2.0 a2.1 a1.0 a0 a1.1
unroll t4 a2.1
unroll t4 a1.0
unroll t4 a0
vectorize t4 a1.1
compute_at t4 t5 a0.1.0
pack t4 t1 d0/40 d1 d0%40
vectorize t1.pack d2
split t7 a1 8
split t7 a0 12
reorder t7 a1.0 a0.0 a0.1 a1.1
vectorize t7 a1.1
reorder t6 a2 a0 a1
unroll t6 a2
unroll t6 a0
vectorize t6 a1
compute_at t6 t7 a0.0
pad t6 t5
vectorize t5.pad d1
vectorize t9 a0
reorder t8 a1 a0
vectorize t8 a0
');
INSERT INTO "schedules" VALUES(3,'','split t5 a0 12
split t5 a1 24
split t5 a0.1 3
reorder t5 a0.0 a1.0 a0.1.0 a0.1.1 a1.1
parallel t5 a0.0
vectorize t5 a1.1
split t4 a2 4
reorder t4 a2.0 a2.1 a0 a1
unroll t4 a2.1
unroll t4 a0
vectorize t4 a1
compute_at t4 t5 a0.1.0
pack t4 t1 d0/24 d1 d0%24
vectorize t1.pack d2
split t7 a1 8
split t7 a0 12
reorder t7 a1.0 a0.0 a0.1 a1.1
vectorize t7 a1.1
reorder t6 a2 a0 a1
unroll t6 a2
unroll t6 a0
vectorize t6 a1
compute_at t6 t7 a0.0
pad t6 t5
vectorize t5.pad d1
vectorize t9 a0
reorder t8 a1 a0
vectorize t8 a0
');
CREATE TABLE tokens (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  hash TEXT NOT NULL UNIQUE,  -- SHA-256 of the secret.
  role TEXT NOT NULL,
  name TEXT NOT NULL,         -- Empty for a user of its own.
  created INTEGER NOT NULL,
  revoked INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE workloads (
  id INTEGER PRIMARY KEY,
  hash TEXT NOT NULL UNIQUE,  -- Canonical. The columns below are enough to compute it again.
  source BLOB NOT NULL,
  kernel TEXT NOT NULL,
  dims TEXT NOT NULL          -- M=128,N=64
);
INSERT INTO "workloads" VALUES(1,'4e487535b919b5e4043cacf32c90b8772a2757d5388348ece32c825a04e8f4dd',X'232055736573206D756368206F6620746865206C616E67756167652C20736F20746861742061206368616E676520746F20686F7720616E79206F66206974206973206861736865642073686F77732E0A6B65726E656C2073746F72656428583A206633325B4D2C204B5D2C20573A20636F6E7374206631365B4E2C204B5D2C20526F773A206933325B4D5D29202D3E2028593A20626631365B4D2C204E5D2C20426573743A206936345B4D5D29207B0A20206C657420546170203D206633325B302E32352C20302E352C20302E32355D0A20206C6574205A5B69203C204D2C206A203C204E5D203D2074616E682873756D5B6B203C204B5D28585B526F775B695D2C206B5D202A2066333228575B6A2C206B5D2929290A2020595B692C206A5D203D2062663136286A20252032203D3D20302026262069203E2030203F2073756D5B73203C20335D28706164285A5B692C206A202B2073202D20315D2C203029202A205461705B735D29203A202D5A5B692C206A5D290A2020426573745B695D203D206172676D61785B6A203C204E5D285A5B692C206A5D29203C3C20310A7D0A','stored','K=56,M=24,N=40');
CREATE INDEX records_by_key ON records (workload, device, threads);
CREATE UNIQUE INDEX jobs_by_request ON jobs (user, request_id);
CREATE INDEX inputs_by_job ON inputs (job);
CREATE INDEX records_that_won ON records (id) WHERE victory IS NOT NULL;
CREATE UNIQUE INDEX jobs_by_uid ON jobs (uid);
CREATE UNIQUE INDEX records_by_job ON records (job, number);
CREATE INDEX records_by_outcome ON records (outcome, job, number);
CREATE INDEX records_by_time ON records (job, seconds);
CREATE INDEX winners_by_key ON records (workload, device, threads, victory) WHERE victory IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('jobs',2);
INSERT INTO "sqlite_sequence" VALUES('records',3);
COMMIT;
