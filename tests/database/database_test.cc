#include "database/database.h"

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <utility>

#include "database/schema.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hone::database {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;

class DatabaseTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(directory_.data()), nullptr);
    path_ = directory_ + "/hone.db";
    Reopen();
    AddDevice("aaaaaaaa", "zen");
    AddDevice("bbbbbbbb", "arm");
    ASSERT_TRUE(database_->AddWorkload({"hash", "source", "matmul", {{"M", 3}}}).ok());
    job_ = database_->StartJob({.key = key_, .budget_seconds = 10}).value();
  }

  void TearDown() override { std::filesystem::remove_all(directory_); }

  void Reopen() {
    database_.reset();
    database_ = Database::Open(path_).value();
  }

  v1::Device AddDevice(const std::string& fingerprint, const std::string& name) {
    v1::Device device;
    device.set_fingerprint(fingerprint);
    device.set_name(name);
    return database_->AddDevice(device).value();
  }

  Record Timed(const std::string& code, double seconds) const {
    return {.job = job_,
            .key = key_,
            .steps = "steps of " + code,
            .compiler_version = "1",
            .code_hash = code,
            .outcome = v1::OUTCOME_OK,
            .seconds = seconds};
  }

  Record Add(Record record) {
    EXPECT_TRUE(database_->AddRecords({&record, 1}).ok());
    return record;
  }

  void AddFinal(std::vector<Record> records, std::optional<size_t> winner) {
    EXPECT_TRUE(database_->AddFinal(absl::MakeSpan(records), winner).ok());
  }

  std::string BestCode() {
    return database_->Best(key_).value().value_or(Record{.code_hash = "none"}).code_hash;
  }

  int64_t Ask(const std::string& sql) {
    return *Connection::Open(path_).value().QueryInteger(sql, {}).value();
  }

  std::string directory_ = testing::TempDir() + "hone-database-XXXXXX";
  std::string path_;
  std::unique_ptr<Database> database_;
  const Key key_{"hash", "aaaaaaaa", 2};
  int64_t job_ = 0;
};

TEST_F(DatabaseTest, AModelsJobStandsForItsChildren) {
  const int64_t model = job_;
  Add(Timed("whole", 3));
  ASSERT_TRUE(database_->AddWorkload({"part", "definition", "matmul.k0"}).ok());
  Record part = Timed("a", 1);
  part.key.workload = "part";
  part.job = database_->StartJob({.key = part.key, .parent = model}).value();
  Add(part);
  Add(part);

  const std::vector<JobRow> jobs = database_->Jobs({}).value();
  ASSERT_THAT(jobs, ElementsAre(Field(&JobRow::id, model)));
  EXPECT_EQ(jobs[0].state.trials, 3);
  EXPECT_EQ(database_->Jobs({.id = part.job}).value().at(0).parent, model);
  EXPECT_EQ(database_->Records({.family = model})->size(), 3);
  EXPECT_EQ(database_->CountRecords(part.key).value(), 2);
  EXPECT_EQ(database_->List({.job = model}, Order::kNewest)->size(), 3);
  EXPECT_EQ(database_->List({.workload = "hash"}, Order::kNewest)->size(), 1);
  EXPECT_EQ(database_->List({.workload = "hash", .parts = {"part"}}, Order::kNewest)->size(), 3);
}

TEST_F(DatabaseTest, ARecordComesBackAsItWasStored) {
  Record record = Timed("a", 2.5e-5);
  record.outcome = v1::OUTCOME_SLOW;
  record.key.timing = "inputs=12";
  record.key.cold = true;
  record.winograd = true;
  record.elapsed_seconds = 1.5;
  record.point = "tile=4,lanes=8";
  record.samples = {2.5e-5, 3e-5};
  record.message = "'); DROP TABLE records; --";
  record = Add(record);
  Reopen();
  const Record found = database_->Records({.id = record.id}).value().at(0);
  EXPECT_EQ(found.job, job_);
  EXPECT_EQ(found.key, record.key);
  EXPECT_EQ(found.steps, record.steps);
  EXPECT_TRUE(found.winograd);
  EXPECT_EQ(found.elapsed_seconds, 1.5);
  EXPECT_EQ(found.point, record.point);
  EXPECT_EQ(found.outcome, v1::OUTCOME_SLOW);
  EXPECT_EQ(found.seconds, 2.5e-5);
  EXPECT_EQ(found.samples, record.samples);
  EXPECT_EQ(found.message, record.message);
  EXPECT_FALSE(found.confirmed);
}

