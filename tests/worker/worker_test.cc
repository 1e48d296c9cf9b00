// Gives a real hone-worker, with its real children, work from a minimal server.
#include <gmock/gmock.h>
#include <grpcpp/grpcpp.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <condition_variable>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <thread>

#include "clock/clock.h"
#include "core/ir/serialize.h"
#include "core/language/language.h"
#include "hone/v1/worker.grpc.pb.h"
#include "worker/cgroup.h"
#include "worker/device.h"
#include "worker/race.h"
#include "worker/runner/sandbox.h"
#include "worker/samples.h"

namespace hone::worker {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string Read(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

fs::path MakeFolder() {
  std::string name = "/tmp/hone-worker-test-XXXXXX";  // Short enough to hold a socket.
  return mkdtemp(name.data());
}

// Hands out one piece of work at a time.
class Server final : public v1::Workers::Service {
 public:
  void Offer(v1::Work work) {
    const std::lock_guard lock(mutex_);
    work.set_lease(std::to_string(++leases_));
    work_ = std::move(work);
    changed_.notify_all();
  }

  v1::Result Do(v1::Work work) {
    Offer(std::move(work));
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, 120s, [&] { return work_.lease().empty(); });
    return result_;
  }

  void AwaitRenewal() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, 120s, [&] { return renewed_ == work_.lease(); });
  }

  v1::Blob Put(std::string bytes) {
    const std::lock_guard lock(mutex_);
    v1::Blob blob;
    blob.set_id(std::to_string(blobs_.size()));
    blobs_[blob.id()] = std::move(bytes);
    return blob;
  }

  std::string Get(const v1::Blob& blob) {
    const std::lock_guard lock(mutex_);
    return blob.has_id() ? blobs_.at(blob.id()) : blob.data();
  }

 private:
  grpc::Status Sync(grpc::ServerContext* context, const v1::SyncRequest* request,
                    v1::SyncResponse* response) override {
    std::unique_lock lock(mutex_);
    if (request->has_result() && request->result().lease() == work_.lease()) {
      result_ = request->result();
      work_.Clear();
    }
    renewed_ = request->working_on();
    changed_.notify_all();
    while (work_.lease() == request->working_on() && !context->IsCancelled()) {
      changed_.wait_for(lock, 20ms);
    }
    if (request->working_on().empty()) *response->mutable_work() = work_;
    response->set_cancelled(!request->working_on().empty());
    return grpc::Status::OK;
  }

  // It never wants a GPU.
  grpc::Status Survey(grpc::ServerContext* context, const v1::SurveyRequest* /*request*/,
                      v1::SurveyResponse* /*response*/) override {
    while (!context->IsCancelled()) std::this_thread::sleep_for(20ms);
    return grpc::Status::OK;
  }

  grpc::Status Download(grpc::ServerContext* /*context*/, const v1::DownloadRequest* request,
                        grpc::ServerWriter<v1::DownloadResponse>* writer) override {
    v1::Blob blob;
    blob.set_id(request->id());
    const std::string bytes = Get(blob);
    for (size_t offset = 0; offset < bytes.size(); offset += 1 << 20) {
      v1::DownloadResponse chunk;
      chunk.set_data(bytes.substr(offset, 1 << 20));
      writer->Write(chunk);
    }
    return grpc::Status::OK;
  }

  grpc::Status Upload(grpc::ServerContext* /*context*/,
                      grpc::ServerReader<v1::UploadRequest>* reader,
                      v1::UploadResponse* response) override {
    std::string bytes;
    for (v1::UploadRequest chunk; reader->Read(&chunk);) bytes += chunk.data();
    response->set_id(Put(std::move(bytes)).id());
    return grpc::Status::OK;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  int leases_ = 0;
  v1::Work work_;
  v1::Result result_;
  std::string renewed_;
  std::map<std::string, std::string> blobs_;
};

using Names = std::vector<std::string>;

// A name that fixtures/add.cc was not compiled under stands for itself, which is not bitcode.
v1::Blob Bitcode(const std::string& name) {
  const std::string path = HONE_BITCODE_DIR "/" + name + ".bc";
  v1::Blob blob;
  blob.set_data(fs::exists(path) ? Read(path) : name);
  return blob;
}

