-- A data directory as schema 2 left it: schema 1's, and a cold, direct tune of kernel.hone. Never
-- edit this file: every later version must open it.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE workloads (
  id INTEGER PRIMARY KEY,
  hash TEXT NOT NULL UNIQUE,  -- Canonical. The columns below are enough to compute it again.
  source BLOB NOT NULL,
  kernel TEXT NOT NULL,
  dims TEXT NOT NULL          -- M=128,N=64
);
INSERT INTO workloads VALUES(1,'4e487535b919b5e4043cacf32c90b8772a2757d5388348ece32c825a04e8f4dd',X'232055736573206d756368206f6620746865206c616e67756167652c20736f20746861742061206368616e676520746f20686f7720616e79206f66206974206973206861736865642073686f77732e0a6b65726e656c2073746f72656428583a206633325b4d2c204b5d2c20573a20636f6e7374206631365b4e2c204b5d2c20526f773a206933325b4d5d29202d3e2028593a20626631365b4d2c204e5d2c20426573743a206936345b4d5d29207b0a20206c657420546170203d206633325b302e32352c20302e352c20302e32355d0a20206c6574205a5b69203c204d2c206a203c204e5d203d2074616e682873756d5b6b203c204b5d28585b526f775b695d2c206b5d202a2066333228575b6a2c206b5d2929290a2020595b692c206a5d203d2062663136286a20252032203d3d20302026262069203e2030203f2073756d5b73203c20335d28706164285a5b692c206a202b2073202d20315d2c203029202a205461705b735d29203a202d5a5b692c206a5d290a2020426573745b695d203d206172676d61785b6a203c204e5d285a5b692c206a5d29203c3c20310a7d0a','stored','K=56,M=24,N=40');
CREATE TABLE devices (
  id INTEGER PRIMARY KEY,
  fingerprint TEXT NOT NULL UNIQUE,
  name TEXT NOT NULL UNIQUE,
  description BLOB NOT NULL   -- A hone.v1.Device.
);
INSERT INTO devices VALUES(1,'00000000000000000000000000000000','detached',X'0a08646574616368656412036370751a2030303030303030303030303030303030303030303030303030303030303030302208414d4420455059432a4a080112067a6e766572331a187838365f36342d756e6b6e6f776e2d6c696e75782d676e7522097838362d36342d76332a067a6e76657233302038104080800248808020508080801058023080e0cd945e');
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
, cold INTEGER NOT NULL DEFAULT 0, direct INTEGER NOT NULL DEFAULT 0);
INSERT INTO jobs VALUES(1,1,1,2,'',0,NULL,2,'done',1799067596,0,0);
INSERT INTO jobs VALUES(2,1,1,2,'',0,NULL,1,'done',1799076353,1,1);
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
, cold INTEGER NOT NULL DEFAULT 0, direct INTEGER NOT NULL DEFAULT 0, winograd INTEGER NOT NULL DEFAULT 0, elapsed_seconds REAL);
INSERT INTO records VALUES(1,1,1,2,'',1,'0.0.form=0,0.0.rows=3,0.0.columns=3,0.0.width=1,0.0.pack_columns=2,0.0.pack_rows=0,0.0.row_blocks=2,0.0.column_blocks=1,0.0.rows_outer=0,0.0.unroll=4,0.0.parallel=1,1.0.form=0,1.0.rows=12,1.0.columns=1,1.0.row_blocks=1,1.0.column_blocks=1,1.0.rows_outer=0,1.0.unroll=3,1.0.pad=2,1.0.parallel=1,2.0.form=0,2.0.rows=1,2.0.columns=8,2.0.width=1,2.0.row_blocks=1,2.0.column_blocks=1,2.0.rows_outer=0,2.0.unroll=1,2.0.parallel=1','1','b54fb59b7def9f8c9b2e4a1aa9bb353bd6d3ff461c6a9b9a29b8cdbb422e9c26','ok',4.8939212404642102949e-06,'6.41249e-06,4.86853e-06,4.8195e-06,5.10853e-06,4.88903e-06,4.76246e-06,4.89881e-06,4.92516e-06,4.86565e-06,4.97301e-06,4.85023e-06,5.0129e-06','',1,3,0,0,0,NULL);
INSERT INTO records VALUES(2,1,1,2,'',1,'0.0.form=0,0.0.rows=2,0.0.columns=5,0.0.width=1,0.0.pack_columns=2,0.0.pack_rows=0,0.0.row_blocks=2,0.0.column_blocks=1,0.0.rows_outer=0,0.0.unroll=4,0.0.parallel=1,1.0.form=0,1.0.rows=12,1.0.columns=1,1.0.row_blocks=1,1.0.column_blocks=1,1.0.rows_outer=0,1.0.unroll=3,1.0.pad=2,1.0.parallel=1,2.0.form=0,2.0.rows=1,2.0.columns=8,2.0.width=1,2.0.row_blocks=1,2.0.column_blocks=1,2.0.rows_outer=0,2.0.unroll=1,2.0.parallel=1','1','9c7a88a3b02030abc839d588d9e891de80931c9a64afc7284278b93f35893d15','ok',4.9604198550661055227e-06,'4.89335e-06,4.93059e-06,5.01624e-06,5.22366e-06,4.87518e-06,4.91177e-06,4.93945e-06,4.89366e-06,4.98139e-06,5.10067e-06,5.16778e-06,5.02334e-06','',1,NULL,0,0,0,NULL);
INSERT INTO records VALUES(3,1,1,2,'',2,'0.0.form=0,0.0.rows=3,0.0.columns=3,0.0.width=1,0.0.pack_columns=2,0.0.pack_rows=0,0.0.row_blocks=2,0.0.column_blocks=1,0.0.rows_outer=0,0.0.unroll=4,0.0.parallel=1,1.0.form=0,1.0.rows=12,1.0.columns=1,1.0.pack_columns=2,1.0.row_blocks=1,1.0.column_blocks=1,1.0.rows_outer=0,1.0.unroll=3,1.0.pad=2,1.0.parallel=1,2.0.form=0,2.0.rows=1,2.0.columns=8,2.0.width=1,2.0.row_blocks=1,2.0.column_blocks=1,2.0.rows_outer=0,2.0.unroll=1,2.0.parallel=1','2','cf2e5670562772be10de79b996c86db8443356dfbb5b159cbcd9df18aab13179','ok',9.8629443527897836816e-06,'9.86294e-06,9.86294e-06,9.86294e-06,9.86294e-06,9.86294e-06','',1,4,1,1,0,0.014793689999351045116);
CREATE TABLE schedules (
  record INTEGER NOT NULL REFERENCES records ON DELETE CASCADE,
  dim_ranges TEXT NOT NULL,   -- Where these steps apply; empty for everywhere.
  steps TEXT NOT NULL,        -- In the names of the anonymous program.
  PRIMARY KEY (record, dim_ranges)
);
INSERT INTO schedules VALUES(1,'',replace('split t5 a0 12\nsplit t5 a1 24\nsplit t5 a0.1 3\nreorder t5 a0.0 a1.0 a0.1.0 a0.1.1 a1.1\nparallel t5 a0.0\nvectorize t5 a1.1\nsplit t4 a2 4\nreorder t4 a2.0 a2.1 a0 a1\nunroll t4 a2.1\nunroll t4 a0\nvectorize t4 a1\ncompute_at t4 t5 a0.1.0\npack t4 t1 d0/24 d1 d0%24\nvectorize t1.pack d2\nsplit t7 a1 8\nsplit t7 a0 12\nreorder t7 a1.0 a0.0 a0.1 a1.1\nvectorize t7 a1.1\nreorder t6 a2 a0 a1\nunroll t6 a2\nunroll t6 a0\nvectorize t6 a1\ncompute_at t6 t7 a0.0\npad t6 t5\nvectorize t5.pad d1\nvectorize t9 a0\nreorder t8 a1 a0\nvectorize t8 a0\n','\n',char(10)));
INSERT INTO schedules VALUES(2,'',replace('split t5 a0 12\nsplit t5 a0.1 2\nparallel t5 a0.0\nvectorize t5 a1\nsplit t4 a2 4\nsplit t4 a1 8\nreorder t4 a2.0 a2.1 a1.0 a0 a1.1\nunroll t4 a2.1\nunroll t4 a1.0\nunroll t4 a0\nvectorize t4 a1.1\ncompute_at t4 t5 a0.1.0\npack t4 t1 d0/40 d1 d0%40\nvectorize t1.pack d2\nsplit t7 a1 8\nsplit t7 a0 12\nreorder t7 a1.0 a0.0 a0.1 a1.1\nvectorize t7 a1.1\nreorder t6 a2 a0 a1\nunroll t6 a2\nunroll t6 a0\nvectorize t6 a1\ncompute_at t6 t7 a0.0\npad t6 t5\nvectorize t5.pad d1\nvectorize t9 a0\nreorder t8 a1 a0\nvectorize t8 a0\n','\n',char(10)));
INSERT INTO schedules VALUES(3,'',replace('split t5 a0 12\nsplit t5 a1 24\nsplit t5 a0.1 3\nreorder t5 a0.0 a1.0 a0.1.0 a0.1.1 a1.1\nparallel t5 a0.0\nvectorize t5 a1.1\nsplit t4 a2 4\nreorder t4 a2.0 a2.1 a0 a1\nunroll t4 a2.1\nunroll t4 a0\nvectorize t4 a1\ncompute_at t4 t5 a0.1.0\npack t4 t1 d0/24 d1 d0%24\nvectorize t1.pack d2\nsplit t7 a1 8\nsplit t7 a0 12\nreorder t7 a1.0 a0.0 a0.1 a1.1\nvectorize t7 a1.1\nreorder t6 a2 a0 a1\nunroll t6 a2\nunroll t6 a0\nvectorize t6 a1\ncompute_at t6 t7 a0.0\npad t6 t5\nvectorize t5.pad d1\nvectorize t9 a0\nreorder t8 a1 a0\nvectorize t8 a0\n','\n',char(10)));
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('jobs',2);
INSERT INTO sqlite_sequence VALUES('records',3);
CREATE INDEX records_by_key ON records (workload, device, threads);
COMMIT;
PRAGMA user_version = 2;