TEST_F(DatabaseTest, AWorkloadKeepsItsFirstDefinitionByteForByte) {
  const Workload first{
      "other", std::string("a\0\xff", 3), "k", {{"M", int64_t{1} << 40}, {"N", 2}}};
  ASSERT_TRUE(database_->AddWorkload(first).ok());
  ASSERT_TRUE(database_->AddWorkload({"other", "renamed", "j", {}}).ok());
  const Workload found = database_->GetWorkload("other").value();
  EXPECT_EQ(found.source, first.source);
  EXPECT_EQ(found.kernel, "k");
  EXPECT_EQ(found.dims, first.dims);
}

TEST_F(DatabaseTest, FindsTheOpenWorkloadsThatWereTunedThereTheLatestFirst) {
  Add(Timed("closed", 1));
  const auto tune = [&](const std::string& hash, Range range, const char* device, int threads) {
    ASSERT_TRUE(database_->AddWorkload({hash, "source", "k", {{"N", 2}}, {{"M", range}}}).ok());
    Record record = Timed("a", 1);
    record.key = {hash, device, threads};
    record.job = database_->StartJob({.key = record.key}).value();
    Add(record);
  };
  tune("again", {1, 512}, "aaaaaaaa", 2);
  tune("once", {1, 51}, "aaaaaaaa", 2);
  tune("again", {1, 512}, "aaaaaaaa", 2);
  tune("elsewhere", {2, 3}, "bbbbbbbb", 2);
  tune("narrower", {2, 4}, "aaaaaaaa", 1);
  ASSERT_TRUE(database_->AddWorkload({"untuned", "source", "k", {}, {{"M", {2, 5}}}}).ok());

  const std::vector<Workload> open = database_->OpenWorkloads("aaaaaaaa", 2).value();
  ASSERT_THAT(open, ElementsAre(Field(&Workload::hash, "again"), Field(&Workload::hash, "once")));
  EXPECT_THAT(open[0].dims, ElementsAre(testing::Pair("N", 2)));
  EXPECT_THAT(open[0].ranges, ElementsAre(testing::Pair("M", Range{1, 512})));
  EXPECT_EQ(database_->Jobs({}).value().at(0).ranges.at("M"), (Range{2, 4}));
  EXPECT_EQ(database_->List({.ranges = {{"M", {1, 51}}}}, Order::kNewest)->size(), 1);
  EXPECT_EQ(database_->List({.dims = {{"M", 1}}}, Order::kNewest)->size(), 0);
}

TEST_F(DatabaseTest, DevicesOfOneModelGetDistinctAndLastingNames) {
  EXPECT_EQ(AddDevice("cccccccc", "zen").name(), "zen-cccccc");
  EXPECT_EQ(AddDevice("cccccccc", "zen").name(), "zen-cccccc");
  EXPECT_EQ(AddDevice("aaaaaaaa", "zen").name(), "zen");
  EXPECT_EQ(database_->Devices().value().size(), 3);
}

TEST_F(DatabaseTest, ListsTheNewestFirstUpToALimit) {
  for (const char* code : {"a", "b", "c"}) Add(Timed(code, 1));
  EXPECT_THAT(database_->Records({.workload = "hash", .limit = 2}).value(),
              ElementsAre(Field(&Record::code_hash, "c"), Field(&Record::code_hash, "b")));
  EXPECT_TRUE(database_->Records({.workload = "unknown"}).value().empty());
}