v1::Blob Program(int64_t count = 1001, const std::string& value = "A[i] + W[i]") {
  const std::string source =
      "kernel add(A: i32[N], W: const i32[N]) -> (Y: i32[N]) { Y[i] = " + value + " }";
  v1::Blob blob;
  blob.set_data(ir::Serialize(language::Compile(source, {.dimensions = {{"N", count}}})->program));
  return blob;
}

std::string Ramp(int count, int32_t first, int32_t step) {
  std::vector<int32_t> values(count);
  for (int i = 0; i < count; ++i) values[i] = first + i * step;
  return {reinterpret_cast<const char*>(values.data()), 4 * values.size()};
}

std::vector<v1::Outcome> Outcomes(const v1::Measurements& result) {
  std::vector<v1::Outcome> outcomes;
  for (const v1::Measurement& each : result.measurements()) outcomes.push_back(each.outcome());
  return outcomes;
}

fs::path Proc(pid_t process) { return fs::path("/proc") / std::to_string(process); }

std::vector<pid_t> Descendants(pid_t process) {
  std::vector<pid_t> found;
  std::error_code gone;
  for (const fs::path& entry : fs::directory_iterator("/proc", gone)) {
    const std::string status = Read(entry / "status");
    if (status.find("\nPPid:\t" + std::to_string(process) + "\n") == std::string::npos) continue;
    found.push_back(std::stoi(entry.filename()));
    for (const pid_t below : Descendants(found.back())) found.push_back(below);
  }
  return found;
}

bool IsRunning(pid_t process) { return fs::exists(Proc(process) / "exe"); }

bool Eventually(const std::function<bool()>& condition) {
  for (const double deadline = Now() + 20; Now() < deadline; std::this_thread::sleep_for(5ms)) {
    if (condition()) return true;
  }
  return false;
}

class Worker : public testing::Test {
 protected:
  Worker() {
    const std::string address = "unix:" + (folder_ / "socket").string();
    listener_ = grpc::ServerBuilder()
                    .AddListeningPort(address, grpc::InsecureServerCredentials())
                    .RegisterService(&server_)
                    .BuildAndStart();
    const char* program = HONE_BIN_DIR "/hone-worker";
    const char* arguments[] = {program, "--socket", address.c_str(), "--name", "w1", nullptr};
    EXPECT_EQ(
        posix_spawn(&worker_, program, nullptr, nullptr, const_cast<char**>(arguments), environ),
        0);
    context_.set_id("job");
    context_.set_threads(2);
    *context_.mutable_program() = Program();
  }

  ~Worker() override {
    if (worker_ > 0) kill(worker_, SIGKILL);
    waitpid(worker_, nullptr, 0);
    listener_->Shutdown(std::chrono::system_clock::now());
    fs::remove_all(folder_);
  }

  v1::Work Trials(const Names& names, double best_seconds = 0, double allowance_seconds = 0) {
    v1::Work work;
    v1::TrialsWork& trials = *work.mutable_trials();
    *trials.mutable_context() = context_;
    for (const std::string& name : names) *trials.add_bitcodes() = Bitcode(name);
    trials.set_best_seconds(best_seconds);
    trials.set_allowance_seconds(allowance_seconds);
    return work;
  }

  v1::Measurements Final(const Names& names, double allowance_seconds, bool check_only = false) {
    v1::Work work;
    v1::FinalWork& finals = *work.mutable_final();
    *finals.mutable_context() = context_;
    for (const std::string& name : names) *finals.add_bitcodes() = Bitcode(name);
    finals.set_allowance_seconds(allowance_seconds);
    finals.set_check_only(check_only);
    return server_.Do(work).final();
  }

  v1::Result RunOnce(const std::string& name, int count, int supplied_count) {
    v1::Work work;
    v1::RunWork& run = *work.mutable_run();
    *run.mutable_program() = Program(count);
    *run.mutable_bitcode() = Bitcode(name);
    (*run.mutable_inputs())["A"] = server_.Put(Ramp(supplied_count, 5, 1));
    (*run.mutable_inputs())["W"] = server_.Put(Ramp(count, 2, 3));
    run.set_threads(2);
    return server_.Do(work);
  }

  // The fixtures have one size, so cases differ in what they expect.
  v1::Case& AddCase(bool timed, const std::string& value = "A[i] + W[i]") {
    context_.clear_program();
    v1::Case& added = *context_.add_cases();
    *added.mutable_program() = Program(1001, value);
    added.set_timed(timed);
    added.set_label("M=" + std::to_string(context_.cases_size()));
    return added;
  }