TEST_F(DatabaseTest, RecordsFromAnotherProcessorOrThreadCountAreNeverTheBest) {
  Record other_device = Timed("other device", 0.1);
  other_device.key.device = "bbbbbbbb";
  Record other_threads = Timed("other threads", 0.1);
  other_threads.key.threads = 4;
  AddFinal({other_device}, 0);
  AddFinal({other_threads}, 0);
  EXPECT_EQ(BestCode(), "none");
  EXPECT_FALSE(database_->WasChecked(key_, "other device").value());
  Add(Timed("ours", 5));
  EXPECT_EQ(BestCode(), "ours");
}

TEST_F(DatabaseTest, WithNoFinalTimingTheFastestRightTrialIsTheBest) {
  Add(Timed("slow", 3));
  Add(Timed("fast", 2));
  Record wrong = Timed("wrong", 0);
  wrong.outcome = v1::OUTCOME_WRONG_RESULT;
  wrong.seconds.reset();
  Add(wrong);
  EXPECT_EQ(BestCode(), "fast");
}

TEST_F(DatabaseTest, OnlyAFinalTimingVouchesForCode) {
  const Record trial = Add(Timed("a", 1));
  EXPECT_FALSE(database_->WasChecked(key_, "a").value());
  AddFinal({trial}, std::nullopt);
  EXPECT_TRUE(database_->WasChecked(key_, "a").value());
}

TEST_F(DatabaseTest, ATrialSinceTheLastVictoryIsTheBestIfItIsComparableAndClearlyFaster) {
  const Record winner = Add(Timed("winner", 2));
  AddFinal({winner}, 0);
  Add(Timed("a little faster", 1.9));
  Record supplied = Timed("supplied", 0.1);
  supplied.key.timing = "inputs=12";
  Add(supplied);
  EXPECT_EQ(BestCode(), "winner");
  Add(Timed("far faster", 1));
  Add(Timed("faster", 1.5));
  EXPECT_EQ(BestCode(), "far faster");
  EXPECT_EQ(database_->Standing(key_).value()->code_hash, "winner");
  AddFinal({winner}, 0);
  EXPECT_EQ(BestCode(), "winner");
}

TEST_F(DatabaseTest, ATransientFailureInAFinalTimingLeavesTheRecordAsItWas) {
  Record winner = Add(Timed("winner", 2));
  AddFinal({winner}, 0);
  winner.seconds.reset();
  for (const v1::Outcome outcome :
       {v1::OUTCOME_TIMED_OUT, v1::OUTCOME_OUT_OF_MEMORY, v1::OUTCOME_BUILD_FAILED}) {
    winner.outcome = outcome;
    AddFinal({winner}, std::nullopt);
    EXPECT_EQ(database_->Best(key_).value().value_or(Record()).seconds, 2);
  }
}

TEST_F(DatabaseTest, TheAskersOwnWayOfTimingComesFirst) {
  Record supplied = Timed("supplied", 1);
  supplied.key.timing = "inputs=12";
  AddFinal({Timed("plain", 2)}, 0);
  AddFinal({supplied}, 0);
  EXPECT_EQ(BestCode(), "plain");
  AddFinal({Timed("plain", 2)}, 0);
  EXPECT_EQ(database_->Best(supplied.key).value()->code_hash, "supplied");
}

TEST_F(DatabaseTest, ColdAndDirectJobsEachKeepABestOfTheirOwn) {
  for (bool Key::* field : {&Key::cold, &Key::direct}) {
    Record other = Timed("other", 0.1);
    other.key.*field = true;
    AddFinal({Timed("usual", 2)}, 0);
    EXPECT_EQ(database_->Best(other.key).value()->code_hash, "usual");
    AddFinal({other}, 0);
    Add(other);
    EXPECT_EQ(BestCode(), "usual");
    AddFinal({Timed("usual", 0.01)}, 0);
    EXPECT_EQ(database_->Best(other.key).value()->code_hash, "other");
  }
}