  // Also expects a right candidate to pass straight after it.
  void ExpectOutcome(const std::string& name, v1::Outcome outcome, const std::string& message) {
    const v1::Result result = server_.Do(Trials({name, "None"}, /*best_seconds=*/0.1));
    ASSERT_THAT(Outcomes(result.trials()), ElementsAre(outcome, v1::OUTCOME_OK))
        << name << ": " << result.DebugString();
    EXPECT_THAT(result.trials().measurements(0).message(), ContainsRegex(message));
    EXPECT_EQ(result.trials().measurements(0).seconds(), 0);
  }

  const fs::path folder_ = MakeFolder();
  Server server_;
  std::unique_ptr<grpc::Server> listener_;
  pid_t worker_ = 0;
  v1::Context context_;
};

TEST_F(Worker, ACandidateThatLeavesWrongValuesIsAWrongResult) {
  for (const char* name :
       {"WritesNothing", "WritesHalf", "AddsToItsOutput", "ReadsScratch", "WrongLater"}) {
    ExpectOutcome(name, v1::OUTCOME_WRONG_RESULT, "Y");
  }
  ExpectOutcome("FailsACheck", v1::OUTCOME_WRONG_RESULT, "out of range");
}

TEST_F(Worker, WritingNothingIsWrongEvenIfThePoisonIsTheExpectedValue) {
  for (const int32_t poison : {-1, 0x5a5a5a5a}) {
    context_.set_id(std::to_string(poison));
    (*context_.mutable_inputs())["A"] = server_.Put(Ramp(1001, poison, 0));
    (*context_.mutable_inputs())["W"] = server_.Put(Ramp(1001, 0, 0));
    ExpectOutcome("WritesNothing", v1::OUTCOME_WRONG_RESULT, "Y is not written");
  }
}

TEST_F(Worker, ACandidateThatWritesWhereItMayNotIsCaught) {
  ExpectOutcome("WritesPastTheEnd", v1::OUTCOME_WRONG_RESULT, "outside Y");
  ExpectOutcome("WritesBeforeTheStart", v1::OUTCOME_WRONG_RESULT, "outside Y");
  ExpectOutcome("WritesItsInput", v1::OUTCOME_CRASHED, "wrote to the input A");
}

TEST_F(Worker, ACandidateThatCrashesHangsOrDoesNotBuildCostsOneTrial) {
  ExpectOutcome("Crashes", v1::OUTCOME_CRASHED, "SIG(ILL|TRAP)");
  ExpectOutcome("Hangs", v1::OUTCOME_TIMED_OUT, "run phase on worker w1: the limit is 0.7 s");
  ExpectOutcome("Unlinkable", v1::OUTCOME_BUILD_FAILED, "NoSuchFunction");
  ExpectOutcome("Unloadable", v1::OUTCOME_BUILD_FAILED, "TLS");
  ExpectOutcome("garbage", v1::OUTCOME_BUILD_FAILED, "bad bitcode");
  ExpectOutcome("Greedy", v1::OUTCOME_OUT_OF_MEMORY, "scratch memory");
}

TEST_F(Worker, TheSandboxForbidsFilesSocketsAndPrograms) {
  ExpectOutcome("OpensAFile", v1::OUTCOME_CRASHED, "forbidden system call");
  ExpectOutcome("MakesASocket", v1::OUTCOME_CRASHED, "forbidden system call");
  ExpectOutcome("StartsAProgram", v1::OUTCOME_CRASHED, "forbidden system call");
}

TEST(SandboxDeathTest, ADriverKeepsUnixSocketsAndLosesTheNetwork) {
  const auto opens = [](int family) { return socket(family, SOCK_DGRAM, 0) >= 0; };
  EXPECT_EXIT(_exit(opens(AF_INET) && ForbidNetwork().ok() && opens(AF_UNIX) && !opens(AF_INET) &&
                    !opens(AF_INET6)),
              testing::ExitedWithCode(1), "");
}

TEST_F(Worker, AClearLoserIsSlowAndStillHasATime) {
  const v1::Measurements result = server_.Do(Trials({"None", "Slow"})).trials();
  ASSERT_THAT(Outcomes(result), ElementsAre(v1::OUTCOME_OK, v1::OUTCOME_SLOW));
  EXPECT_GE(result.measurements(0).samples_size(), 3);
  EXPECT_GT(result.measurements(1).seconds(), result.measurements(0).seconds());
}