TEST_F(DatabaseTest, ADirectKeyNeverFindsWinogradsAlgorithm) {
  Key direct = key_;
  direct.direct = true;
  Record winograd = Timed("winograd", 1);
  winograd.winograd = true;
  Add(winograd);
  EXPECT_FALSE(database_->Best(direct).value().has_value());

  AddFinal({Timed("plain", 2)}, 0);
  Add(winograd);
  EXPECT_EQ(BestCode(), "winograd");
  EXPECT_EQ(database_->Best(direct).value()->code_hash, "plain");
  AddFinal({winograd}, 0);
  EXPECT_EQ(database_->Best(direct).value()->code_hash, "plain");
  EXPECT_EQ(database_->List({.without_winograd = true}, Order::kNewest).value().size(), 1);
}

TEST_F(DatabaseTest, AfterAJobACopyOfTheFileAloneIsWhole) {
  Add(Timed("copied", 1));
  ASSERT_TRUE(database_->EndJob(job_, {.name = "done"}).ok());
  const std::string original = std::exchange(path_, directory_ + "/copy.db");
  std::filesystem::copy_file(original, path_);
  EXPECT_EQ(Ask("SELECT count(*) FROM records"), 1);
}

TEST_F(DatabaseTest, OnlyAJobWithARequestGoesOnAfterARestartWithItsInputsWhole) {
  Request request{.farm = true, .start = "start"};
  request.inputs = {{"Empty", ""}, {"Long", std::string(17 << 20, '\0') + "end"}};
  const int64_t stored = database_->StartJob({.key = key_}, &request).value();
  Reopen();
  EXPECT_EQ(database_->Jobs({.id = job_})->at(0).state.name, "interrupted");
  EXPECT_THAT(database_->Jobs({.resumed_by_farm = true}).value(),
              ElementsAre(Field(&JobRow::id, stored)));
  EXPECT_TRUE(database_->Jobs({.resumed_by_farm = false})->empty());
  EXPECT_TRUE(database_->GetRequest(stored)->inputs == request.inputs);

  ASSERT_TRUE(
      database_->EndJob(stored, {.name = "failed", .error = absl::AbortedError("why")}).ok());
  EXPECT_EQ(database_->Jobs({.id = stored})->at(0).state.error, absl::AbortedError("why"));
  EXPECT_EQ(Ask("SELECT count(*) FROM inputs"), 0);
}

TEST_F(DatabaseTest, NoRecordIsAcknowledgedIntoADeletedFile) {
  EXPECT_FALSE(database_->WasDeleted());
  std::filesystem::remove(path_);
  EXPECT_TRUE(database_->WasDeleted());
  Record record = Timed("lost", 1);
  EXPECT_THAT(std::string(database_->AddRecords({&record, 1}).message()), HasSubstr("deleted"));
}

TEST_F(DatabaseTest, TheLatestWinnerOutranksLuckySamplesAndEarlierWinners) {
  const Record first = Add(Timed("first", 2));
  Add(Timed("lucky", 1));
  AddFinal({first}, 0);
  EXPECT_EQ(BestCode(), "first");
  AddFinal({Timed("second", 3)}, 0);
  EXPECT_EQ(BestCode(), "second");
  AddFinal({first}, 0);
  EXPECT_EQ(BestCode(), "first");
  EXPECT_TRUE(database_->Best(key_).value()->confirmed);
}

TEST_F(DatabaseTest, TimesOfDifferentVersionsAreNotComparedButAnOldWinnerIsUsed) {
  const Record old = Add(Timed("old", 1));
  Record current = Timed("current", 2);
  current.compiler_version = "2";
  Add(current);
  EXPECT_EQ(BestCode(), "current");
  AddFinal({old}, 0);
  Add(current);
  EXPECT_EQ(BestCode(), "old");
}