TEST_F(Worker, CandidatesRaceAgainstTheYardsticksPresentTime) {
  v1::Work work = Trials({"Slow"}, /*best_seconds=*/10);
  *work.mutable_trials()->mutable_yardstick() = Bitcode("None");
  const v1::Measurements result = server_.Do(work).trials();
  ASSERT_THAT(Outcomes(result), ElementsAre(v1::OUTCOME_SLOW));
  EXPECT_GT(result.yardstick_seconds(), 0);
  EXPECT_LT(result.yardstick_seconds(), result.measurements(0).seconds());
}

TEST_F(Worker, ColdTimingChecksAsStrictly) {
  context_.set_cold(true);
  ExpectOutcome("WrongLater", v1::OUTCOME_WRONG_RESULT, "Y");
  ExpectOutcome("Hangs", v1::OUTCOME_TIMED_OUT, "run phase");
  EXPECT_GT(Final({"None"}, 0).measurements(0).seconds(), 0);
}

TEST(Samples, OneMoreRoundOnABusyMachineDoesNotChooseTheWinner) {
  v1::Measurements result;
  // The machine slows down during the third round, after the first two have had their turns.
  for (const std::vector<double>& samples : std::vector<std::vector<double>>{
           {11, 11, 11, 22, 22}, {12, 12, 12, 24, 24}, {10, 10, 20, 20, 20}}) {
    v1::Measurement& measurement = *result.add_measurements();
    measurement.set_outcome(v1::OUTCOME_OK);
    measurement.mutable_samples()->Assign(samples.begin(), samples.end());
  }
  result.add_measurements()->set_outcome(v1::OUTCOME_CRASHED);
  LevelRounds(result);
  EXPECT_EQ(result.measurements(0).seconds(), 11);
  EXPECT_EQ(result.measurements(2).seconds(), 10);
  EXPECT_EQ(result.measurements(3).seconds(), 0);
}

TEST_F(Worker, TrialsPastTheAllowanceAreNotRun) {
  EXPECT_THAT(Outcomes(server_.Do(Trials({"None", "Slow", "Hangs"}, 0, 1e-6)).trials()),
              ElementsAre(v1::OUTCOME_OK, v1::OUTCOME_UNSPECIFIED, v1::OUTCOME_UNSPECIFIED));
}

TEST_F(Worker, OnceThereIsABestABuildThatWouldOutlastTheAllowanceIsLeftUnrun) {
  EXPECT_THAT(Outcomes(server_.Do(Trials({"None"}, /*best_seconds=*/0.1, 1e-6)).trials()),
              ElementsAre(v1::OUTCOME_UNSPECIFIED));
  EXPECT_THAT(Outcomes(server_.Do(Trials({"None"}, 0.1)).trials()), ElementsAre(v1::OUTCOME_OK));
}

TEST_F(Worker, ExpectedOutputsAreKeptBetweenBatches) {
  EXPECT_GT(server_.Do(Trials({"None"})).trials().setup_seconds(), 0);
  EXPECT_EQ(server_.Do(Trials({"None"})).trials().setup_seconds(), 0);
}

TEST_F(Worker, ALargeKernelIsCheckedAgainstAConfirmedPlainSchedule) {
  *context_.mutable_program() =
      Program(1001, "sum[k < 200000]((A[i] + W[i]) * i32(k % 199999 == 7))");
  *context_.mutable_plain_bitcode() = Bitcode("WritesHalf");
  EXPECT_THAT(server_.Do(Trials({"WritesHalf"})).failure().message(),
              HasSubstr("expected outputs"));
  *context_.mutable_plain_bitcode() = Bitcode("None");
  ExpectOutcome("ReadsScratch", v1::OUTCOME_WRONG_RESULT, "Y");
}

TEST_F(Worker, AKernelTooLargeForMemoryIsTheUsersFault) {
  *context_.mutable_program() = Program(int64_t{1} << 40);
  const v1::Failure failure = server_.Do(Trials({"None"})).failure();
  EXPECT_EQ(failure.code(), grpc::INVALID_ARGUMENT);
  EXPECT_THAT(failure.message(), HasSubstr("does not fit in memory"));
}

TEST_F(Worker, FinalistsAreCheckedMoreStrictlyAndTimedInRounds) {
  const v1::Measurements result = Final({"Slow", "ReadsPastTheEnd", "None"}, 0.5);
  ASSERT_THAT(Outcomes(result), ElementsAre(v1::OUTCOME_OK, v1::OUTCOME_CRASHED, v1::OUTCOME_OK));
  EXPECT_THAT(result.measurements(1).message(), HasSubstr("outside A"));
  EXPECT_EQ(result.measurements(0).samples_size(), result.measurements(2).samples_size());
  EXPECT_GT(result.measurements(0).seconds(), result.measurements(2).seconds());
  EXPECT_GT(Final({"None"}, 0).measurements(0).seconds(), 0);
}

TEST_F(Worker, CheckingAloneGivesNoTime) {
  const v1::Measurements result = Final({"None", "WritesHalf"}, 0, /*check_only=*/true);
  ASSERT_THAT(Outcomes(result), ElementsAre(v1::OUTCOME_OK, v1::OUTCOME_WRONG_RESULT));
  EXPECT_EQ(result.measurements(0).seconds(), 0);
}

TEST_F(Worker, ChecksSeveralKernelsEachInItsOwnContext) {
  v1::Work work;
  v1::FinalWork& checks = *work.mutable_final();
  checks.set_check_only(true);
  for (const char* value :
       {"A[i] + W[i]", "A[i] - W[i]", "sum[k < 200000]((A[i] + W[i]) * i32(k == 7))"}) {
    v1::Context& context = *checks.add_contexts() = context_;
    context.set_id(value);
    *context.mutable_program() = Program(1001, value);
    *checks.add_bitcodes() = Bitcode("None");
  }
  *checks.mutable_contexts(2)->mutable_plain_bitcode() = Bitcode("Slow");
  EXPECT_THAT(Outcomes(server_.Do(work).final()),
              ElementsAre(v1::OUTCOME_OK, v1::OUTCOME_WRONG_RESULT, v1::OUTCOME_OK));
}

TEST_F(Worker, AModelMustGiveThePlainLibrarysBitsButItsBaselineNeedNot) {
  *context_.mutable_program() =
      Program(1001, "A[i] - W[i]");  // Were it interpreted, all would fail.
  *context_.mutable_plain_bitcode() = Bitcode("Slow");
  context_.set_model(true);
  context_.set_cold_constants(true);
  v1::Work work;
  v1::FinalWork& finals = *work.mutable_final();
  *finals.mutable_context() = context_;
  for (const char* name : {"None", "ReadsScratch", "ReadsScratch"})
    *finals.add_bitcodes() = Bitcode(name);
  finals.set_baselines(1);
  const v1::Measurements result = server_.Do(work).final();
  ASSERT_THAT(Outcomes(result),
              ElementsAre(v1::OUTCOME_OK, v1::OUTCOME_WRONG_RESULT, v1::OUTCOME_OK));
  EXPECT_THAT(result.measurements(1).message(), HasSubstr("element 0 of Y"));
  EXPECT_GT(result.measurements(2).seconds(), 0);
}

TEST_F(Worker, TrialsKeepTheTimedCasesAndOnlyAFinalChecksTheOthers) {
  AddCase(/*timed=*/true);
  AddCase(/*timed=*/false, "A[i] - W[i]");
  AddCase(/*timed=*/true);
  ExpectOutcome("WritesHalf", v1::OUTCOME_WRONG_RESULT, "^M=1: .*Y");
  const v1::Measurements trials = server_.Do(Trials({"None", "Slow"})).trials();
  EXPECT_THAT(Outcomes(trials), ElementsAre(v1::OUTCOME_OK, v1::OUTCOME_SLOW));
  EXPECT_EQ(trials.setup_seconds(), 0);
  const v1::Measurements finals = Final({"None"}, 0);
  ASSERT_THAT(Outcomes(finals), ElementsAre(v1::OUTCOME_WRONG_RESULT));
  EXPECT_THAT(finals.measurements(0).message(), StartsWith("M=2: "));
}