TEST_F(DatabaseTest, ARecordTimedOnSuppliedInputsIsFoundWithoutThem) {
  Record record = Timed("supplied", 1);
  record.key.timing = "inputs=12";
  Add(record);
  EXPECT_EQ(BestCode(), "supplied");
}

TEST_F(DatabaseTest, CodeThatFailsASecondCheckLosesAllItsRecords) {
  Add(Timed("right", 2));
  for (const v1::Outcome outcome : {v1::OUTCOME_WRONG_RESULT, v1::OUTCOME_CRASHED}) {
    AddFinal({Timed("subtly wrong", 1)}, 0);
    Record again = Add(Timed("subtly wrong", 1));
    again.outcome = outcome;
    again.seconds.reset();
    AddFinal({again}, std::nullopt);
    EXPECT_EQ(BestCode(), "right");
    EXPECT_FALSE(database_->WasChecked(key_, "subtly wrong").value());
  }
}

TEST_F(DatabaseTest, ABatchIsStoredWholeOrNotAtAll) {
  std::vector<Record> batch = {Timed("a", 1), Timed("b", 1)};
  batch[1].key.device = "never added";
  EXPECT_TRUE(absl::IsInternal(database_->AddRecords(absl::MakeSpan(batch))));
  EXPECT_TRUE(database_->Records({}).value().empty());
  Add(Timed("c", 1));
  EXPECT_EQ(BestCode(), "c");
}

TEST_F(DatabaseTest, ACommittedRecordOutlivesAKilledProcess) {
  database_.reset();
  EXPECT_EXIT((Reopen(), Add(Timed("survivor", 1)), raise(SIGKILL)),
              testing::KilledBySignal(SIGKILL), "");
  Reopen();
  EXPECT_EQ(BestCode(), "survivor");
  EXPECT_EQ(Ask("SELECT count(*) FROM jobs WHERE state = 'interrupted'"), 1);
  EXPECT_EQ(Ask("SELECT journal_mode = 'wal' FROM pragma_journal_mode"), 1);
}

TEST_F(DatabaseTest, MigrationsApplyOnceAndAllOrNone) {
  Add(Timed("kept", 1));
  Connection connection = Connection::Open(path_).value();
  std::vector<Migration> migrations(Migrations().begin(), Migrations().end());
  migrations.push_back([](Connection& c) { return c.Script("ALTER TABLE records ADD note TEXT"); });
  migrations.push_back([](Connection& c) { return c.Script("not SQL"); });
  EXPECT_FALSE(Migrate(connection, migrations).ok());
  EXPECT_EQ(Ask("PRAGMA user_version"), Migrations().size());
  migrations.pop_back();
  EXPECT_TRUE(Migrate(connection, migrations).ok());
  EXPECT_TRUE(Migrate(connection, migrations).ok());
  EXPECT_EQ(Ask("PRAGMA user_version"), migrations.size());
  EXPECT_EQ(Ask("SELECT count(*) FROM records WHERE note IS NULL"), 1);
}

TEST_F(DatabaseTest, ANewerSchemaIsRefusedAndLeftAlone) {
  ASSERT_TRUE(Connection::Open(path_).value().Script("PRAGMA user_version = 999").ok());
  const absl::Status status = Database::Open(path_).status();
  EXPECT_TRUE(absl::IsFailedPrecondition(status));
  EXPECT_THAT(std::string(status.message()), HasSubstr("version 999, from a newer Hone"));
  EXPECT_EQ(Ask("SELECT count(*) FROM jobs WHERE state = 'running'"), 1);
}

TEST_F(DatabaseTest, AFileThatIsNoDatabaseIsRefusedByName) {
  const std::string path = directory_ + "/notes.txt";
  std::ofstream(path) << std::string(4096, 'x');
  EXPECT_THAT(std::string(Database::Open(path).status().message()), HasSubstr("notes.txt"));
}

}  // namespace
}  // namespace hone::database