TEST_F(Worker, AFinalTimesManyCasesWithFewRunnersAndEachItsOwnPlainLibrary) {
  const std::string large = "sum[k < 200000]((A[i] + W[i]) * i32(k == 7))";
  for (int n = 0; n < 6; ++n) AddCase(/*timed=*/n > 0);
  *AddCase(/*timed=*/true, large).mutable_plain_bitcode() = Bitcode("Slow");
  const v1::Measurements result = Final({"Slow", "ReadsPastTheEnd", "None"}, 0);
  ASSERT_THAT(Outcomes(result), ElementsAre(v1::OUTCOME_OK, v1::OUTCOME_CRASHED, v1::OUTCOME_OK));
  EXPECT_EQ(result.measurements(0).samples_size(), result.measurements(2).samples_size());
  EXPECT_GT(result.measurements(2).seconds(), 0);
  const auto is_runner = [](pid_t each) { return Read(Proc(each) / "comm") == "hone-runner\n"; };
  EXPECT_EQ(std::ranges::count_if(Descendants(worker_), is_runner), 3);

  context_.set_id("another");
  *AddCase(/*timed=*/true, large).mutable_plain_bitcode() = Bitcode("WritesHalf");
  EXPECT_THAT(server_.Do(Trials({"None"})).failure().message(),
              StartsWith("M=8: cannot get expected outputs"));
}

TEST_F(Worker, ChecksEveryCaseOfEachOfSeveralKernels) {
  v1::Work work;
  v1::FinalWork& checks = *work.mutable_final();
  checks.set_check_only(true);
  for (const char* value :
       {"sum[k < 200000]((A[i] + W[i]) * i32(k == 7))", "A[i] + W[i]", "A[i] - W[i]"}) {
    *AddCase(/*timed=*/false, value).mutable_plain_bitcode() = Bitcode("None");
    context_.set_id(value);
    *checks.add_contexts() = context_;
    *checks.add_bitcodes() = Bitcode("None");
  }
  const v1::Measurements result = server_.Do(work).final();
  ASSERT_THAT(Outcomes(result),
              ElementsAre(v1::OUTCOME_OK, v1::OUTCOME_OK, v1::OUTCOME_WRONG_RESULT));
  EXPECT_THAT(result.measurements(2).message(), StartsWith("M=3: "));
}

TEST(Race, TimesAreGeometricMeansAndOnlyAClearLoserSkipsCases) {
  Race race;
  std::vector<double> against;
  const auto run = [&](std::vector<double> times, bool is_yardstick = false) {
    against.clear();
    return *race.Run(is_yardstick, [&](int n, const Plan& plan) {
      against.push_back(plan.best_seconds);
      v1::Measurement part;
      part.set_outcome(v1::OUTCOME_OK);
      part.set_seconds(times[n]);
      part.mutable_samples()->Resize(n + 1, times[n]);
      return part;
    });
  };
  const auto near = [](double value) { return testing::DoubleNear(value, 1e-9); };
  race.Begin("job", 3, /*best_seconds=*/100);
  EXPECT_THAT(run({1, 4, 16}, /*is_yardstick=*/true).seconds(), near(4));

  const v1::Measurement loser = run({2, 0, 0});
  EXPECT_THAT(against, ElementsAre(near(1)));
  EXPECT_EQ(loser.outcome(), v1::OUTCOME_SLOW);
  EXPECT_THAT(loser.seconds(), near(8));
  EXPECT_EQ(run({1.2, 4.8, 19.2}).outcome(), v1::OUTCOME_SLOW);

  EXPECT_EQ(run({1.25, 2, 3.2}).outcome(), v1::OUTCOME_OK);
  EXPECT_THAT(race.best(), near(2));
  race.Begin("job", 3, /*best_seconds=*/4);
  run({2.5, 4, 6.4});
  EXPECT_THAT(against, ElementsAre(near(2.5), near(4), near(6.4)));
}

TEST_F(Worker, RunsOnTensorsLargerThanAMessage) {
  const v1::Result result = RunOnce("Long", 2'000'000, 2'000'000);
  EXPECT_TRUE(server_.Get(result.run().outputs().at("Y")) == Ramp(2'000'000, 7, 4));
}

TEST_F(Worker, ARunReportsAFailedCheckAndAShortInput) {
  const v1::Failure failure = RunOnce("FailsACheck", 1001, 1001).failure();
  EXPECT_EQ(failure.code(), grpc::OUT_OF_RANGE);
  EXPECT_EQ(failure.message(), "A[i] is out of range");
  EXPECT_THAT(RunOnce("None", 1001, 1000).failure().message(), HasSubstr("A needs 4004 bytes"));
}

TEST_F(Worker, BuildsForAnotherProcessorUnderAGivenName) {
  v1::Work work;
  *work.mutable_build()->mutable_bitcode() = Bitcode("Arm");
  work.mutable_build()->set_library_name("total");
  const std::string library = server_.Get(server_.Do(work).build().artifact());
  EXPECT_TRUE(library.starts_with("\177ELF") && library.find("total_run") != std::string::npos);
  work.mutable_build()->set_library_name("a;b");
  EXPECT_EQ(server_.Do(work).failure().code(), grpc::INVALID_ARGUMENT);
  work.mutable_build()->set_assembly(true);
  EXPECT_THAT(server_.Get(server_.Do(work).build().artifact()), HasSubstr("adrp"));
}

TEST_F(Worker, CancellingEndsACandidateLongBeforeItsLimit) {
  server_.Offer(Trials({"Hangs"}, /*best_seconds=*/1000));
  server_.AwaitRenewal();
  EXPECT_THAT(Outcomes(server_.Do(Trials({"None"})).trials()), ElementsAre(v1::OUTCOME_OK));
}

TEST_F(Worker, ChildrenThatAreKilledAreReplaced) {
  server_.Do(Trials({"None", "Slow"}));
  const std::vector<pid_t> children = Descendants(worker_);
  for (const pid_t child : children) kill(child, SIGKILL);
  ASSERT_TRUE(Eventually([&] { return std::ranges::none_of(children, IsRunning); }));
  std::this_thread::sleep_for(100ms);  // A process loses its program before it closes its files.
  ExpectOutcome("WritesHalf", v1::OUTCOME_WRONG_RESULT, "Y");
}

TEST_F(Worker, NoChildOutlivesTheWorker) {
  server_.Offer(Trials({"Hangs"}, /*best_seconds=*/1000));
  std::vector<pid_t> family;  // A builder, the runner and the candidate.
  ASSERT_TRUE(Eventually([&] { return (family = Descendants(worker_)).size() == 3; }));
  kill(worker_, SIGKILL);
  EXPECT_TRUE(Eventually([&] { return std::ranges::none_of(family, IsRunning); }));
}

TEST_F(Worker, DescriptorsAndProcessesStayFlat) {
  const auto count_after_a_batch = [&] {
    server_.Do(Trials({"None", "WritesHalf", "Crashes", "None", "WritesItsInput", "Slow"}));
    std::vector<pid_t> family = Descendants(worker_);
    family.push_back(worker_);
    int64_t count = 0;
    for (const pid_t process : family) {
      count += std::distance(fs::directory_iterator(Proc(process) / "fd"), {});
    }
    return count;
  };
  const int64_t before = count_after_a_batch();
  for (int batch = 0; batch < 5; ++batch) count_after_a_batch();
  EXPECT_LE(count_after_a_batch(), before + 4);  // The last request's may still be closing.
}

TEST(Device, TheFingerprintFollowsTheUsableCores) {
  const v1::Device device = DiscoverDevice().value();
  EXPECT_THAT(device.name(), testing::MatchesRegex("[a-z0-9-]+"));
  EXPECT_GT(device.target().l2_bytes(), device.target().l1_bytes());
  EXPECT_EQ(DiscoverDevice()->fingerprint(), device.fingerprint());
  std::thread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
    const v1::Device narrow = DiscoverDevice().value();
    EXPECT_EQ(narrow.target().cores(), 1);
    EXPECT_EQ(narrow.fingerprint() == device.fingerprint(), device.target().cores() == 1);
  }).join();
}

TEST(Device, TheQuotaIsTheTightestOfAnyEnclosingGroup) {
  const fs::path root = MakeFolder();
  const auto write = [&](const std::string& path, const std::string& text) {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  write("second", "0::/a/b\n");
  write("a/cpu.max", "250000 100000\n");
  write("a/memory.max", "max\n");
  write("a/b/cpu.max", "max 100000\n");
  write("a/b/memory.max", "4096\n");
  EXPECT_EQ(ReadQuota(root / "second", root).cores, 2.5);
  EXPECT_EQ(ReadQuota(root / "second", root).memory_bytes, 4096);
  write("first", "3:cpu,cpuacct:/a\n");
  write("cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
  write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("cpu,cpuacct/a/cpu.cfs_quota_us", "-1\n");
  write("cpu,cpuacct/a/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(ReadQuota(root / "first", root).cores, 3);
  fs::remove_all(root);
}

}  // namespace
}  // namespace hone::worker
